"""Generated bodies that hold no lung, and gas for the bowel of real ones. Everything is (X, Y, Z) HU at 3 mm."""

import numpy as np
from scipy import ndimage

SHAPE = (120, 104, 88)
AIR = -1000


def _noise(rng: np.random.Generator, sigma: float, shape: tuple[int, ...] = SHAPE) -> np.ndarray:
    smooth = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), sigma, truncate=2.5)
    return smooth / smooth.std()


def _ellipsoid(middle: np.ndarray | tuple, radii: np.ndarray | tuple, shape: tuple[int, ...] = SHAPE) -> np.ndarray:
    """Under 1 within it. Millimetres count from the middle of the volume."""
    axes = np.ix_(*(3 * (np.arange(side, dtype=np.float32) - side / 2) for side in shape))
    return np.sqrt(sum(((along - at) / radius) ** 2 for along, at, radius in zip(axes, middle, radii, strict=True)))


def with_gas(hu: np.ndarray, room: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Loops of bowel and a stomach within the mask `room`, each with a wall, and some with a fluid level or faeces."""
    hu, places = hu.astype(np.float32), np.argwhere(room)
    lumps, grain = _noise(rng, 4, hu.shape), _noise(rng, 0.8, hu.shape)
    for _ in range(rng.integers(2, 9)):
        place, radius = places[rng.integers(len(places))].astype(float), rng.uniform(2.5, 8)
        path, heading = np.ones(hu.shape, bool), rng.normal(size=3)
        stomach = rng.random() < 0.25
        for _ in range(rng.integers(3, 10) if stomach else rng.integers(5, 50)):
            heading = heading / np.linalg.norm(heading) + rng.normal(0, 0.35, 3)
            place = np.clip(place + 2 * heading, 0, np.array(hu.shape) - 1)
            path[tuple(place.astype(int))] = False
        (box,) = ndimage.find_objects((~path).view(np.uint8))
        box = tuple(slice(max(side.start - 20, 0), side.stop + 20) for side in box)
        depth = radius * (2 if stomach else 1) * (1 + 0.15 * lumps[box]) - ndimage.distance_transform_edt(path[box])
        hu[box][(depth > -1) & room[box]] = rng.uniform(10, 60)
        gas = (depth > 0) & ndimage.binary_erosion(room[box])
        if rng.random() < 0.5:
            gas[:, int(gas.shape[1] * rng.uniform(0.45, 0.65)) :] = False
        faeces = rng.uniform(200, 500) * (grain[box] + rng.uniform(-1, 1)).clip(0, 2) if rng.random() < 0.3 else 0
        hu[box] = np.where(gas, AIR + faeces, hu[box])
    return hu


def abdomen(rng: np.random.Generator) -> np.ndarray:
    """A trunk with fat, muscle, organs, a spine and gas."""
    radii = np.array([rng.uniform(110, 175), rng.uniform(80, 130), np.inf])
    trunk = _ellipsoid((0, 0, 0), radii) + 0.02 * _noise(rng, 8)
    wall = rng.uniform(0.75, 0.95)
    hu = np.select([trunk < wall - 0.1, trunk < wall, trunk < 1], [-95, 45, -100], AIR).astype(np.float32)
    inside = trunk < wall - 0.1
    hu[inside & (_noise(rng, rng.uniform(1.5, 4)) > rng.uniform(-2, 0.5))] = 35
    for _ in range(5):
        hu[inside & (_ellipsoid(rng.normal(0, 55, 3), rng.uniform(25, 85, 3)) < 1)] = rng.uniform(30, 160)
    hu = with_gas(hu, inside, rng)
    hu[_ellipsoid((0, 0.45 * radii[1], 0), (20, 18, np.inf)) < 1] = 250
    return hu


def head(rng: np.random.Generator) -> np.ndarray:
    """A skull with sinuses, on a neck with its airway. Half are hollow or foam-filled, as test objects are."""
    radii, middle = rng.uniform([62, 80, 70], [85, 105, 110]), np.array([0, 0, rng.uniform(0, 40)])
    skull, bone = _ellipsoid(middle, radii) + 0.015 * _noise(rng, 6), rng.uniform(0.8, 0.9)
    neck = (_ellipsoid((0, 15, -130), (*rng.uniform(45, 65, 2), 170)) < 1) & (rng.random() < 0.7)
    hu = np.where(neck | (skull < 1), 35, AIR).astype(np.float32)
    hu[(skull < 0.96) | (neck & (_ellipsoid((0, 25, 0), (16, 16, np.inf)) < 1))] = 300
    hu[skull < bone] = rng.choice([30, 30, 30, AIR, rng.uniform(-950, -100)])
    hu[neck & (skull > 0.9) & (_ellipsoid((0, -12, 0), (*rng.uniform(7, 16, 2), np.inf)) < 1)] = AIR
    lumps = _noise(rng, 1.5)
    for _ in range(rng.integers(3, 10)):
        sinus = _ellipsoid(middle + radii * rng.normal([0, -0.45, -0.45], [0.35, 0.25, 0.2]), rng.uniform(8, 28, 3))
        hu[(sinus < 1.2) & (skull < 0.96)] = 250
        hu[(sinus + 0.15 * lumps < 1) & (skull < 0.93)] = rng.uniform(AIR, -600)
    return hu


def objects(rng: np.random.Generator) -> np.ndarray:
    """Limbs or calibration cylinders, with rods of any density in them."""
    hu = np.full(SHAPE, AIR, np.float32)
    for x in (0,) if rng.random() < 0.5 else (-85, 85):
        radius = rng.uniform(40, 80 if x else 150)
        body = _ellipsoid((x, 0, 0), (radius, radius, rng.choice([np.inf, 110]))) < 1
        hu[body] = rng.uniform(-100, 120)
        for _ in range(rng.integers(1, 6)):
            rod = _ellipsoid(rng.normal([x, 0, 0], radius / 3), (*[rng.uniform(6, 20)] * 2, np.inf)) < 1
            hu[rod & body] = rng.choice([AIR, -800, 300, 300])
    return hu


def scanned(hu: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blurred as a scan is, and lying on a table of foam."""
    table = _ellipsoid((0, -150, 0), (300, 3 * np.argwhere(hu > -500)[:, 1].max() + 15, np.inf))
    hu = np.where((abs(table - 1.05) < 0.06) & (hu == AIR), rng.uniform(-980, -800), hu)
    hu = np.where((abs(abs(table - 1.05) - 0.06) < 0.006) & (hu < -500), rng.uniform(-600, 200), hu)
    return ndimage.gaussian_filter(hu + rng.normal(0, 20, hu.shape), 0.6)
