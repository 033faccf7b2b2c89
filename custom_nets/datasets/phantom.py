"""A generated chest with nodules at known places, for the demo and the tests."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from custom_nets.ct.frames import image_from

CHEST_MM = np.array([300.0, 220.0, 240.0])
AIR, LUNG, FAT, TISSUE, BONE = -1000, -860, -90, 35, 600
DEMO_NODULES = ((-82.0, 24.0, 31.0, 8.0), (88.0, 30.0, -28.0, 14.0), (-70.0, -22.0, -35.0, 6.0))


def chest_phantom(
    nodules: Sequence[Sequence[float]] = DEMO_NODULES,
    *,
    scale: float = 1.0,
    spacing: Sequence[float] = (0.7, 0.8, 1.25),
    centre: Sequence[float] = (0, 0, 0),
    seed: int = 0,
) -> sitk.Image:
    """A body with two lungs, a heart, a spine, branching vessels and noise, in Hounsfield units.

    Args:
        nodules: rows of x, y, z and diameter in world millimetres.
        scale: shrinks the anatomy from 300 x 220 x 240 mm. Vessels and nodules keep their thickness.
        centre: the world position of the middle of the chest.
    """
    rng = np.random.default_rng(seed)
    size = np.rint(CHEST_MM * scale / spacing).astype(int)
    axes = [((np.arange(n) - (n - 1) / 2) * step).astype(np.float32) for n, step in zip(size, spacing, strict=True)]
    x, y, z = np.ix_(*(along / scale for along in axes))

    def ellipsoid(middle: Sequence[float], radii: Sequence[float]) -> Any:
        return sum(((along - at) / radius) ** 2 for along, at, radius in zip((x, y, z), middle, radii, strict=True)) < 1

    hu = np.full(size, AIR, np.float32)
    hu[ellipsoid((0, 0, 0), (145, 103, np.inf))] = FAT
    hu[ellipsoid((0, 0, 0), (135, 93, np.inf))] = TISSUE
    hu[ellipsoid((0, 62, 0), (15, 15, np.inf))] = BONE
    lungs = ellipsoid((-68, 2, -20), (54, 74, 128)) | ellipsoid((68, 2, -20), (54, 74, 128))
    lungs &= ~(ellipsoid((14, -28, -38), (46, 42, 48)) | ellipsoid((0, 0, -150), (170, 130, 72)))
    hu[lungs] = LUNG

    spheres = np.array(nodules, float).reshape(-1, 4) - [*centre, 0]
    for side in (-1, 1):
        for heading in rng.normal([side, 0, 0], [0.3, 0.7, 1.0], (5, 3)):
            for start, stop, radius in _branches(
                np.array([side * 18.0, 8, 5]) * scale, heading, 34 * scale, 3.0, spheres, rng
            ):
                _draw(hu, axes, start, stop, radius)
    for sphere in spheres:
        _draw(hu, axes, sphere[:3], sphere[:3], sphere[3] / 2, lungs)
    hu += 45 * rng.standard_normal(hu.shape, np.float32)
    hu = ndimage.gaussian_filter(hu, 0.6 / np.array(spacing))
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = np.add(centre, [along[0] for along in axes])
    return image_from(np.rint(hu.T).astype(np.int16), affine)


def _branches(
    start: np.ndarray, heading: np.ndarray, length: float, radius: float, avoided: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """The segments of a vessel tree, which tapers to nothing and keeps clear of the `avoided` spheres."""
    heading = heading / np.linalg.norm(heading)
    for sphere in avoided:
        nearest = start + heading * np.clip((sphere[:3] - start) @ heading, 0, length)
        away = nearest - sphere[:3]
        if np.linalg.norm(away) < sphere[3] / 2 + radius + 2:
            heading = heading + 1.5 * away / np.linalg.norm(away)
            heading /= np.linalg.norm(heading)
    stop = start + length * heading
    yield start, stop, radius
    if radius > 0.5:
        fork = np.cross(heading, rng.normal(size=3))
        for turn in (-0.5, 0.5):
            yield from _branches(
                stop, heading + turn * fork / np.linalg.norm(fork), 0.78 * length, 0.66 * radius, avoided, rng
            )


def _draw(
    hu: np.ndarray,
    axes: list[np.ndarray],
    start: np.ndarray,
    stop: np.ndarray,
    radius: float,
    room: np.ndarray | None = None,
) -> None:
    """A soft-edged rod of tissue with round ends, within `room` or wherever there is lung."""
    low, high = np.minimum(start, stop) - radius - 1, np.maximum(start, stop) + radius + 1
    box = tuple(slice(*along.searchsorted([a, b])) for along, a, b in zip(axes, low, high, strict=True))
    points = (
        np.stack(np.meshgrid(*(along[part] for along, part in zip(axes, box, strict=True)), indexing="ij"), -1) - start
    )
    rod = stop - start
    nearest = np.clip(points @ rod / max(rod @ rod, 1e-9), 0, 1)[..., None] * rod
    filled = np.clip(radius - np.linalg.norm(points - nearest, axis=-1) + 0.5, 0, 1)
    inside = hu[box] >= LUNG if room is None else room[box]
    hu[box] = np.where(inside, np.maximum(hu[box], LUNG + (TISSUE - LUNG) * filled), hu[box])
