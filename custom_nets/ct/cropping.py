"""Cutting a turned, zoomed cube out of a volume, for training and for the second stage alike."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from custom_nets.ct.frames import Volume, grid_affine
from custom_nets.ct.intensity import Intensity

MASS_DIAMETER_MM = 28
"""Findings above this size outgrow a crop, and are looked at in half resolution."""
HALVED_TO_INDEX = grid_affine((0.5, 0.5, 0.5), 2)


def halved(hu: Tensor) -> Tensor:
    """(X, Y, Z) at half the resolution. `HALVED_TO_INDEX` leads from its index to that of the input."""
    return functional.avg_pool3d(hu[None], 2, ceil_mode=True)[0]


@cache
def _offsets(size: int) -> Tensor:
    """(3, S * S * S): each voxel's offset from the crop's centre."""
    along = torch.arange(size) - (size - 1) / 2
    return torch.cartesian_prod(along, along, along).T.contiguous()


def _trilinear(block: Tensor, points: Tensor) -> Tensor:
    """A contiguous (X, Y, Z) block's values at (3, N) indices, which are overwritten.

    Only the 2D `grid_sample` is vectorised. So the planes are laid end to end as one picture, whose second channel
    starts one plane later.
    """
    planes, rows, columns = block.shape
    x, y, z = (along.clamp_(0, side - 1) for along, side in zip(points, block.shape, strict=True))
    pairs = max(planes - 1, 1)
    picture = block.as_strided((1, 2, pairs * rows, columns), (0, (planes - pairs) * rows * columns, columns, 1))
    plane = x.floor().clamp_(max=pairs - 1)
    grid = torch.stack([z.add_(0.5).mul_(2 / columns), y.add_(plane, alpha=rows).add_(0.5).mul_(2 / (pairs * rows))])
    values = functional.grid_sample(picture, grid.sub_(1).T[None, None], padding_mode="border", align_corners=False)
    return torch.lerp(values[0, 0, 0], values[0, 1, 0], x.sub_(plane))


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

    def cut(self, volume: Volume, intensity: Intensity, mirrored: bool = True) -> Tensor:
        """(S, S, S) Hounsfield units.

        Training has the volume `mirrored` past its edge, so that no padding betrays a cube. Else the edge is drawn
        out, since a vessel and its mirror image make a blob.
        """
        reach = np.abs(self.matrix).sum(1) * self.size / 2 + 1
        start = np.clip(np.floor(self.centre - reach), 0, np.array(volume.hu.shape) - 1).astype(int)
        stop = np.maximum(np.ceil(self.centre + reach).astype(int), start + 1)
        box = tuple(map(slice, start, stop))
        block = intensity.blanked(volume.hu[box], None if volume.searched is None else volume.searched[box])
        block = halved(block) if self.coarse else block
        scale = 2 if self.coarse else 1
        points = torch.from_numpy(self.matrix / scale).float() @ _offsets(self.size)
        for along, centre, side, farthest in zip(
            points, (self.centre - start + 0.5) / scale, block.shape, reach / scale, strict=True
        ):
            along.add_(centre)
            for _ in range(mirrored * math.ceil(max(farthest - centre, centre + farthest - side, 0) / side)):
                along.abs_().sub_(side).abs_().neg_().add_(side)
        return _trilinear(block.contiguous(), points.sub_(0.5)).reshape((self.size,) * 3)

    def spheres(self, spheres: np.ndarray) -> np.ndarray:
        """(N, 4) spheres from the volume's index frame to the crop's."""
        centres = (spheres[:, :3] - self.centre) @ np.linalg.inv(self.matrix).T + (self.size - 1) / 2
        return np.column_stack([centres, spheres[:, 3] / np.linalg.norm(self.matrix[0])])

    def cell_centres(self, stride: int) -> np.ndarray:
        """(S/stride, S/stride, S/stride, 3): where in the volume the centre of each cell lies."""
        cells = self.size // stride
        return (stride * self.matrix @ _offsets(cells).numpy()).T.reshape(cells, cells, cells, 3) + self.centre
