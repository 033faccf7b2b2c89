"""Worse scans made of the sample's, whose voxels are 1 mm."""

import numpy as np
from scipy import ndimage

NOISE_HU, GRAIN_MM = 100, 0.7


def noisy(hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(X, Y, Z) voxels with noise that is smooth within a slice, as a CT's is. It has 100 HU after the smoothing."""
    noise = ndimage.gaussian_filter(rng.standard_normal(hu.shape, np.float32), (GRAIN_MM, GRAIN_MM, 0))
    return np.rint(hu + NOISE_HU / noise.std() * noise).astype(np.int16)
