"""Sampling an image along the world's axes, many times faster than a general resampling does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from custom_nets.ct.frames import world_bounds
from custom_nets.ct.resampling import AlongAxes, along_axes, resample

OBLIQUE_SAMPLES = 400


@dataclass(frozen=True)
class Upright(AlongAxes):
    """Any image along the world's axes. `floor` is the value outside it, and the least within it."""

    floor: float

    @classmethod
    def of(cls, image: sitk.Image, floor: float) -> "Upright":
        if view := along_axes(image):
            return cls(view.voxels, view.origin, view.steps, floor)
        bounds = world_bounds(image)
        spacing = max(min(image.GetSpacing()), np.ptp(bounds, axis=0).max() / OBLIQUE_SAMPLES)
        voxels, origin = resample(image, bounds, spacing, floor, np.float32)
        return cls(voxels, origin, np.full(3, spacing), floor)

    def at(self, coordinates: Sequence[np.ndarray]) -> np.ndarray:
        """(X, Y, Z) float32, interpolated at every combination of these world x, y and z."""
        box, weights = zip(*map(_cubic, coordinates, self.origin, self.steps, self.voxels.shape), strict=True)
        values = np.maximum(self.voxels[box], self.floor, dtype=np.float32) - self.floor
        for axis in np.argsort([np.divide(*one.shape) for one in weights]):  # what shrinks the block goes first
            values = np.moveaxis(np.tensordot(weights[axis], values, (1, axis)), 0, axis)
        return values + self.floor


def _cubic(world: np.ndarray, origin: float, step: float, count: int) -> tuple[slice, np.ndarray]:
    """The voxels along one axis that Catmull-Rom interpolation needs, and their weights for each position."""
    index = (world - origin) / step
    start = int(np.clip(index.min() - 1, 0, count - 1))
    stop = int(np.clip(index.max() + 3, start + 1, count))
    far = np.minimum(np.abs(index[:, None] - np.arange(start, stop)), 2).astype(np.float32)
    weights = np.where(far < 1, (1.5 * far - 2.5) * far * far + 1, ((2.5 - 0.5 * far) * far - 4) * far + 2)
    weights[(index < -0.5) | (index > count - 0.5)] = 0
    return slice(start, stop), weights / np.maximum(weights.sum(1, keepdims=True), 0.1)
