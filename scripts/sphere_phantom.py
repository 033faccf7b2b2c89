"""A scan of spheres of known volume. It shares no code with the nodules that are drawn for training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from custom_nets.ct.frames import image_from

LUNG_HU, TISSUE_HU = -850, 40
PIXEL_MM, FINE_MM, FULL_WIDTH = 0.68, 0.3, 2.355
SETTINGS = ("free", "vessel", "wall")


def sphere_phantom(
    spheres: Sequence[Sequence[float]],
    slice_mm: float = 1.0,
    setting: str = "free",
    seed: int = 0,
    noise_hu: float = 30,
) -> sitk.Image:
    """Lung round the world's origin, sampled at a random phase, with a Gaussian slice profile.

    Args:
        spheres: rows of x, y, z, diameter and optionally Hounsfield units. Later ones cover earlier ones.
        setting: whether the first sphere is `free`, or touches a `vessel` of a third of its width or the `wall`.
    """
    rng, radius = np.random.default_rng(seed), spheres[0][3] / 2
    reach, per_slice = max(np.abs(one[:3]).max() + one[3] / 2 for one in spheres) + 16, round(slice_mm / FINE_MM)
    steps = np.array([PIXEL_MM, PIXEL_MM, slice_mm / per_slice])
    first = -reach - rng.random(3) * [PIXEL_MM, PIXEL_MM, slice_mm]
    axes = np.ix_(*(np.arange(start, reach, step, dtype="f4") for start, step in zip(first, steps, strict=True)))

    def along(direction: np.ndarray) -> Any:
        return sum((axis - at) * part for axis, at, part in zip(axes, spheres[0], direction, strict=False))

    shapes: list[tuple[np.ndarray, float]] = []
    out, aside, _ = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    if setting == "wall":
        shapes.append((along(out) - radius, TISSUE_HU))
    if setting == "vessel":
        vessel = min(max(radius / 3, 0.75), 3)
        shapes.append((vessel - np.hypot(along(out) - radius - vessel / 2, along(aside)), TISSUE_HU))
    for x, y, z, diameter, *value in spheres:
        distance = np.sqrt((axes[0] - x) ** 2 + (axes[1] - y) ** 2 + (axes[2] - z) ** 2)
        shapes.append((diameter / 2 - distance, value[0] if value else TISSUE_HU))
    hu = np.full(shapes[-1][0].shape, LUNG_HU, np.float32)
    for depth, inside_hu in shapes:
        hu += np.clip(depth / FINE_MM + 0.5, 0, 1) * (inside_hu - hu)
    hu = ndimage.gaussian_filter(hu, [0.4, 0.4, slice_mm / FULL_WIDTH] / steps)[..., ::per_slice]
    affine = np.diag([PIXEL_MM, PIXEL_MM, slice_mm, 1])
    affine[:3, 3] = first
    return image_from(np.rint(hu + rng.normal(0, noise_hu, hu.shape)).astype(np.int16).T, affine)
