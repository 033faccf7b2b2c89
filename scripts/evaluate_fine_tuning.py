"""What fine-tuning keeps and learns: python -m scripts.evaluate_fine_tuning keeps|learns SETS ... [--ENTRY VALUE]...

SETS is the work folder of `prepare_sample.py`. Both trials judge the last epoch, although a run would keep its starting
weights if they validated better. Their weights are thrown away.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fire
import numpy as np
import pandas as pd

from custom_nets import NoduleDetector
from custom_nets.ct.spheres import contains
from custom_nets.datasets.datalist import Item, read_items
from custom_nets.engines.run_folder import LAST_WEIGHTS
from custom_nets.files import read_json
from custom_nets.findings.csv_tables import SPHERE
from custom_nets.scoring.froc import Froc
from custom_nets.scoring.matching import Outcome
from custom_nets.workflows.bundles import INFERENCE, WEIGHTS, load_config
from custom_nets.workflows.shipped import shipped_bundle, shipped_root
from scripts.degrading import noisy, thick

BUNDLE = shipped_bundle("two_stage")
THRESHOLD = read_json(BUNDLE / INFERENCE)["displayable_configs"]["threshold"]
SHIFTS = {"noisy": noisy, "thick": thick}
SIZE_LIMITS = (0, 5, 20, np.inf)


def fine_tuned(work: Path, **entries: Any) -> dict[str, Path]:
    """The weights before and after the documented fine-tune."""
    config = load_config(
        BUNDLE, "train.json", [shipped_root() / "configs/fine_tune.json"], output_dir=str(work), **entries
    )
    for step in ("initialize", "training"):
        config.get_parsed_content(step)
    return {"before": BUNDLE / WEIGHTS, "after": work / LAST_WEIGHTS}


def outcome_of(weights: Path, items: list[Item]) -> Outcome:
    entries: dict[str, Any] = {"initial_weights": str(weights), "validate#dataset#data": items}
    validator = load_config(BUNDLE, "train.json", **entries).get_parsed_content("validate#evaluator")
    validator.run()
    return validator.metric.outcome


def found_by_size(outcome: Outcome) -> str:
    nodules = outcome.nodules
    groups = (nodules.probability >= THRESHOLD).groupby(pd.cut(nodules.diameter_mm, SIZE_LIMITS, right=False))
    return "; ".join(f"{found.sum()} of {len(found)} in {sizes} mm" for sizes, found in groups)


def keeps(sets: str, sample: str, lesions_csv: str, **entries: Any) -> None:
    """Tune on the three validation scans, then look for the validation cubes' nodules and the known large lesions."""
    lesions = pd.read_csv(lesions_csv)
    with TemporaryDirectory() as work:
        for name, weights in fine_tuned(Path(work), dataset_dir=f"{sets}/val-scans", **entries).items():
            print(name, "cubes:", found_by_size(outcome_of(weights, read_items(f"{sets}/val-cubes"))))
            detector, best = NoduleDetector(BUNDLE, weights=str(weights)), {}
            for seriesuid, sphere in zip(lesions.seriesuid, lesions[SPHERE].to_numpy(float), strict=True):
                result = detector.examine(Path(sample, "unlabelled-scans/images", f"{seriesuid}.nii.gz"))
                reported, marks = (
                    table.where(contains(sphere[None], table.centres)[:, 0])
                    for table in (result.findings, result.candidates)
                )
                best[seriesuid] = (bool(reported), round(marks.column("probability").max(initial=0), 2))
            print(name, "lesions, whether reported, and the detector's own score:", json.dumps(best))


def _shifted(items: list[Item], shift: str, folder: Path, rng: np.random.Generator) -> list[Item]:
    for item in items:
        np.save(folder / Path(item["image"]).name, SHIFTS[shift](np.load(item["image"]), rng))
    return [item | {"image": str(folder / Path(item["image"]).name)} for item in items]


def learns(sets: str, shift: str, **entries: Any) -> None:
    """Tune on noisy or thick copies of the training scans with pasted nodules, then score such validation data."""
    rng = np.random.default_rng(0)
    with TemporaryDirectory() as work:
        training, cubes, scans = (
            _shifted(read_items(f"{sets}/{name}"), shift, Path(work), rng)
            for name in ("pasted-scans", "val-cubes", "val-scans")
        )
        for name, weights in fine_tuned(Path(work, "run"), **{"train#dataset#data": training}, **entries).items():
            in_cubes, in_scans = outcome_of(weights, cubes), outcome_of(weights, scans)
            found = [
                (in_cubes.nodules.probability >= one).sum()
                for one in (THRESHOLD, *Froc(in_scans).thresholds(np.ones(1)))
            ]
            false = (in_scans.false_marks.probability >= THRESHOLD).sum()
            print(f"{name}: {found[0]} of {len(cubes)} found, with {false} false marks in {len(scans)} scans; ", end="")
            print(f"{found[1]} found at one false mark a scan")


if __name__ == "__main__":
    fire.Fire({"keeps": keeps, "learns": learns})
