"""Linear interpolation of an image on another grid."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import sparse

from custom_nets.ct.frames import AIR_HU, affine_of, image_from

SLAB = 128
"""Planes that are made at a time, which bounds the memory."""
_INT16 = np.iinfo(np.int16)


@dataclass(frozen=True)
class AlongAxes:
    """An image whose axes are the world's. It may share the image's memory, so it must not outlive it.

    Attributes:
        voxels: (X, Y, Z).
        origin, steps: (3,) the world position of the first voxel, and the signed millimetres to the next.
    """

    voxels: np.ndarray
    origin: np.ndarray
    steps: np.ndarray


def along_axes(image: sitk.Image) -> AlongAxes | None:
    """None for an oblique or sheared image."""
    affine = affine_of(image)
    order = np.abs(affine[:3, :3]).argmax(1)
    matrix = affine[:3, order]
    if not np.allclose(matrix, np.diag(matrix.diagonal()), atol=1e-4):
        return None
    return AlongAxes(sitk.GetArrayViewFromImage(image).T.transpose(order), affine[:3, 3], matrix.diagonal())


def resample(
    image: sitk.Image, bounds: np.ndarray, spacing: float, outside: float = AIR_HU, dtype: type = np.int16
) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate the part of `image` within the world `bounds` on a grid along the LPS axes.

    The grid is fixed in the world, so the way in which a scan was stored or padded does not move it. Along an axis
    that has the right spacing already it keeps the scan's own samples, which are then not blurred.

    Returns:
        The (X, Y, Z) voxels, of int16 or float32, and the world position of the first.
    """
    affine = affine_of(image)
    on_grid = np.isclose(np.abs(affine[:3, :3]).max(1), spacing, atol=1e-4)
    phase = np.where(on_grid, affine[:3, 3] % spacing, 0)
    first, last = np.ceil((bounds[0] - phase) / spacing), np.floor((bounds[1] - phase) / spacing)
    origin, size = first * spacing + phase, np.maximum(last - first + 1, 1).astype(int)
    if source := along_axes(image):
        return _axis_by_axis(source, origin, spacing, np.empty(size, dtype), outside), origin
    grid = sitk.Resample(
        image,
        size.tolist(),
        outputOrigin=origin.tolist(),
        outputSpacing=(spacing,) * 3,
        outputDirection=np.eye(3).ravel().tolist(),
        defaultPixelValue=outside,
        outputPixelType=sitk.sitkInt16 if dtype == np.int16 else sitk.sitkFloat32,
    )
    return sitk.GetArrayViewFromImage(grid).T.copy(), origin


def _axis_by_axis(source: AlongAxes, origin: np.ndarray, spacing: float, out: np.ndarray, outside: float) -> np.ndarray:
    """Fill `out` as ITK would, but several times as fast. Each step takes one plane, which stays in the cache."""
    axes = zip(origin - source.origin, source.steps, out.shape, strict=True)
    along_x, along_y, along_z = ((start + spacing * np.arange(count)) / step for start, step, count in axes)
    x, y = _Weights(along_x, source.voxels.shape[0]), _Weights(along_y, source.voxels.shape[1])
    for start in range(0, len(along_z), SLAB):
        z, slab = _Weights(along_z[start : start + SLAB], source.voxels.shape[2]), out[..., start : start + SLAB]
        axials = np.empty((len(z.used), *out.shape[:2]), np.float32)
        for axial, number in zip(axials, z.used, strict=True):
            rows = y.matrix @ source.voxels.T[number, y.used]
            axial[:] = x.matrix @ rows.T[x.used]
        for number, sagittal in enumerate(slab):
            values = z.matrix @ axials[:, number]
            if out.dtype == np.int16:  # it is cut towards zero, and float32 must not make -999.9999 of -1000
                np.multiply(values, 1 + 4e-7, values).clip(_INT16.min, _INT16.max, values)
            sagittal[:] = values.T
        slab[..., z.beyond] = outside
    out[x.beyond] = out[:, y.beyond] = outside
    return out


class _Weights:
    """Interpolation at each `index` of an axis with `side` voxels, whose end voxels reach half a step outwards.

    Attributes:
        matrix: from the voxels that are `used` to the values.
        beyond: the values that lie outside.
    """

    def __init__(self, index: np.ndarray, side: int) -> None:
        self.beyond = np.flatnonzero((index < -0.5) | (index >= side - 0.5))
        index = index.clip(0, side - 1)
        below = np.floor(index)
        self.used, columns = np.unique(np.column_stack([below, np.ceil(index)]).astype(int), return_inverse=True)
        shares = np.column_stack([1 - (index - below), index - below]).astype(np.float32)
        self.matrix = sparse.csr_array((shares.ravel(), columns.ravel(), np.arange(0, shares.size + 1, 2)))


def plane_stack(image: sitk.Image, centre: np.ndarray, steps: np.ndarray, size: tuple[int, int, int]) -> np.ndarray:
    """(planes, rows, columns) of an image round the world point `centre`.

    Args:
        steps: (3, 3) world steps, as columns, to the next column, row and plane.
        size: columns, rows and planes.
    """
    affine = np.eye(4)
    affine[:3] = np.column_stack([steps, centre - steps @ (np.array(size) - 1) / 2])
    grid = image_from(np.zeros(size[::-1], np.uint8), affine)
    return sitk.GetArrayFromImage(
        sitk.Resample(image, grid, defaultPixelValue=AIR_HU, outputPixelType=sitk.sitkFloat32)
    )
