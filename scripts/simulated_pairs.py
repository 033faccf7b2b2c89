"""Two visits made from one real scan, with real nodules pasted in that change by known amounts.

The pairs to tune on and the pairs to test on share no patient, no nodule, no model of a breath and no way of growing.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from custom_nets.ct.frames import AIR_HU, affine_of, grid_image, image_from, world_bounds
from custom_nets.ct.image_files import read_image
from custom_nets.ct.lungs import search_region
from custom_nets.ct.resampling import resample
from custom_nets.ct.scans import read_scan

TISSUE_HU, FIELD_MM, NODULES = 50, 10.0, 36
# Each nodule's volume at the two visits, as a multiple of its own.
FATES = {"unchanged": (1, 1), "doubled": (1, 2), "halved": (2, 1), "new": (0, 1), "gone": (1, 0)}
SHARES = (0.45, 0.27, 0.08, 0.12, 0.08)


@dataclass(frozen=True)
class Donor:
    """A real nodule about the world's origin. `filling` is each voxel's share of soft tissue, as against lung."""

    filling: sitk.Image
    diameter_mm: float


@dataclass(frozen=True)
class Visit:
    """A scan, and the map from its world to that of the real scan."""

    image: sitk.Image
    to_real: sitk.Transform


def donors(cubes: Path, count: int) -> list[Donor]:
    """Nodules of 4 to 16 mm that lay free enough to bring no chest wall along."""
    found: list[Donor] = []
    for name, *centre, diameter in pd.read_csv(cubes / "annotations.csv").query("4 <= diameter_mm <= 16").to_numpy():
        cube = read_image(cubes / "images" / f"{name}.nii.gz")
        outline = sitk.Resample(
            read_image(cubes / "outlines" / f"{name}.nii.gz"), cube, interpolator=sitk.sitkNearestNeighbor
        )
        hu, distance = (
            sitk.GetArrayFromImage(cube),
            ndimage.distance_transform_edt(sitk.GetArrayFromImage(outline) == 0),
        )
        around = hu[(distance > 1.5) & (distance < 3.5)]
        if (around > -500).mean() < 0.15:
            filling = ((hu - np.median(around)) / (TISSUE_HU - np.median(around))).clip(0) * (2 - distance / 1.5).clip(
                0, 1
            )
            found.append(
                Donor(grid_image(filling.T.astype(np.float32), np.subtract(cube.GetOrigin(), centre)), diameter)
            )
        if len(found) == count:
            break
    return found


def make_pair(scan: Path, given: list[Donor], seed: int, *, test: bool) -> tuple[Visit, Visit, pd.DataFrame]:
    """The prior visit, the current one, and each pasted nodule's place in the real scan, first size and fate."""
    rng, real = np.random.default_rng(seed), read_image(scan)
    hu, origin = resample(real, world_bounds(real), 1.0)
    places = _places(hu, search_region(read_scan(real), "threshold").on_grid(origin, hu.shape), rng) + origin
    nodules, fates = rng.choice(len(given), NODULES), rng.choice(list(FATES), NODULES, p=SHARES)
    stretches = rng.dirichlet([3, 3, 3], NODULES) if test else np.full((NODULES, 3), 1 / 3)
    visits, breathing = [], rng.integers(2)
    for when in (0, 1):
        transform, image = _moved(grid_image(hu, origin), rng, breath=when == breathing, test=test)
        voxels = sitk.GetArrayFromImage(image).T
        for place, nodule, fate, stretch in zip(places, nodules, fates, stretches, strict=True):
            if volume := FATES[fate][when]:
                _paste(voxels, inverse(transform, place) - image.GetOrigin(), given[nodule], volume**stretch, rng)
        visits.append(Visit(_scanned(voxels, np.array(image.GetOrigin()), rng), transform))
    sizes = [
        given[one].diameter_mm * max(FATES[fate][0], 1) ** (1 / 3) for one, fate in zip(nodules, fates, strict=True)
    ]
    return visits[0], visits[1], pd.DataFrame(places, columns=list("xyz")).assign(diameter_mm=sizes, fate=fates)


def inverse(transform: sitk.Transform, point: np.ndarray) -> np.ndarray:
    guess = np.array(point, float)
    for _ in range(40):
        guess += 0.7 * (point - transform.TransformPoint(guess.tolist()))
    return guess


