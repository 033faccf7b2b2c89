"""Cutting a turned, zoomed cube out of a volume, for training and for the second stage alike."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from custom_nets.ct.frames import Volume
from custom_nets.ct.intensity import Intensity

MASS_DIAMETER_MM = 28
"""Findings above this size outgrow a crop, and are looked at in half resolution."""


def halved(hu: Tensor) -> Tensor:
    """(X, Y, Z) at half the resolution. Index i of the result lies at index 2 i + 0.5 of the input."""
    return functional.avg_pool3d(hu[None], 2, ceil_mode=True)[0]


@cache
def _offsets(size: int) -> Tensor:
    """(S, S, S, 4): each voxel's offset from the crop's centre, then a one."""
    along = torch.arange(size) - (size - 1) / 2
    return functional.pad(torch.cartesian_prod(along, along, along), (0, 1), value=1).reshape(size, size, size, 4)


@dataclass(frozen=True)
class Crop:
    """A cube of `size` voxels whose middle lies at the index `centre` of a volume.

    Attributes:
        matrix: (3, 3) rotation, flip and scale from an offset in the crop to an offset in the volume.
        coarse: average the volume down first, as the search for masses does. `matrix` includes that factor of two.
    """

    centre: np.ndarray
    matrix: np.ndarray
    size: int
    coarse: bool = False

    def cut(self, volume: Volume, intensity: Intensity) -> Tensor:
        """(S, S, S) Hounsfield units. Past its edge the volume is mirrored, so that no padding betrays a cube."""
        reach = np.abs(self.matrix).sum(1) * self.size / 2 + 1
        start = np.clip(np.floor(self.centre - reach), 0, np.array(volume.hu.shape) - 1).astype(int)
        stop = np.maximum(np.ceil(self.centre + reach).astype(int), start + 1)
        box = tuple(map(slice, start, stop))
        block = intensity.blanked(volume.hu[box], None if volume.lungs is None else volume.lungs[box])
        block = halved(block) if self.coarse else block
        span = np.array(block.shape) * (2 if self.coarse else 1)
        to_grid = np.column_stack([self.matrix, self.centre - start + 0.5 - span / 2]) * 2 / span[:, None]
        grid = _offsets(self.size) @ torch.tensor(
            to_grid[::-1].T.copy(), dtype=torch.float32
        )  # grid_sample wants z, y, x
        return functional.grid_sample(block[None, None], grid[None], padding_mode="reflection", align_corners=False)[
            0, 0
        ]

    def spheres(self, spheres: np.ndarray) -> np.ndarray:
        """(N, 4) spheres from the volume's index frame to the crop's."""
        centres = (spheres[:, :3] - self.centre) @ np.linalg.inv(self.matrix).T + (self.size - 1) / 2
        return np.column_stack([centres, spheres[:, 3] / np.linalg.norm(self.matrix[0])])

    def real_cells(self, volume: Volume, stride: int) -> np.ndarray:
        """(S/stride,) * 3: the cells whose centres show the volume itself and not its mirror image."""
        index = stride * _offsets(self.size // stride).numpy()[..., :3] @ self.matrix.T + self.centre
        return ((index > -0.5) & (index < np.array(volume.hu.shape) - 0.5)).all(-1)
