"""The one place where frames are converted.

World is LPS millimetres. An index is (x, y, z) with whole numbers at voxel centres. A sphere is a row of x, y, z and
diameter.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

SPACING_MM = 1.0
AIR_HU = -1024
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True)
class Volume:
    """A scan, or the box round its lungs, in the axis order of the networks.

    Attributes:
        hu: (X, Y, Z) Hounsfield units.
        searched: (X, Y, Z) bool, the lungs and a margin round them; None for everywhere.
        affine: (4, 4) from an index to the world.
    """

    hu: np.ndarray
    searched: np.ndarray | None
    affine: np.ndarray

    @property
    def origin(self) -> np.ndarray:
        """(3,) world position of voxel 0, 0, 0."""
        return self.affine[:3, 3]

    def covers(self, index: np.ndarray) -> np.ndarray:
        """Which of the (N, 3) indices lie in the searched region."""
        voxel = np.rint(index).astype(int)
        inside = ((voxel >= 0) & (voxel < self.hu.shape)).all(1)
        if self.searched is not None:
            inside[inside] = self.searched[tuple(voxel[inside].T)]
        return inside


def grid_affine(origin: ArrayLike, spacing: float = SPACING_MM) -> np.ndarray:
    """The (4, 4) affine of a grid along the LPS axes."""
    affine = np.diag([spacing] * 3 + [1.0])
    affine[:3, 3] = origin
    return affine


def index_to_world(rows: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """(N, 3) points or (N, 4) spheres from an index frame to the world."""
    scale = np.cbrt(abs(np.linalg.det(affine[:3, :3])))
    return np.concatenate([rows[:, :3] @ affine[:3, :3].T + affine[:3, 3], rows[:, 3:] * scale], axis=1)


def world_to_index(rows: np.ndarray, affine: np.ndarray) -> np.ndarray:
    return index_to_world(rows, np.linalg.inv(affine))


def boxes_to_spheres(boxes: ArrayLike) -> np.ndarray:
    """Rows of centre and three sides, as MONAI Label gives them, to (N, 4) spheres of the mean side."""
    rows = np.array(boxes, float).reshape(-1, 6)
    return np.column_stack([rows[:, :3], rows[:, 3:].mean(1)])


def spheres_to_boxes(spheres: np.ndarray) -> np.ndarray:
    return spheres[:, [0, 1, 2, 3, 3, 3]]


def affine_of(image: sitk.Image) -> np.ndarray:
    """The (4, 4) matrix from the image's own index to the world."""
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    affine[:3, 3] = image.GetOrigin()
    return affine


def image_from(voxels_zyx: np.ndarray, affine: np.ndarray) -> sitk.Image:
    """An image whose index maps to the world by `affine`, which may be sheared."""
    image = sitk.GetImageFromArray(voxels_zyx)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    return image


def world_bounds(image: sitk.Image) -> np.ndarray:
    """(2, 3): the lowest and highest world coordinates that the image's voxels reach."""
    corners = product(*((-0.499, side - 0.501) for side in image.GetSize()))
    world = np.array([image.TransformContinuousIndexToPhysicalPoint(corner) for corner in corners])
    return np.stack([world.min(0), world.max(0)])


def grid_image(voxels: np.ndarray, origin: np.ndarray, spacing: float = SPACING_MM) -> sitk.Image:
    """(X, Y, Z) voxels along the LPS axes as an image."""
    return image_from(voxels.T, grid_affine(origin, spacing))
