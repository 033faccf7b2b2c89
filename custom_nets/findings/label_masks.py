"""Nodules from a mask on any grid."""

import logging
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from custom_nets.ct.frames import affine_of, image_from
from custom_nets.ct.image_files import read_image
from custom_nets.errors import InputError
from custom_nets.findings.table import Nodule

logger = logging.getLogger(__name__)

SPECK_MM = 2
LARGEST_MM = 120
HIGHEST_LABEL = 2**16


def read_mask(path: Path) -> dict[str, Nodule]:
    """A nodule with its outline for each connected part of each label, by what a message would call it."""
    image = read_image(path, is_mask=True)
    voxels, nodules = sitk.GetArrayViewFromImage(image), []
    values = np.unique(voxels[voxels != 0])
    if not ((values > 0) & (values < HIGHEST_LABEL) & (values % 1 == 0)).all():
        raise InputError(f"{path} is no mask: it must hold 0, and a whole number above 0 wherever a nodule is.")
    for layer in np.moveaxis(voxels.reshape(*voxels.shape[:3], -1), 3, 0):
        layer = layer.astype(np.uint16)
        for label, box in enumerate(ndimage.find_objects(layer), 1):
            if box is not None:
                nodules += _parts(path, layer[box] == label, _moved(affine_of(image), box))
    return {f"{path}, part {number}": nodule for number, nodule in enumerate(nodules, 1)}


def _moved(affine: np.ndarray, box_zyx: tuple[slice, ...], margin: int = 0) -> np.ndarray:
    """The affine of a box cut from a grid."""
    return np.column_stack([affine[:, :3], affine @ [*(side.start - margin for side in box_zyx[::-1]), 1]])


def _parts(path: Path, mask: np.ndarray, affine: np.ndarray) -> list[Nodule]:
    parts, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    sizes = np.cbrt(6 / np.pi * np.bincount(parts[mask]) * abs(np.linalg.det(affine)))
    if sizes.max() > LARGEST_MM:
        raise InputError(f"{path} marks a part of {sizes.max():.0f} mm. Keep only nodules in it, and no organs.")
    nodules = []
    for number, box in enumerate(ndimage.find_objects(parts), 1):
        own, grid = np.pad(parts[box] == number, 1), _moved(affine, box, margin=1)
        x, y, z, _ = (grid @ [*np.argwhere(own).mean(0)[::-1], 1]).tolist()
        if sizes[number] < min(SPECK_MM, sizes.max()):
            logger.warning("%s: left out a speck of under %d mm at %.0f, %.0f, %.0f.", path, SPECK_MM, x, y, z)
        else:
            nodules.append(Nodule(x, y, z, float(sizes[number]), 1.0, outline=image_from(own.astype(np.uint8), grid)))
    return nodules
