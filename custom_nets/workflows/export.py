"""Making a complete bundle of a training run or a bundle, or a two-stage bundle of two."""

import logging
import math
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from custom_nets.datasets.datalist import Folders
from custom_nets.engines.run_folder import RESOLVED_CONFIG, RUN_FILE, read_run
from custom_nets.engines.run_record import seen_in_training, warn_if_seen
from custom_nets.errors import InputError, plain_errors
from custom_nets.files import atomic, read_json
from custom_nets.scoring.froc import Froc
from custom_nets.workflows.bundles import INFERENCE, WEIGHTS, bundle_format, load_config
from custom_nets.workflows.models import CLASSIFIER, Model
from custom_nets.workflows.old_models import upgraded_bundle, upgraded_run

logger = logging.getLogger(__name__)

PAIR_THRESHOLD = 0.51
"""Blended scores lie on another scale than a detector's own. With this, `msa` and `fpr` make one false mark a scan."""


def export(
    run_dir: str | Path,
    out: str | Path,
    classifier_run_dir: str | Path | None = None,
    threshold: float | None = None,
    false_positives: float | None = None,
    dataset_dir: Folders | None = None,
) -> None:
    """Write a bundle to `out`: a new folder, or a .zip. Either source is a training's output_dir or a bundle.

    Args:
        false_positives: set the threshold that gives this many a scan, on the prepared sets `dataset_dir` or else on
            the run's validation scans.
    """
    out = Path(out)
    if out.is_file() or (out.is_dir() and any(out.iterdir())):
        raise InputError(f"{out} already exists. Choose another name, or delete it.")
    if (threshold is not None and false_positives is not None) or (dataset_dir and false_positives is None):
        raise InputError("Give `--threshold`, or else `--false-positives` and, if you like, `--dataset`.")
    name = out.stem if out.suffix == ".zip" else out.resolve().name
    with plain_errors(), atomic(out.resolve()) as partial, TemporaryDirectory() as staging:
        model = read_model(Path(run_dir))
        if classifier_run_dir is not None:
            _join(model, read_model(Path(classifier_run_dir)))
        if "detector" not in model.inference and (threshold, false_positives) != (None, None):
            raise InputError("Only a detector has a threshold. Set it when joining a classifier to one.")
        if "detector" in model.inference and "detection" not in name:
            logger.info("To serve %s in MONAI Label, give its folder a name that contains 'detection'.", name)
        if false_positives is not None:
            threshold = _fitted_threshold(model, false_positives, _validation_of(Path(run_dir), dataset_dir))
        if threshold is not None and threshold != model.inference["displayable_configs"]["threshold"]:
            model.inference["displayable_configs"]["threshold"] = threshold
            model.changes.append(f"The threshold is {threshold}.")
        if out.suffix == ".zip":
            model.write(Path(staging, name), name)
            shutil.make_archive(str(partial.with_suffix("")), "zip", staging)
        else:
            model.write(partial, name)


def read_model(folder: Path) -> Model:
    """From a run or a bundle of any format version."""
    if (folder / RUN_FILE).is_file():
        run = read_run(folder)
        model = upgraded_run(folder, run) if run["format_version"] == 1 else Model.of_run(folder, run)
        if not run.get("finished") and run["epoch"] < (epochs := model.runs[0]["epochs"]):
            logger.warning("%s has finished only %d of its %d epochs.", folder, run["epoch"], epochs)
        if not run["best"]["epoch"]:
            logger.warning("No epoch of %s beat its starting weights, so those are exported.", folder)
        return model
    if not (folder / INFERENCE).is_file():
        raise InputError(f"{folder} is neither a training's output_dir (with {RUN_FILE}) nor a bundle.")
    return upgraded_bundle(Model.of_bundle(folder)) if bundle_format(folder) == 1 else Model.of_bundle(folder)


def _join(detector: Model, classifier: Model) -> None:
    if "detector" not in detector.inference or "second_stage" not in classifier.inference:
        raise InputError("A two-stage bundle is made of one detector and then one classifier, in that order.")
    detector.join(classifier)
    if not (detector.home / CLASSIFIER).is_dir():  # else its threshold is one for blended scores already
        detector.inference["displayable_configs"]["threshold"] = PAIR_THRESHOLD


def _validation_of(run_dir: Path, dataset_dir: Folders | None) -> dict[str, Any]:
    """The entries of train.json that choose the scans to fit a threshold on."""
    if dataset_dir:
        return {"val_dataset_dir": dataset_dir}
    if not (run_dir / RESOLVED_CONFIG).is_file():
        raise InputError(
            f"{run_dir} names no validation scans. Pass `--dataset` with a prepared set that it has not seen."
        )
    used = read_json(run_dir / RESOLVED_CONFIG)
    split = {key: used[key] for key in ("dataset_dir", "val_dataset_dir", "val_fold", "test_fold")}
    return split | {"validate#dataset": used["validate"]["dataset"]}


def _fitted_threshold(model: Model, rate: float, scans: dict[str, Any]) -> float:
    with TemporaryDirectory() as folder:
        model.write(Path(folder), "trial")
        config = load_config(Path(folder), "train.json", initial_weights=str(Path(folder, WEIGHTS)), **scans)
        validator = config.get_parsed_content("validate#evaluator")
        if not validator.dataset:
            raise InputError(
                "The run had no validation scans. Pass `--dataset` with a prepared set that it has not seen."
            )
        warn_if_seen(seen_in_training((scan.seriesuid for scan in validator.dataset), model.trained_on))
        validator.run()
    outcome = validator.metric.outcome
    (threshold,) = Froc(outcome).thresholds(np.array([rate]))
    if not threshold <= 1:
        raise InputError(f"No threshold gives {rate:g} false positives a scan on these scans. Use more scans.")
    if len(outcome.false_marks) > rate * len(outcome.seriesuids):
        threshold = math.ceil(threshold * 1e5) / 1e5
    else:  # every mark may stay, so nothing speaks for a higher threshold than the model has
        threshold = min(math.floor(threshold * 1e5) / 1e5, model.inference["displayable_configs"]["threshold"])
    false, found = ((table.probability >= threshold).sum() for table in (outcome.false_marks, outcome.nodules))
    model.calibration = (
        f"Its threshold of {threshold} gave {false} false positives in {len(outcome.seriesuids)} scans, and found "
        f"{found} of their {len(outcome.nodules)} nodules."
    )
    model.card = model.card and f"{model.card}\n## Threshold\n\n{model.calibration}\n"
    logger.info(model.calibration)
    return threshold
