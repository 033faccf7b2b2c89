"""Training samples for the detectors and for the classifier."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from custom_nets.ct.cropping import MASS_DIAMETER_MM, Crop
from custom_nets.ct.intensity import Intensity
from custom_nets.datasets.augmentation import Augmentation
from custom_nets.datasets.datalist import Item
from custom_nets.datasets.labelled_scan import LabelledScan
from custom_nets.datasets.mosaic import Mosaic
from custom_nets.datasets.places import LARGE_NODULE_MM, Place, PlaceSampler, Shares, random_decoy, random_tissue

EDGE_CLEARANCE = (6, 9)
WIDE_SHARE = 0.25
"""The share of mosaics that are of eight wider crops, which show large nodules whole and more true context."""

Sample = tuple[Tensor, Any, Tensor]
"""An input, its truth, and a row for each of the network's scores, as `Mosaic.sources` describes."""


@dataclass(frozen=True)
class Sampling:
    """What an epoch is made of.

    Attributes:
        crop_size: side of a crop in voxels.
        crops_per_scan: an epoch has this many crops for each training scan.
        shares: where they are cut.
        mosaic: a detector's sample is this many crops along each side. Alone, a small crop is nearly all edge,
            and the network would then behave otherwise in a whole scan.
    """

    crop_size: int
    crops_per_scan: int
    shares: Shares
    mosaic: int = 1


@dataclass(frozen=True)
class Target:
    """A detector sample's truth, in its index frame.

    Attributes:
        nodules: (N, 4) spheres to find.
        ignored: (M, 4) spheres that are neither right nor wrong.
        counted: (X/4, Y/4, Z/4) cells that may count at all.
        soft_label: (N,) the probability to teach for each nodule.
    """

    nodules: Tensor
    ignored: Tensor
    counted: Tensor
    soft_label: Tensor


class CropDataset(Dataset):
    """Random crops, the same for a given seed, epoch and index, whatever the number of workers.

    Attributes:
        epoch: set by the trainer.
    """

    _negative = staticmethod(random_tissue)

    def __init__(
        self, data: list[Item], sampling: Sampling, intensity: Intensity, augmentation: Augmentation, seed: int = 0
    ) -> None:
        self.sampling, self.intensity, self.augmentation, self.seed = sampling, intensity, augmentation, seed
        self.scans = [LabelledScan(item) for item in data]
        self.places = PlaceSampler(self.scans, sampling.shares, self._negative)
        self.epoch = 0

    def __len__(self) -> int:
        return math.ceil(len(self.scans) * self.sampling.crops_per_scan / self.sampling.mosaic**3)

    def __getitem__(self, index: int) -> Sample:
        return self._sample(np.random.default_rng([self.seed, self.epoch, index]))

    def _sample(self, rng: np.random.Generator) -> Sample:
        raise NotImplementedError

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

    def _pixels(self, crop: Crop, scan: LabelledScan, rng: np.random.Generator) -> Tensor:
        return self.intensity.scaled(self.augmentation.appearance(crop.cut(scan.volume(), self.intensity), rng))


class DetectionSamples(CropDataset):
    """Each sample is a (1, S, S, S) mosaic of crops, its `Target`, and its cells' sources."""

    def _sample(self, rng: np.random.Generator) -> Sample:
        count, side = self.sampling.mosaic, self.sampling.mosaic * self.sampling.crop_size
        size = side // 2 if count > 2 and rng.random() < WIDE_SHARE else self.sampling.crop_size
        mosaic = Mosaic.empty(side)
        for corner in product(range(0, side, size), repeat=3):
            place = self.places.draw(rng)
            crop, scan = self._crop_at(place, size, rng), self.scans[place.number]
            mosaic.insert(corner, self._pixels(crop, scan, rng), crop, scan, place.number)
        if count > 1:
            mosaic = mosaic.rolled(rng)
        nodules, ignored, sources = (
            torch.from_numpy(rows).float() for rows in (mosaic.nodules, mosaic.ignored, mosaic.sources)
        )
        return mosaic.image[None], Target(nodules[:, :4], ignored, sources[..., -1] > 0, nodules[:, 4]), sources


class CandidateSamples(CropDataset):
    """Each sample is a (1, S, S, S) crop, the (1,) soft label of the nodule at its centre or 0, and its source."""

    _negative = staticmethod(random_decoy)

    def _sample(self, rng: np.random.Generator) -> Sample:
        place = self.places.draw(rng)
        # As far off centre as a detector's mark may be.
        crop = self._crop_at(place, self.sampling.crop_size, rng, max_shift=np.clip(place.diameter / 6, 1.5, 3))
        source = torch.tensor([place.number, *place.centre, place.diameter, not place.soft_label], dtype=torch.float32)
        return self._pixels(crop, self.scans[place.number], rng)[None], torch.tensor([float(place.soft_label)]), source


def collate(samples: list[Sample]) -> Sample:
    images, targets, sources = zip(*samples, strict=True)
    stacked = torch.stack(targets) if isinstance(targets[0], Tensor) else list(targets)
    return torch.stack(images), stacked, torch.stack(sources)
