"""Lay out the lung-field network's training data: python -m scripts.prepare_chests SAMPLE TABLES_DIR OUT.

TABLES_DIR holds lesions.csv and volumes.csv.
The masks are model-labelled: derived here by thresholding, and for LIDC-IDRI widened by LUNA16's.
"""

from pathlib import Path

import fire
import numpy as np
import pandas as pd
import SimpleITK as sitk
from scipy import ndimage

from custom_nets.ct.frames import grid_image, world_bounds
from custom_nets.ct.image_files import read_image, write_image
from custom_nets.ct.regions import MASK_SPACING_MM
from custom_nets.ct.resampling import resample
from custom_nets.ct.threshold_mask import air_filled_lungs
from custom_nets.datasets.phantom import chest_phantom
from scripts import other_anatomy

HELD_OUT = ("113_HM10395", "QIN-LUNG-01-0013", "NLST-101287")
RIGHT, LEFT, NOT_LUNG, UNSURE = 1, 2, 3, 4
LUNA16_RIGHT, LUNA16_LEFT = 4, 3
PHANTOM_SCALES = (0.42, 0.46, 0.5, 0.55, 0.6, 0.65, 0.72, 0.8, 0.9, 1.0)


def thresholded_lungs(hu: np.ndarray) -> np.ndarray:
    """Each lung with its vessels and without the airway, by a watershed from their cores."""
    air = air_filled_lungs(hu)
    for steps in range(1, 8):
        cores, _ = ndimage.label(ndimage.binary_erosion(air & (hu < -600), iterations=steps))
        sizes = np.bincount(cores.ravel())[1:]
        largest = np.argsort(-sizes)[:2] + 1
        if len(largest) == 2 and sizes[largest[1] - 1] > 0.3 * sizes.max():
            break
    across = np.array(ndimage.center_of_mass(air, cores, largest))[:, 0]
    markers = np.select([cores == core for core in largest[across.argsort()]], [RIGHT, LEFT]).astype(np.uint8)
    # Gas in the bowel can touch the lung at this resolution. Its core lies apart, and lower.
    low = np.percentile(np.nonzero(markers)[2], 3)
    for core in np.flatnonzero(sizes > 10) + 1:
        if core not in largest and np.nonzero(cores == core)[2].mean() < low:
            markers[cores == core] = NOT_LUNG
    for z in range(hu.shape[2]):
        spots, count = ndimage.label(air[..., z] & (hu[..., z] < -750))
        for spot in (spots == label for label in range(1, count + 1)):
            if 6 < spot.sum() < 110 and abs(np.nonzero(spot)[0].mean() - across.mean()) < 8 and z > hu.shape[2] / 2:
                markers[..., z][spot] = NOT_LUNG
    flooded = sitk.MorphologicalWatershedFromMarkers(sitk.GetImageFromArray(hu), sitk.GetImageFromArray(markers), False)
    parts, lungs = sitk.GetArrayFromImage(flooded) * air, np.zeros(hu.shape, np.uint8)
    for side in (RIGHT, LEFT):
        closed = ndimage.binary_closing(np.pad(parts == side, 2, "edge"), iterations=2)[2:-2, 2:-2, 2:-2]
        lungs[ndimage.binary_fill_holes(closed) & (parts != NOT_LUNG)] = side
    return lungs


def widened(lungs: np.ndarray, luna16: np.ndarray) -> np.ndarray:
    """With what LUNA16's mask adds nearby. On their own, one of its masks takes in the bowel and one lacks a lung."""
    for side, label in ((RIGHT, LUNA16_RIGHT), (LEFT, LUNA16_LEFT)):
        lungs = np.where((luna16 == label) & ndimage.binary_dilation(lungs == side, iterations=2), side, lungs)
    return lungs


def with_doubts(lungs: np.ndarray, hu: np.ndarray, origin: np.ndarray, lesions: pd.DataFrame) -> np.ndarray:
    """Known tumours and other dense lumps are taught neither as healthy nor, without an outline, as lesions."""
    lumps = ndimage.binary_opening((hu > -300) & (lungs > 0), iterations=2)
    unsure = ndimage.binary_dilation(lumps, iterations=2)
    world = np.moveaxis(np.indices(hu.shape), 0, -1) * MASK_SPACING_MM + origin
    for one in lesions[lesions.diameter_mm > 12].itertuples():
        unsure |= np.linalg.norm(world - [one.coordX, one.coordY, one.coordZ], axis=-1) < 0.7 * one.diameter_mm + 3
    return np.where(unsure, UNSURE, lungs)


