"""One phantom's chest at two visits."""

from functools import cache

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from custom_nets.ct.frames import affine_of, image_from
from custom_nets.datasets.phantom import chest_phantom

PLACES = {
    "grown": (-46, 14, 18),
    "stable": (44, 22, -8),
    "new": (-42, -14, -8),
    "gone": (40, 4, 28),
    "shrunk": (-44, 22, -22),
}
BEFORE = {"grown": 7, "stable": 7, "gone": 8, "shrunk": 11}
NOW = {"grown": 10, "stable": 7, "new": 7, "shrunk": 7}
SHIFT = np.array([60.0, -25.0, 310.0])


@cache
def _chest(seed):
    """With no nodule, but with vessels that leave room for them."""
    image = chest_phantom([(*place, 8) for place in PLACES.values()], scale=0.6, spacing=(1, 1, 1), seed=seed)
    hu = sitk.GetArrayFromImage(image).T
    world = np.moveaxis(np.indices(hu.shape), 0, -1) + image.GetOrigin()
    for place in PLACES.values():
        hu[np.linalg.norm(world - place, axis=-1) < 6] = -860
    return ndimage.gaussian_filter(hu.astype(np.float32), 0.4), world, affine_of(image)


def later(points):
    """Where points of the first visit lie at the second: elsewhere, turned by 5 degrees, and at a deeper breath."""
    x, y, z = np.moveaxis(np.asarray(points, float), -1, 0)
    return np.stack([x - 0.087 * y, y + 0.087 * x, z - 4 + 4 * np.sin(z / 40)], -1) + SHIFT


def visit(diameters, *, second=False, seed=0):
    """The second visit also has thicker slices, which are stored from the head down."""
    hu, world, affine = _chest(seed)
    if second:
        affine = np.diag([1, 1, -1.5, 1])
        affine[:3, 3] = np.add(SHIFT, [-95, -72, 72])
        target = np.moveaxis(np.indices((190, 144, 104)), 0, -1) * [1, 1, -1.5] + affine[:3, 3]
        source = target - SHIFT
        for _ in range(3):
            source += target - later(source)
        hu = ndimage.map_coordinates(hu, np.moveaxis(source - world[0, 0, 0], -1, 0), order=1, mode="nearest")
        world = target
    for name, diameter in diameters.items():
        distance = np.linalg.norm(world - (later(PLACES[name]) if second else PLACES[name]), axis=-1)
        hu = np.maximum(hu, -1000 + 1035 * np.clip((diameter / 2 - distance) / 1.6 + 0.55, 0, 1))
    noise = np.random.default_rng(int(second)).normal(0, 15, hu.shape)
    return image_from((hu + noise).T.astype(np.int16), affine)
