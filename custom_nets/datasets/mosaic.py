"""Joining crops, with their truth, into one input for a detector."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from custom_nets.ct.cropping import MASS_DIAMETER_MM, Crop
from custom_nets.datasets.places import Place
from custom_nets.networks.encoder import STRIDE

MIN_COARSE_DIAMETER = 6
"""In half resolution, a nodule of fewer voxels than this is neither right nor wrong."""


@dataclass
class Mosaic:
    """A cube of crops. Spheres are in its index frame, and a cell is one of a detector's output.

    Attributes:
        image: (S, S, S).
        nodules: (N, 4) spheres to find.
        soft_label: (N,) the probability to teach for each.
        ignored: (M, 4) spheres that are neither right nor wrong.
        counted: (S/4, S/4, S/4) cells that may count as negatives.
        source_scan: (S/4, S/4, S/4) the number of the scan that each cell shows.
        source_sphere: (S/4, S/4, S/4, 4) the cell's place in that scan's index frame, and the size that is sought.
    """

    image: Tensor
    nodules: np.ndarray
    soft_label: np.ndarray
    ignored: np.ndarray
    counted: np.ndarray
    source_scan: np.ndarray
    source_sphere: np.ndarray

    @classmethod
    def empty(cls, side: int) -> "Mosaic":
        cells, spheres = (side // STRIDE,) * 3, np.empty((0, 4))
        by_cell = np.zeros(cells, bool), np.zeros(cells, int), np.zeros((*cells, 4), np.float32)
        return cls(torch.empty((side,) * 3), spheres, np.empty(0), spheres, *by_cell)

    def insert(self, corner: tuple[int, ...], pixels: Tensor, crop: Crop, place: Place) -> None:
        """Put in the `pixels` of a crop at a place, with their first voxel at `corner`."""
        scan, shift = place.scan, np.append(corner, 0)
        self.image[tuple(slice(at, at + crop.size) for at in corner)] = pixels
        own, excluded = np.split(crop.spheres(np.concatenate([scan.nodules, scan.excluded])), [len(scan.nodules)])
        findable = (_depth(own, crop.size) >= STRIDE + 1) & (own[:, 3] > MIN_COARSE_DIAMETER * crop.coarse)
        self.nodules = np.concatenate([self.nodules, own[findable] + shift])
        self.soft_label = np.concatenate([self.soft_label, scan.soft_label[findable]])
        ignored = _reaching(np.concatenate([own[~findable], excluded]), crop.size)
        self.ignored = np.concatenate([self.ignored, ignored + shift])

        cells, centres = (
            tuple(slice(at // STRIDE, (at + crop.size) // STRIDE) for at in corner),
            crop.cell_centres(STRIDE),
        )
        self.source_scan[cells] = place.number
        self.source_sphere[cells][..., :3] = centres
        self.source_sphere[cells][..., 3] = 2 * MASS_DIAMETER_MM if crop.coarse else -1
        # A crop's outermost cells see cut vessels, which look like nodules.
        self.counted[cells][_INNER] = scan.is_inner(centres[_INNER])

    def rolled(self, rng: np.random.Generator) -> "Mosaic":
        """Shifted round by whole cells. Else the network learns that no nodule lies where the seams always are."""
        side, cells = len(self.image), rng.integers(len(self.counted), size=3)
        wraps = np.array([[*wrap, 0] for wrap in product((0, -side), repeat=3)]) + np.append(STRIDE * cells, 0)
        nodules, ignored = ((spheres[:, None] + wraps).reshape(-1, 4) for spheres in (self.nodules, self.ignored))
        whole = _depth(nodules, side) >= STRIDE
        counted, *sources = (
            np.roll(by_cell, cells, (0, 1, 2)) for by_cell in (self.counted, self.source_scan, self.source_sphere)
        )
        return Mosaic(
            self.image.roll((STRIDE * cells).tolist(), (0, 1, 2)),
            nodules[whole],
            self.soft_label.repeat(len(wraps))[whole],
            _reaching(np.concatenate([nodules[~whole], ignored]), side),
            np.pad(counted[_INNER], 1),
            *sources,
        )

    def sample(self) -> dict[str, Any]:
        """The dictionary that MONAI's image and box transforms take. docs/extending.md describes it."""
        return {
            "image": self.image[None],
            "box": _boxes(self.nodules),
            "soft_label": torch.from_numpy(self.soft_label).float(),
            "ignored_box": _boxes(self.ignored),
            "counted": torch.from_numpy(self.counted)[None].float(),
            "source_scan": torch.from_numpy(self.source_scan),
            "source_sphere": torch.from_numpy(self.source_sphere),
        }


_INNER = (slice(1, -1),) * 3


def _boxes(spheres: np.ndarray) -> Tensor:
    """(N, 6) corners, counted from a voxel's edge as MONAI's flips and turns count them."""
    centres, radii = spheres[:, :3] + 0.5, spheres[:, 3:] / 2
    return torch.from_numpy(np.concatenate([centres - radii, centres + radii], 1)).float()


def _depth(spheres: np.ndarray, size: int) -> np.ndarray:
    """How far each centre lies inside a cube."""
    return size / 2 - np.abs(spheres[:, :3] - (size - 1) / 2).max(1)


def _reaching(spheres: np.ndarray, size: int) -> np.ndarray:
    return spheres[_depth(spheres, size) > -spheres[:, 3] / 2]