def belly(hu: np.ndarray, lungs: np.ndarray) -> np.ndarray:
    """The inside of the trunk beneath the diaphragm, in front of the spine."""
    under_lung = np.flip(np.logical_or.accumulate(np.flip(lungs > 0, 2), 2), 2) & ~np.logical_or.accumulate(
        lungs > 0, 2
    )
    _, back, top = np.percentile(np.argwhere(lungs), [60, 35], axis=0)[[0, 0, 1], [0, 1, 2]].astype(int)
    room = under_lung & ~ndimage.binary_dilation(lungs > 0, iterations=2) & (hu < 200)
    room &= ndimage.binary_erosion(hu > -500, iterations=2, border_value=1)
    room[:, back:], room[:, :, top:] = False, False
    return ndimage.binary_opening(room, iterations=2)


def main(sample: str, tables_dir: str, out: str) -> None:
    source, rng = Path(sample), np.random.default_rng(0)
    lesions = pd.concat(
        [pd.read_csv(Path(tables_dir, "lesions.csv")), pd.read_csv(source / "train-scans/annotations.csv")]
    )

    def write(group: str, name: str, hu: np.ndarray, mask: np.ndarray, origin: np.ndarray) -> None:
        for folder, voxels in (("images", hu.astype(np.int16)), ("masks", mask.astype(np.uint8))):
            write_image(grid_image(voxels, origin, MASK_SPACING_MM), Path(out, group, folder, f"{name}.mha"))

    for path in sorted([*source.glob("train-chests/images/*"), *source.glob("unlabelled-chests/images/*")]):
        name, image = path.name.removesuffix(".nii.gz"), read_image(path)
        if name in HELD_OUT:
            continue
        hu, origin = sitk.GetArrayFromImage(image).T.copy(), np.array(image.GetOrigin())
        luna16 = path.parents[1] / "masks" / path.name
        lungs = thresholded_lungs(hu)
        if luna16.exists():
            lungs = widened(lungs, sitk.GetArrayFromImage(read_image(luna16)).T)
        mask, room = with_doubts(lungs, hu, origin, lesions[lesions.seriesuid == name]), belly(hu, lungs)
        write("real", name, hu, mask, origin)
        gassy = ndimage.gaussian_filter(other_anatomy.with_gas(hu, room, rng), 0.4)
        write("generated", f"{name}-gas", gassy, mask, origin)

    names = {path.stem for path in Path(out).glob("real/images/*")}
    volumes = pd.read_csv(Path(tables_dir, "volumes.csv"))
    ids = sorted({*names, *volumes.series[volumes.name.isin(names)]})
    Path(out, "trained_on.txt").write_text("".join(f"{line}\n" for line in ids))

    # The tests' phantoms have the seeds 0 to 5.
    for seed, scale in enumerate(PHANTOM_SCALES, start=100):
        image = chest_phantom([], scale=scale, spacing=(1.5, 1.5, 1.5), seed=seed)
        hu, origin = resample(image, world_bounds(image), MASK_SPACING_MM)
        lungs = thresholded_lungs(np.ascontiguousarray(hu))
        write("generated", f"phantom-{scale}", hu, lungs, origin)
        if seed % 3 == 0:  # a trunk of even tissue, which must not pass for an airless lung
            longer = [(0, 0), (0, 0), (70, 25)]
            write("generated", f"long-phantom-{scale}", np.pad(hu, longer, "edge"), np.pad(lungs, longer), origin)
    for kind, count in ((other_anatomy.abdomen, 5), (other_anatomy.head, 5), (other_anatomy.objects, 2)):
        for number in range(count):
            hu = other_anatomy.scanned(kind(rng), rng)
            write("generated", f"{kind.__name__}-{number}", hu, np.zeros(hu.shape), np.zeros(3))


if __name__ == "__main__":
    fire.Fire(main)
