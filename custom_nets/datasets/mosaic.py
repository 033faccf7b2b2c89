"""Joining crops, with their truth, into one input for a detector."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor

from custom_nets.ct.cropping import MASS_DIAMETER_MM, Crop
from custom_nets.datasets.labelled_scan import LabelledScan
from custom_nets.networks.encoder import STRIDE


@dataclass
class Mosaic:
    """A cube of crops.

    Attributes:
        image: (S, S, S).
        nodules: (N, 5) spheres to find, in the image's index frame, and their soft label.
        ignored: (M, 4) spheres that are neither right nor wrong.
        sources: (S/4, S/4, S/4, 6) what each cell shows: the scan's number, a sphere in that scan's index frame, and
            1 if the cell may count as a negative, else 0.
    """

    image: Tensor
    nodules: np.ndarray
    ignored: np.ndarray
    sources: np.ndarray

    @classmethod
    def empty(cls, side: int) -> "Mosaic":
        sources = np.zeros((*(side // STRIDE,) * 3, 6), np.float32)
        return cls(torch.empty((side,) * 3), np.empty((0, 5)), np.empty((0, 4)), sources)

    def insert(self, corner: tuple[int, ...], pixels: Tensor, crop: Crop, scan: LabelledScan, number: int) -> None:
        """Put in the `pixels` of a crop of scan `number`, with their first voxel at `corner`."""
        self.image[tuple(slice(at, at + crop.size) for at in corner)] = pixels
        own, excluded = np.split(crop.spheres(np.concatenate([scan.nodules, scan.excluded])), [len(scan.nodules)])
        findable = (_depth(own, crop.size) >= STRIDE + 1) & (own[:, 3] > (6 if crop.coarse else 0))
        ignored, shift = _reaching(np.concatenate([own[~findable], excluded]), crop.size), np.append(corner, 0)
        self.nodules = np.concatenate([self.nodules, np.column_stack([own + shift, scan.soft_label])[findable]])
        self.ignored = np.concatenate([self.ignored, ignored + shift])

        cells = self.sources[tuple(slice(at // STRIDE, (at + crop.size) // STRIDE) for at in corner)]
        cells[..., 0], cells[..., 1:4] = number, crop.cell_centres(STRIDE)
        cells[..., 4] = 2 * MASS_DIAMETER_MM if crop.coarse else -1
        # A crop's outermost cells see cut vessels, which look like nodules.
        inner = cells[1:-1, 1:-1, 1:-1]
        inner[..., 5] = scan.is_inner(inner[..., 1:4])

    def rolled(self, rng: np.random.Generator) -> "Mosaic":
        """Shifted round by whole cells. Else the network learns that no nodule lies where the seams always are."""
        side, cells = len(self.image), rng.integers(len(self.sources), size=3)
        wraps = np.array([[*wrap, 0] for wrap in product((0, -side), repeat=3)]) + np.append(STRIDE * cells, 0)
        nodules = (self.nodules[:, None] + np.pad(wraps, [(0, 0), (0, 1)])).reshape(-1, 5)
        ignored = (self.ignored[:, None] + wraps).reshape(-1, 4)
        whole = _depth(nodules, side) >= STRIDE
        inner = np.roll(self.sources, cells, (0, 1, 2))[1:-1, 1:-1, 1:-1]
        return Mosaic(
            self.image.roll((STRIDE * cells).tolist(), (0, 1, 2)),
            nodules[whole],
            _reaching(np.concatenate([nodules[~whole, :4], ignored]), side),
            np.pad(inner, [(1, 1)] * 3 + [(0, 0)]),
        )


def _depth(spheres: np.ndarray, size: int) -> np.ndarray:
    """How far each centre lies inside a cube."""
    return size / 2 - np.abs(spheres[:, :3] - (size - 1) / 2).max(1)


def _reaching(spheres: np.ndarray, size: int) -> np.ndarray:
    return spheres[_depth(spheres, size) > -spheres[:, 3] / 2]
