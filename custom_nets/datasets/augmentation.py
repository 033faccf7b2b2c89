"""Random changes of pose and appearance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

GRAIN_SHARE = 0.35
GRAIN_DEVIATION = 6 / 16 / 12**0.5
"""Of uniform noise from -0.5 to 0.5, once it is blurred along two axes."""


@dataclass(frozen=True)
class Augmentation:
    """Flips always; the rest is off by default.

    Attributes:
        zoom: lowest and highest magnification.
        rotate: turn by any angle about the body's long axis.
        tilt_degrees: greatest turn about the other two axes.
        coarse_share: share of the random places that are cut in half resolution, to teach the search for masses.
        sharpness: lowest and highest amount of unsharp masking; -1 is a full blur.
        noise_hu: greatest standard deviation of added noise.
        grain_hu: the same for noise that is smooth within a slice, as a low-dose scan's is.
        gain: greatest relative change of contrast against air.
        thick_share: share of crops that imitate thick slices.
        thick_mm: the thinnest and the thickest of those.
        nodule_bias: a crop at a nodule gets thick slices or grain this many times as often as another. Above 1, a
            network that is in doubt on a poor scan leans to a mark, at the cost of some false ones there.
    """

    zoom: Sequence[float] = (1, 1)
    rotate: bool = False
    tilt_degrees: float = 0
    coarse_share: float = 0
    sharpness: Sequence[float] = (0, 0)
    noise_hu: float = 0
    grain_hu: float = 0
    gain: float = 0
    thick_share: float = 0
    thick_mm: Sequence[float] = (2, 5)
    nodule_bias: float = 1

    def pose(self, rng: np.random.Generator) -> np.ndarray:
        """A `Crop.matrix`."""
        angles = rng.uniform(-1, 1, 3) * [self.tilt_degrees, self.tilt_degrees, 180 * self.rotate]
        zoom = self.zoom[0] * (self.zoom[1] / self.zoom[0]) ** rng.random()
        return Rotation.from_euler("xyz", angles, degrees=True).as_matrix().T * np.copysign(
            1 / zoom, rng.random(3) - 0.5
        )

    def appearance(self, hu: Tensor, rng: np.random.Generator, at_nodule: bool = False) -> Tensor:
        """A (S, S, S) crop in Hounsfield units, as another scanner or protocol might show it. Nothing moves."""
        bias = self.nodule_bias if at_nodule else 1
        if rng.random() < self.thick_share * bias:
            columns, thickness = hu.reshape(1, -1, hu.shape[-1]), rng.uniform(self.thick_mm[0], self.thick_mm[1])
            slices = functional.adaptive_avg_pool1d(columns, round(hu.shape[-1] / thickness))
            hu = functional.interpolate(slices, hu.shape[-1], mode="linear").reshape(hu.shape)
        if self.grain_hu and rng.random() < GRAIN_SHARE * bias:
            grain = _blurred(torch.from_numpy(rng.random(hu.shape, np.float32)).sub_(0.5), axes=(0, 1))
            hu = hu.add(grain, alpha=rng.uniform(0, self.grain_hu) / GRAIN_DEVIATION)
        if self.noise_hu and rng.random() < 0.5:
            noise = torch.from_numpy(rng.random(hu.shape, np.float32)).sub_(0.5)
            hu = hu.add(noise, alpha=12**0.5 * rng.uniform(0, self.noise_hu))
        if amount := rng.uniform(self.sharpness[0], self.sharpness[1]):
            hu = torch.lerp(hu, _blurred(hu), -amount)
        gain = 1 + rng.uniform(-self.gain, self.gain)
        return (hu * gain).add_((gain - 1) * 1000 + 300 * rng.uniform(-self.gain, self.gain))


def _blurred(hu: Tensor, axes: Sequence[int] = (0, 1, 2)) -> Tensor:
    """The kernel 1, 2, 1 along each of the axes."""
    hu = functional.pad(hu[None], [int(axis in axes) for axis in (2, 2, 1, 1, 0, 0)], "replicate")[0]
    for axis in axes:
        for _ in range(2):
            hu = hu.narrow(axis, 0, hu.shape[axis] - 1) + hu.narrow(axis, 1, hu.shape[axis] - 1)
    return hu / 4 ** len(axes)
