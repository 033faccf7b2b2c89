"""Training samples for the detectors and for the classifier."""

import math
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from custom_nets.ct.intensity import Intensity
from custom_nets.datasets.augmentation import Augmentation
from custom_nets.datasets.cropping import MASS_DIAMETER_MM, Crop
from custom_nets.datasets.datalist import Item
from custom_nets.datasets.labelled_scan import LabelledScan
from custom_nets.datasets.places import LARGE_NODULE_MM, Place, PlaceSampler, Shares, random_decoy, random_tissue

CELL = 4
EDGE_CLEARANCE = (6, 9)
WIDE_SHARE = 0.25
"""The share of mosaics that are of eight wider crops, which show large nodules whole and more true context."""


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
    """

    nodules: Tensor
    ignored: Tensor
    counted: Tensor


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

    def __getitem__(self, index: int) -> tuple[Tensor, Any]:
        return self._sample(np.random.default_rng([self.seed, self.epoch, index]))

    def _sample(self, rng: np.random.Generator) -> tuple[Tensor, Any]:
        raise NotImplementedError

    def _is_coarse(self, place: Place, rng: np.random.Generator) -> bool:
        share = self.augmentation.coarse_share
        if place.diameter <= 0:
            return rng.random() < share
        # Few nodules are masses, so large ones stand in for them.
        stand_in = place.is_nodule and place.diameter > LARGE_NODULE_MM and rng.random() < 0.3
        return share > 0 and (place.diameter > MASS_DIAMETER_MM * rng.uniform(0.95, 1.2) or stand_in)

    def _crop_at(self, place: Place, size: int, rng: np.random.Generator, max_shift: float | None = None) -> Crop:
        """A randomly posed crop that shows the place off centre: by up to `max_shift` voxels, or as far as it fits."""
        coarse = self._is_coarse(place, rng)
        matrix = self.augmentation.pose(rng) * (2 if coarse else 1)
        if max_shift is None:
            radius = max(place.diameter, 0) / 2 / np.linalg.norm(matrix[0])
            max_shift = size / 2 - np.clip(radius + 2, *EDGE_CLEARANCE)
        return Crop(place.centre + matrix @ rng.uniform(-max_shift, max_shift, 3), matrix, size, coarse)

    def _pixels(self, hu: Tensor, rng: np.random.Generator) -> Tensor:
        return self.intensity.scaled(self.augmentation.appearance(hu, rng))


class DetectionSamples(CropDataset):
    """Each sample is a (1, S, S, S) mosaic of crops and its `Target`."""

    def _sample(self, rng: np.random.Generator) -> tuple[Tensor, Target]:
        mosaic, side = self.sampling.mosaic, self.sampling.mosaic * self.sampling.crop_size
        size = side // 2 if mosaic > 2 and rng.random() < WIDE_SHARE else self.sampling.crop_size
        image, counted = torch.empty((side,) * 3), np.zeros((side // CELL,) * 3, bool)
        nodules, ignored = [], []
        for corner in product(range(0, side, size), repeat=3):
            place = self.places.draw(rng)
            crop, volume = self._crop_at(place, size, rng), place.scan.volume()
            image[tuple(slice(at, at + size) for at in corner)] = self._pixels(crop.cut(volume, self.intensity), rng)
            # A crop's outermost cells see cut vessels, which look like nodules.
            inner = tuple(slice(at // CELL + 1, (at + size) // CELL - 1) for at in corner)
            counted[inner] = crop.real_cells(volume, CELL)[1:-1, 1:-1, 1:-1]
            own, excluded = crop.spheres(place.scan.nodules), crop.spheres(place.scan.excluded)
            findable = (_depth(own, size) >= CELL + 1) & (own[:, 3] > (6 if crop.coarse else 0))
            nodules.append(own[findable] + np.append(corner, 0))
            ignored.append(_reaching(np.concatenate([own[~findable], excluded]), size) + np.append(corner, 0))
        sample = image, np.concatenate(nodules), np.concatenate(ignored), counted
        image, *spheres, counted = _rolled(*sample, rng) if mosaic > 1 else sample
        found, others = (torch.from_numpy(rows).float() for rows in spheres)
        return image[None], Target(found, others, torch.from_numpy(counted))


def _depth(spheres: np.ndarray, size: int) -> np.ndarray:
    """How far each centre lies inside a cube."""
    return size / 2 - np.abs(spheres[:, :3] - (size - 1) / 2).max(1)


def _reaching(spheres: np.ndarray, size: int) -> np.ndarray:
    return spheres[_depth(spheres, size) > -spheres[:, 3] / 2]


def _rolled(
    image: Tensor, nodules: np.ndarray, ignored: np.ndarray, counted: np.ndarray, rng: np.random.Generator
) -> tuple[Tensor, np.ndarray, np.ndarray, np.ndarray]:
    """A mosaic shifted round by whole cells. Else the network learns that no nodule lies where the seams always are."""
    side, cells = len(image), rng.integers(len(counted), size=3)
    wraps = np.array([[*wrap, 0] for wrap in product((0, -side), repeat=3)]) + np.append(CELL * cells, 0)
    nodules, ignored = ((rows[:, None] + wraps).reshape(-1, 4) for rows in (nodules, ignored))
    whole = _depth(nodules, side) >= CELL
    return (
        image.roll((CELL * cells).tolist(), (0, 1, 2)),
        nodules[whole],
        _reaching(np.concatenate([nodules[~whole], ignored]), side),
        np.pad(np.roll(counted, cells, (0, 1, 2))[1:-1, 1:-1, 1:-1], 1),
    )


class CandidateSamples(CropDataset):
    """Each sample is a (1, S, S, S) crop, and a (1,) label that is one if a nodule lies at its centre."""

    _negative = staticmethod(random_decoy)

    def _sample(self, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        place = self.places.draw(rng)
        hu = self._crop_at(place, self.sampling.crop_size, rng, max_shift=1.5).cut(place.scan.volume(), self.intensity)
        return self._pixels(hu, rng)[None], torch.tensor([float(place.is_nodule)])


def collate(samples: list[tuple[Tensor, Any]]) -> tuple[Tensor, Any]:
    images, targets = zip(*samples, strict=True)
    return torch.stack(images), torch.stack(targets) if isinstance(targets[0], Tensor) else list(targets)
