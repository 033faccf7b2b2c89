"""Where a place of one scan lies in another of the same chest, and how far that can be trusted."""

from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from custom_nets.ct.frames import Volume, grid_image
from custom_nets.ct.registration import FINE_MM, masked_correlation, register

LUNG_BELOW_HU, VESSEL_HU = -550, -500
SURROUNDINGS_MM, SEARCH_STEPS = 20, 4
FEWEST_VOXELS = 400
GOOD_FIT = 0.5
PROBES = 40


class Match(NamedTuple):
    """One place in both scans. `fit` is the correlation of the vessels round it, or 0 if too little lung is there."""

    current: np.ndarray
    prior: np.ndarray
    fit: float


class Alignment:
    """Two scans' lungs, registered. The volumes are at 1 mm along the LPS axes."""

    def __init__(self, current: Volume, prior: Volume) -> None:
        images = [_fine(one) for one in (current, prior)]
        self.transform = register(*images)
        (self.current, self.lung), (self.prior, self.prior_lung) = map(_vessels, images, (current, prior))

    def to_prior(self, point: np.ndarray) -> np.ndarray:
        return np.array(self.transform.TransformPoint(point.tolist()))

    def to_current(self, point: np.ndarray) -> np.ndarray:
        guess = point.copy()
        for _ in range(20):
            guess += 0.7 * (point - self.to_prior(guess))
        return guess

    def match(self, point: np.ndarray, *, from_prior: bool, diameter_mm: float, lesions: np.ndarray) -> Match:
        """Refine a point's place in the other scan by the vessels round it.

        Args:
            lesions: (N, 4) spheres in the current scan. They are not looked at, since they may have changed.
        """
        centre = self.to_current(point) if from_prior else point
        shift, fit = self._best_shift(centre, diameter_mm / 2 + SURROUNDINGS_MM, lesions)
        shift *= fit >= GOOD_FIT
        return Match(centre - shift, point, fit) if from_prior else Match(point, self.to_prior(point + shift), fit)

    def fit(self) -> float:
        """The median fit at places spread over the lung that both scans hold."""
        both = self.lung & sitk.Resample(self.prior_lung, self.lung, self.transform, sitk.sitkNearestNeighbor)
        voxels = np.argwhere(sitk.GetArrayViewFromImage(both))[:, ::-1]
        if len(voxels) < FEWEST_VOXELS:
            return 0
        places = np.random.default_rng(0).choice(voxels, PROBES) * FINE_MM + self.lung.GetOrigin()
        return float(np.median([self._best_shift(one, SURROUNDINGS_MM, np.zeros((0, 4)))[1] for one in places]))

    def _best_shift(self, centre: np.ndarray, reach_mm: float, lesions: np.ndarray) -> tuple[np.ndarray, float]:
        reach, same = round(reach_mm / FINE_MM), sitk.Transform()
        # On the current scan's own voxels, which are then not blurred.
        centre = np.rint((centre - self.current.GetOrigin()) / FINE_MM) * FINE_MM + self.current.GetOrigin()
        weights = (_cube(self.lung, centre, reach, same) > 0.5) & (
            _cube(self.prior_lung, centre, reach, self.transform) > 0.5
        )
        along = np.ix_(*(at + FINE_MM * np.arange(-reach, reach + 1) for at in centre))
        for *middle, diameter in lesions[np.abs(lesions[:, :3] - centre).max(1) < reach_mm + lesions[:, 3]]:
            weights &= sum((one - at) ** 2 for one, at in zip(along, middle, strict=True)) > (0.6 * diameter + 3) ** 2
        if weights.sum() < FEWEST_VOXELS:
            return np.zeros(3), 0
        prior = _cube(self.prior, centre, reach + SEARCH_STEPS, self.transform)
        scores = masked_correlation(prior, _cube(self.current, centre, reach, same), weights)
        peak = np.clip(scores - 0.7 * scores.max(), 1e-9, None)
        best = np.array(np.unravel_index(scores.argmax(), scores.shape))
        start = np.maximum(best - 1, 0)
        between = ndimage.center_of_mass(peak[tuple(map(slice, start, best + 2))]) + start
        return (between - SEARCH_STEPS) * FINE_MM, float(scores.max())


def _fine(volume: Volume) -> sitk.Image:
    return sitk.Cast(sitk.BinShrink(grid_image(volume.hu, volume.origin), [FINE_MM] * 3), sitk.sitkFloat32)


def _vessels(image: sitk.Image, volume: Volume) -> tuple[sitk.Image, sitk.Image]:
    """The pattern of the vessels, and where it is clear of the chest wall, which is alike in everyone."""
    hu, origin = sitk.GetArrayViewFromImage(image).T, np.array(image.GetOrigin())
    lung = ndimage.uniform_filter(hu, 5) < LUNG_BELOW_HU
    if volume.searched is not None:
        lung &= volume.searched[1::FINE_MM, 1::FINE_MM, 1::FINE_MM]
    lung = ndimage.minimum_filter(lung, 3)
    dim = np.minimum(hu, VESSEL_HU)
    share = ndimage.uniform_filter(lung.astype(np.float32), 7)
    detail = lung * (dim - ndimage.uniform_filter(dim * lung, 7) / np.maximum(share, 1e-3))
    pattern = ndimage.gaussian_filter(detail, 0.6)
    return grid_image(pattern, origin, FINE_MM), grid_image(lung.view(np.uint8), origin, FINE_MM)


def _cube(image: sitk.Image, centre: np.ndarray, reach: int, transform: sitk.Transform) -> np.ndarray:
    """(X, Y, Z) values round a world point, `reach` fine voxels each way."""
    size, origin = [2 * reach + 1] * 3, (centre - reach * FINE_MM).tolist()
    cube = sitk.Resample(
        image, size, transform, sitk.sitkLinear, origin, [FINE_MM] * 3, np.eye(3).ravel(), 0, sitk.sitkFloat32
    )
    return sitk.GetArrayFromImage(cube).T
