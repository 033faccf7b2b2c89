"""The model cards' figures, from what `detect` writes: evaluate_shipped.py MODEL SAMPLE PAIRED_CPM_PY WORK."""

import subprocess
import sys
from pathlib import Path

import fire
import numpy as np
import pandas as pd
import SimpleITK as sitk

from custom_nets import NoduleDetector
from custom_nets.ct.image_files import read_image
from custom_nets.ct.spheres import contains
from custom_nets.findings.csv_tables import MARK, SPHERE, by_scan, read_annotations, read_ids, read_places, read_table
from custom_nets.scoring.matching import Outcome, match
from custom_nets.workflows.bundles import find_detector, load_config


def scored(detector: NoduleDetector, folder: Path, out: Path) -> tuple[Outcome, pd.DataFrame]:
    """The outcome of a group of volumes, and its nodules with their best mark's probability and size."""
    if failures := detector.detect_all(folder / "images", out).failures:
        raise SystemExit("\n".join(failures.values()))
    marks, annotations = read_table(out / "candidates.csv", ["seriesuid", *MARK]), folder / "annotations.csv"
    excluded, ids = read_places(folder / "annotations_excluded.csv"), read_ids(folder / "seriesuids.csv")
    outcome, marks_of = match(marks, read_annotations(annotations), excluded, ids), by_scan(marks, MARK)
    sizes = []
    for seriesuid, sphere in zip(outcome.nodules.seriesuid, outcome.nodules[SPHERE].to_numpy(), strict=True):
        own = marks_of.get(seriesuid, np.empty((0, 5)))
        sizes.append(next(iter(own[contains(sphere[None], own)[:, 0], 3]), np.nan))
    return outcome, outcome.nodules.assign(found_mm=sizes).fillna({"probability": 0})


def thick_slice_sensitivity(detector: NoduleDetector, cubes: Path, thickness: int) -> float:
    """The share of the cubes' nodules that are reported once their 1 mm slices are averaged to `thickness`."""
    found = []
    for seriesuid, spheres in by_scan(read_annotations(cubes / "annotations.csv"), SPHERE).items():
        thick = sitk.BinShrink(read_image(cubes / "images" / f"{seriesuid}.nii.gz"), [1, 1, thickness])
        centres = np.reshape([(one.x, one.y, one.z) for one in detector.detect(thick)], (-1, 3))
        found.append(contains(spheres, centres).any(0))
    return float(np.hstack(found).mean())


def fast_path_error(model: str, scans: Path) -> np.ndarray:
    """The most that a reported nodule moves, in millimetres and in probability, from plain float32 to the fast path."""
    fast, plain = (
        load_config(find_detector(model), "inference.json", fast=flag).get_parsed_content("pipeline")
        for flag in (True, False)
    )
    errors = []
    for path in sorted((scans / "images").iterdir()):
        data = fast.read(path)
        candidates = fast.find(data)["candidates"]
        for nodule in plain.find(data)["nodules"]:
            errors.append(min((np.linalg.norm(gap[:3]), abs(gap[4])) for gap in candidates - nodule))
    return np.max(errors, 0)


def main(model: str, sample: str, paired_cpm: str, work: str) -> None:
    cube_dir, scan_dir, out = Path(sample, "val-cubes"), Path(sample, "val-scans"), Path(work)
    detector = NoduleDetector(model)
    scans, in_scans = scored(detector, scan_dir, out / "scans")
    everywhere = NoduleDetector(model, lungs="none")
    cubes, in_cubes = scored(everywhere, cube_dir, out / "cubes")
    tables = [cube_dir, out / "cubes/candidates.csv", scan_dir, out / "scans/candidates.csv"]
    subprocess.run([sys.executable, paired_cpm, *map(str, tables)], check=True)

    threshold = detector.pipeline.postprocessing[0].threshold  # type: ignore[attr-defined]
    print(f"At the threshold of {threshold}: sensitivity {(in_cubes.probability >= threshold).mean():.3f} in the cubes")
    for thickness in (3, 5):
        print(f"With slices of {thickness} mm: {thick_slice_sensitivity(everywhere, cube_dir, thickness):.3f}")
    print("The fast path differs by at most {:.2f} mm and {:.3f}".format(*fast_path_error(model, scan_dir)))
    for name, outcome in (("scans", scans), ("cubes", cubes)):
        false = outcome.false_marks.probability
        print(f"False positives in {len(outcome.seriesuids)} {name}: {(false >= threshold).sum()}; the highest:")
        print(outcome.false_marks.nlargest(8, "probability").round(3).to_string(index=False))
    print(f"Median diameter error: {(in_cubes.found_mm - in_cubes.diameter_mm).abs().median():.2f} mm")
    print("The weakest nodules:", in_cubes.nsmallest(10, "probability").round(3).to_string(index=False), sep="\n")
    both = in_scans.merge(in_cubes, on=SPHERE, suffixes=("_scan", "_cube"))
    print(both[["seriesuid_cube", "probability_scan", "probability_cube"]].round(3).to_string(index=False))


if __name__ == "__main__":
    fire.Fire(main)
