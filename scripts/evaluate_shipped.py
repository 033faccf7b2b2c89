"""The figures of docs/models.md: python -m scripts.evaluate_shipped MODEL SAMPLE LIDC_DIR WORK.

SAMPLE is the unpacked sample, and LIDC_DIR the folder with its volumes.csv and paired_cpm.py.
"""

import math
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import fire
import numpy as np
import pandas as pd
import SimpleITK as sitk

from custom_nets import NoduleDetector
from custom_nets.ct.frames import affine_of, image_from
from custom_nets.ct.image_files import read_image
from custom_nets.findings.csv_tables import marks_table, read_annotations, read_places, write_table
from custom_nets.findings.table import Findings
from custom_nets.scoring.matching import Outcome, match
from scripts.degrading import noisy

Change = Callable[[sitk.Image], sitk.Image]


def with_noise(image: sitk.Image) -> sitk.Image:
    voxels = sitk.GetArrayFromImage(image)
    return image_from(noisy(voxels.T, np.random.default_rng(voxels.shape)).T, affine_of(image))


CHANGES: dict[str, Change] = {
    "3 mm slices": lambda image: sitk.BinShrink(image, [1, 1, 3]),
    "5 mm slices": lambda image: sitk.BinShrink(image, [1, 1, 5]),
    "noise": with_noise,
}


def marks_in(detector: NoduleDetector, folder: Path, change: Change = sitk.Image) -> dict[str, Findings]:
    paths = sorted((folder / "images").iterdir())
    return {path.name.removesuffix(".nii.gz"): detector.examine(change(read_image(path))).candidates for path in paths}


def scored(marks: dict[str, Findings], folder: Path) -> Outcome:
    reference = read_annotations(folder / "annotations.csv"), read_places(folder / "annotations_excluded.csv")
    return match(marks_table(marks), *reference, list(marks))


def fast_path_error(fast: dict[str, Findings], plain: dict[str, Findings], threshold: float) -> np.ndarray:
    """The most that a mark over the threshold moves, in millimetres and in probability."""
    errors = [
        min((math.dist(one.centre, mark.centre), abs(one.probability - mark.probability)) for one in fast[name])
        for name, marks in plain.items()
        for mark in marks.where(marks.column("probability") >= threshold)
    ]
    return np.max(errors, 0)


def main(model: str, sample: str, lidc_dir: str, work: str) -> None:
    cube_dir, scan_dir, out = Path(sample, "val-cubes"), Path(sample, "val-scans"), Path(work)
    threshold = NoduleDetector(model).model.settings["threshold"]
    # With a threshold of 1 nothing is outlined, which saves time and changes no candidate.
    in_lungs, everywhere = NoduleDetector(model, threshold=1), NoduleDetector(model, threshold=1, lungs="none")
    in_cubes, in_scans = marks_in(everywhere, cube_dir), marks_in(in_lungs, scan_dir)
    for name, marks in (("cubes", in_cubes), ("scans", in_scans)):
        write_table(marks_table(marks), out / f"{name}.csv")
    tables = [cube_dir, out / "cubes.csv", scan_dir, out / "scans.csv"]
    subprocess.run([sys.executable, Path(lidc_dir, "paired_cpm.py"), *tables], check=True)

    cubes, scans = scored(in_cubes, cube_dir), scored(in_scans, scan_dir)
    found = cubes.nodules.probability >= threshold
    print(f"At the threshold of {threshold}: {found.sum()} of {len(found)} nodules in the cubes")
    texture = cubes.nodules.seriesuid.map(pd.read_csv(Path(lidc_dir, "volumes.csv"), index_col="name").texture)
    for density, own in found.groupby(
        pd.cut(texture, [0, 7 / 3, 11 / 3, 5], labels=["non-solid", "part-solid", "solid"])
    ):
        print(f"  {density}: {own.sum()} of {len(own)}")
    for name, change in CHANGES.items():
        changed = scored(marks_in(everywhere, cube_dir, change), cube_dir)
        false = scored(marks_in(in_lungs, scan_dir, change), scan_dir).false_marks.probability
        print(f"  with {name}: {(changed.nodules.probability >= threshold).sum()},", end=" ")
        print(f"and {(false >= threshold).sum()} false marks in the scans")
    for name, outcome in (("scans", scans), ("cubes", cubes)):
        false = outcome.false_marks.probability
        print(f"False marks in {len(outcome.seriesuids)} {name}: {(false >= threshold).sum()}; the highest:", end=" ")
        print(*false.nlargest(8).round(3))
    for name, listed in marks_in(in_lungs, Path(sample, "unlabelled-scans")).items():
        print(f"Marks in {name}: {(listed.column('probability') >= threshold).sum()}")
    plain = marks_in(NoduleDetector(model, threshold=1, fast=False), scan_dir)
    print("The fast path differs by at most {:.2f} mm and {:.3f}".format(*fast_path_error(in_scans, plain, threshold)))


if __name__ == "__main__":
    fire.Fire(main)
