"""The fast random crops, as MONAI dictionary transforms. They take a sample of `PlaceDataset`."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from monai.transforms import RandomizableTrait, Transform
from torch import Tensor

from custom_nets.ct.cropping import MASS_DIAMETER_MM, Crop
from custom_nets.ct.intensity import Intensity
from custom_nets.datasets.augmentation import Augmentation
from custom_nets.datasets.mosaic import Mosaic
from custom_nets.datasets.places import LARGE_NODULE_MM, Place
from custom_nets.datasets.samples import Sample, Sampling

EDGE_CLEARANCE = (6, 9)
WIDE_SHARE = 0.25
"""The share of mosaics that are of eight wider crops, which show large nodules whole and more true context."""


@dataclass
class _RandCrops(Transform, RandomizableTrait):
    sampling: Sampling
    intensity: Intensity
    augmentation: Augmentation

    def _is_coarse(self, place: Place, rng: np.random.Generator) -> bool:
        share = self.augmentation.coarse_share
        if place.diameter <= 0:
            return rng.random() < share
        # Few nodules are masses, so large ones stand in for them.
        stand_in = place.soft_label > 0 and place.diameter > LARGE_NODULE_MM and rng.random() < 0.3
        return share > 0 and (place.diameter > MASS_DIAMETER_MM * rng.uniform(0.95, 1.2) or stand_in)

    def _crop_at(self, place: Place, size: int, rng: np.random.Generator, max_shift: float | None = None) -> Crop:
        """A randomly posed crop that shows the place off centre: by up to `max_shift` voxels, or as far as it fits."""
        coarse = self._is_coarse(place, rng)
        matrix = self.augmentation.pose(rng) * (2 if coarse else 1)
        if max_shift is None:
            radius = max(place.diameter, 0) / 2 / np.linalg.norm(matrix[0])
            max_shift = size / 2 - np.clip(radius + 2, *EDGE_CLEARANCE)
        return Crop(place.centre + matrix @ rng.uniform(-max_shift, max_shift, 3), matrix, size, coarse)

    def _pixels(self, crop: Crop, place: Place, rng: np.random.Generator) -> Tensor:
        hu = crop.cut(place.scan.volume(), self.intensity)
        return self.intensity.scaled(self.augmentation.appearance(hu, rng, place.soft_label > 0))


class RandMosaic(_RandCrops):
    """Makes a detector's sample: a (1, S, S, S) `image` of many crops in -1..1, and its truth."""

    def __call__(self, data: Sample) -> Sample:
        rng, count, side = data["rng"], self.sampling.mosaic, self.sampling.mosaic * self.sampling.crop_size
        size = side // 2 if count > 2 and rng.random() < WIDE_SHARE else self.sampling.crop_size
        mosaic = Mosaic.empty(side)
        for corner, place in zip(product(range(0, side, size), repeat=3), data["places"], strict=False):
            crop = self._crop_at(place, size, rng)
            mosaic.insert(corner, self._pixels(crop, place, rng), crop, place)
        return (mosaic.rolled(rng) if count > 1 else mosaic).sample()


class RandCandidateCrop(_RandCrops):
    """Makes the classifier's sample: a (1, S, S, S) `image` in -1..1, and the (1,) `label` of its centre."""

    def __call__(self, data: Sample) -> Sample:
        (place,), rng = data["places"], data["rng"]
        # As far off centre as a detector's mark may be.
        crop = self._crop_at(place, self.sampling.crop_size, rng, max_shift=np.clip(place.diameter / 6, 1.5, 3))
        return {
            "image": self._pixels(crop, place, rng)[None],
            "label": torch.tensor([float(place.soft_label)]),
            "counted": torch.tensor([float(not place.soft_label)]),
            "source_scan": torch.tensor(place.number),
            "source_sphere": torch.tensor([*place.centre, place.diameter], dtype=torch.float32),
        }
