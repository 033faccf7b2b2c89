"""The lungs of one scan with their diseased parts, as the lung-field network sees them."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from custom_nets.ct.frames import grid_image
from custom_nets.ct.regions import MASK_SPACING_MM, dilated

RIGHT, LEFT, LESION = 1, 2, 3
SIDES = {RIGHT: "right", LEFT: "left"}
VOXEL_ML = MASK_SPACING_MM**3 / 1000
SIDE_WITHIN_MM = 24


@dataclass(frozen=True)
class LungField:
    """The box round the lungs, on a grid of 3 mm along the LPS axes. Every array is (X, Y, Z).

    Attributes:
        hu: the scan's Hounsfield units.
        lungs: `RIGHT` or `LEFT` in that lung, and 0 outside both.
        lesion: the probability of a dense lesion: a mass, or lung without air.
        outside: the air round the body, and all that lies beyond the scan or its field of view.
        origin: (3,) world position of voxel 0, 0, 0.
    """

    hu: np.ndarray
    lungs: np.ndarray
    lesion: np.ndarray
    outside: np.ndarray
    origin: np.ndarray

    def side_of(self, point: np.ndarray) -> str | None:
        """The side of the lung that is nearest to a world point, or None far from both."""
        index, reach = (point - self.origin) / MASK_SPACING_MM, SIDE_WITHIN_MM / MASK_SPACING_MM
        start, stop = (np.rint(index + step).clip(0).astype(int) for step in (-reach, reach + 1))
        near = self.lungs[tuple(map(slice, start, stop))]
        voxels = np.argwhere(near)
        if not len(voxels):
            return None
        return SIDES[near[tuple(voxels[np.linalg.norm(voxels + start - index, axis=1).argmin()])]]

    def cut_faces(self) -> np.ndarray:
        """The lung voxels that border on the outside, where a whole lung has the chest wall."""
        return (self.lungs > 0) & dilated(self.outside, 1)

    def lesions(self, least_ml: float) -> list[tuple[tuple[slice, ...], np.ndarray]]:
        """Each connected lesion's box, and its mask within that box."""
        labels, _ = ndimage.label(self.lesion > 0.5)
        parts = [(box, labels[box] == label) for label, box in enumerate(ndimage.find_objects(labels), start=1)]
        return [(box, mask) for box, mask in parts if mask.sum() * VOXEL_ML >= least_ml]

    def label_map(self, image: sitk.Image) -> sitk.Image:
        """`RIGHT`, `LEFT` and `LESION` on a scan's own grid."""
        labels = np.where(self.lesion > 0.5, LESION, self.lungs).astype(np.uint8)
        coarse = grid_image(labels, self.origin, MASK_SPACING_MM)
        return sitk.Resample(coarse, image, interpolator=sitk.sitkNearestNeighbor)
