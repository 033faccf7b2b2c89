"""Coarse masks that are anchored in the world."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from custom_nets.ct.frames import SPACING_MM, Volume, grid_affine, grid_image, world_to_index

MASK_SPACING_MM = 3.0
CLOSING_STEPS = 5
MARGIN_STEPS = 2

IN_PLANE = np.zeros((3, 3, 3), bool)
IN_PLANE[:, :, 1] = ndimage.generate_binary_structure(2, 1)


@dataclass(frozen=True)
class Region:
    """A (X, Y, Z) mask on a 3 mm grid along the LPS axes, and the world position of its first voxel."""

    mask: np.ndarray
    origin: np.ndarray

    def bounds(self) -> np.ndarray:
        """(2, 3): the lowest and highest world coordinates that it reaches."""
        (box,) = ndimage.find_objects(self.mask.view(np.uint8))
        edges = np.array([[side.start for side in box], [side.stop for side in box]]) - 0.5
        return self.origin + MASK_SPACING_MM * edges

    def covers(self, points: np.ndarray) -> np.ndarray:
        """Which of the (N, 3) world points lie in it."""
        volume = Volume(self.mask, self.mask, grid_affine(self.origin, MASK_SPACING_MM))
        return volume.covers(world_to_index(points, volume.affine))

    def on_grid(self, origin: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The mask on a volume's 1 mm grid."""
        mask = np.pad(self.mask, 1)
        for axis in (2, 1, 0):
            world = origin[axis] + SPACING_MM * np.arange(shape[axis])
            nearest = np.rint((world - self.origin[axis]) / MASK_SPACING_MM).astype(int) + 1
            mask = mask.take(nearest, axis, mode="clip")
        return mask

    def on_image(self, image: sitk.Image) -> sitk.Image:
        """The mask on a scan's own grid."""
        mask = grid_image(self.mask.astype(np.uint8), self.origin, MASK_SPACING_MM)
        return sitk.Resample(mask, image, interpolator=sitk.sitkNearestNeighbor)


def dilated(mask: np.ndarray, steps: int, in_plane: bool = False) -> np.ndarray:
    """Dilation by a near-ball, or by a near-disc in each axial slice: every third step takes the diagonals too."""
    for step in range(steps):
        source, mask = mask, mask.copy()
        for axis in range(2 if in_plane else 3):
            grown, old = np.moveaxis(mask, axis, 0), np.moveaxis(mask.copy() if step % 3 == 2 else source, axis, 0)
            grown[1:] |= old[:-1]
            grown[:-1] |= old[1:]
    return mask


def grown(mask: np.ndarray, origin: np.ndarray) -> Region:
    """Close the dents that nodules and vessels make, fill the holes that masses make, and add a margin."""
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    pad = CLOSING_STEPS + MARGIN_STEPS
    outside = ~dilated(np.pad(mask[box], pad), CLOSING_STEPS)
    labels, _ = ndimage.label(outside)
    closed = ~dilated(labels == labels[0, 0, 0], CLOSING_STEPS)
    start = np.array([side.start for side in box]) - pad
    return Region(dilated(closed, MARGIN_STEPS), origin + MASK_SPACING_MM * start)