def _places(hu: np.ndarray, lungs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(N, 3) indices in the lungs, 22 mm or more apart. Some touch a vessel or the wall."""
    air = (ndimage.uniform_filter(hu[::2, ::2, ::2], 3) < -650) & ndimage.binary_erosion(
        lungs[::2, ::2, ::2], iterations=3
    )
    places = np.zeros((0, 3))
    for index in 2 * rng.choice(np.argwhere(air), 50 * NODULES):
        if (np.linalg.norm(places - index, axis=1) > 22).all():
            places = np.vstack([places, index + rng.random(3)])
    return places[:NODULES]


def _moved(
    real: sitk.Image, rng: np.random.Generator, *, breath: bool, test: bool
) -> tuple[sitk.Transform, sitk.Image]:
    """Turned by up to 4 degrees about each axis and put elsewhere on the table, perhaps at another depth of breath."""
    low, high = world_bounds(real)
    middle, offset = (low + high) / 2, rng.uniform(-150, 150, 3)
    rotation = Rotation.from_rotvec(rng.uniform(-4, 4, 3), degrees=True).as_matrix()
    transform = sitk.CompositeTransform(sitk.AffineTransform(rotation.ravel(), -offset, middle + offset))
    low, high = low + offset - 12, high + offset + 12
    if breath:
        transform.AddTransform(sitk.DisplacementFieldTransform(_breath(low - 30, high + 30, rng, test)))
    grid = grid_image(np.zeros((high - low).astype(int), np.uint8), low)
    return transform, sitk.Resample(real, grid, transform, sitk.sitkLinear, 0, sitk.sitkFloat32, True)


def _breath(low: np.ndarray, high: np.ndarray, rng: np.random.Generator, test: bool) -> sitk.Image:
    """Displacements that are nought at the apex and 15 to 25 mm at the diaphragm, in or out."""
    shape = ((high - low) / FIELD_MM).astype(int) + 1
    across, back, up = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij")
    depth, lower = rng.choice([-1, 1]) * rng.uniform(15, 25), ((0.75 - up) / 1.3).clip(0, 1)
    if test:  # deeper behind and on one side, with a random ripple
        field = np.stack([0.2 * across * lower, -0.35 * (1 - back) / 2, -(lower**1.6) * (0.8 + 0.2 * back)], -1)
        field[..., 2] *= 0.85 + 0.15 * np.tanh(6 * across * rng.choice([-1, 1]))
        ripple = ndimage.gaussian_filter(rng.normal(size=(*shape, 3)), (2.5, 2.5, 2.5, 0), mode="wrap")
        field = depth * field + 2 * ripple / ripple.std()
    else:
        waves = np.stack([np.sin(5 * one + rng.uniform(0, 6)) for one in (up, across, back)], -1)
        field = depth * np.stack([0.15 * across, 0.25 * back, -lower], -1) + 3 * waves
    image = sitk.GetImageFromArray(field.transpose(2, 1, 0, 3), isVector=True)
    image.SetSpacing([FIELD_MM] * 3)
    image.SetOrigin(low.tolist())
    return image


def _paste(hu: np.ndarray, index: np.ndarray, donor: Donor, scales: np.ndarray, rng: np.random.Generator) -> None:
    reach = int(donor.diameter_mm * 1.2) + 4
    start = np.maximum(index.astype(int) - reach, 0)
    box = hu[tuple(map(slice, start, start + 2 * reach + 1))]
    matrix = np.diag(1 / scales) @ Rotation.from_rotvec(rng.uniform(-5, 5, 3), degrees=True).as_matrix()
    grid, transform = (
        grid_image(np.zeros(box.shape, np.uint8), start - index),
        sitk.AffineTransform(matrix.ravel(), [0] * 3),
    )
    box += sitk.GetArrayFromImage(sitk.Resample(donor.filling, grid, transform)).T * (TISSUE_HU - box).clip(0)


def _scanned(hu: np.ndarray, origin: np.ndarray, rng: np.random.Generator) -> sitk.Image:
    """With its own slices, lung density and noise. One in four lacks 40 mm of an end, and half are flipped."""
    thickness = rng.choice([1, 1.25, 2, 2.5])
    top, bottom = rng.permutation([40 * (rng.random() < 0.25), 0])
    edges = np.arange(bottom + rng.random(), hu.shape[2] - top, thickness)
    ends = np.clip(edges[:, None] - np.arange(hu.shape[2]), 0, 1).astype(np.float32)
    slices = np.tensordot(np.diff(ends, axis=0) / np.float32(thickness), hu.T, 1)
    slices = TISSUE_HU + (slices - TISSUE_HU) * np.float32(rng.uniform(0.94, 1.02))
    slices += np.float32(rng.uniform(10, 50) / thickness**0.5) * rng.standard_normal(slices.shape, np.float32)
    affine = affine_of(grid_image(hu[:1, :1, :1], np.add(origin, [0, 0, edges[0] + thickness / 2 - 0.5])))
    affine[2, 2] = thickness
    image = image_from(slices.clip(AIR_HU).astype(np.int16), affine)
    return sitk.DICOMOrient(image, "RAI") if rng.integers(2) else image
