"""Worse scans made of the sample's, whose voxels are 1 mm."""

import numpy as np
from scipy import ndimage

NOISE_HU, GRAIN_MM, THICK_MM = 100, 0.7, 5


def noisy(hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(X, Y, Z) voxels with noise that is smooth within a slice, as a CT's is. It has 100 HU after the smoothing."""
    noise = ndimage.gaussian_filter(rng.standard_normal(hu.shape, np.float32), (GRAIN_MM, GRAIN_MM, 0))
    return np.rint(hu + NOISE_HU / noise.std() * noise).astype(np.int16)


def thick(hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(X, Y, Z) voxels as slices of 5 mm show them, interpolated back to 1 mm."""
    averaged = ndimage.uniform_filter1d(hu.astype(np.float32), THICK_MM, axis=2, mode="nearest")
    along = np.arange(hu.shape[2])
    centres = along[rng.integers(THICK_MM) :: THICK_MM]
    weights = np.array([np.interp(along, centres, one) for one in np.eye(len(centres))], np.float32)
    return np.rint(averaged[..., centres] @ weights).astype(np.int16)
