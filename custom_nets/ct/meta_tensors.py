"""A volume as MONAI's image, whose affine its transforms keep true, and back."""

import numpy as np
import SimpleITK as sitk
import torch
from monai.data import MetaTensor

from custom_nets.ct.frames import RAS_TO_LPS, Volume, image_from
from custom_nets.ct.regions import Region
from custom_nets.errors import InputError


def to_meta_tensor(volume: Volume) -> MetaTensor:
    """(1, X, Y, Z) Hounsfield units. MONAI's world is RAS."""
    return MetaTensor(torch.from_numpy(volume.hu)[None], affine=torch.from_numpy(RAS_TO_LPS @ volume.affine))


def from_meta_tensor(image: torch.Tensor, searched: Region | None) -> Volume:
    """The volume of an image, on whatever grid the transforms have left it."""
    if not isinstance(image, MetaTensor) or image.pending_operations:
        raise InputError("A stage has dropped or deferred the image's affine. Keep it a MetaTensor, and not lazy.")
    hu, affine = image.as_tensor()[0].cpu().numpy(), RAS_TO_LPS @ image.affine.numpy()
    if searched is None:
        return Volume(hu, None, affine)
    if np.array_equal(affine[:3, :3], np.eye(3)):  # ten times as fast as resampling
        return Volume(hu, searched.on_grid(affine[:3, 3], hu.shape), affine)
    mask = searched.on_image(image_from(np.empty(hu.shape[::-1], np.uint8), affine))
    return Volume(hu, sitk.GetArrayFromImage(mask).T > 0, affine)
