"""The model cards' figures, from what `detect` writes: evaluate_shipped.py MODEL SAMPLE PAIRED_CPM_PY WORK."""

import subprocess
import sys
from pathlib import Path

import fire
import numpy as np
import pandas as pd

from custom_nets import NoduleDetector
from custom_nets.ct.spheres import contains
from custom_nets.datasets.tables import MARK, SPHERE, by_scan, read_annotations, read_ids, read_places, read_table
from custom_nets.scoring.matching import Outcome, match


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


def main(model: str, sample: str, paired_cpm: str, work: str) -> None:
    cube_dir, scan_dir, out = Path(sample, "val-cubes"), Path(sample, "val-scans"), Path(work)
    detector = NoduleDetector(model)
    scans, in_scans = scored(detector, scan_dir, out / "scans")
    cubes, in_cubes = scored(NoduleDetector(model, lungs="none"), cube_dir, out / "cubes")
    tables = [cube_dir, out / "cubes/candidates.csv", scan_dir, out / "scans/candidates.csv"]
    subprocess.run([sys.executable, paired_cpm, *map(str, tables)], check=True)

    threshold = detector.pipeline.postprocessing[0].threshold  # type: ignore[attr-defined]
    print(f"At the threshold of {threshold}: sensitivity {(in_cubes.probability >= threshold).mean():.3f} in the cubes")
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
