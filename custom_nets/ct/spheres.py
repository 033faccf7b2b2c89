"""Which points lie in which findings."""

import numpy as np

UNMEASURED_DIAMETER_MM = 10.0


def diameters(spheres: np.ndarray) -> np.ndarray:
    """LUNA16 writes -1 where nothing was measured, and scores it as 10 mm."""
    return np.where(spheres[:, 3] < 0, UNMEASURED_DIAMETER_MM, spheres[:, 3])


def contains(spheres: np.ndarray, points: np.ndarray, margin: float = 0) -> np.ndarray:
    """(points, spheres): whether the point is strictly nearer to the centre than the radius plus `margin`."""
    squared = sum(np.square(points[:, None, axis] - spheres[:, axis]) for axis in range(3))
    return squared < np.square(diameters(spheres) / 2 + margin)
