"""The files of a training run, and what it takes of its bundle."""

import shutil
import time
from pathlib import Path
from typing import Any

from custom_nets.errors import InputError
from custom_nets.files import read_json

FORMAT_VERSION = 2
RUN_FILE, RESOLVED_CONFIG = "run.json", "configs/resolved.json"
CHECKPOINT, LAST_WEIGHTS, BEST_WEIGHTS = "checkpoint.pt", "model_last.pt", "model_best.pt"
PATH_ENTRIES = ("bundle_root", "output_dir", "dataset_dir", "val_dataset_dir", "candidates", "initial_weights")
LOCAL_ENTRIES = (
    *PATH_ENTRIES,
    *("device", "workers", "val_fold", "test_fold", "val_interval", "keep_fitting_weights"),
    *("_meta_", "initialize", "training", "run", "finalize"),
)
"""The entries of train.json that belong to one command on one machine, and not to the recipe."""


def dated_run_dir(bundle_root: str) -> str:
    """A new output_dir, for a run that names none."""
    return str(Path(bundle_root, "runs", time.strftime("%Y%m%d-%H%M%S")))


def read_run(folder: Path) -> dict[str, Any]:
    run = read_json(folder / RUN_FILE)
    if run["format_version"] > FORMAT_VERSION:
        raise InputError(f"{folder} has format version {run['format_version']}. Upgrade nodule-zoo to read it.")
    return run


def copy_bundle_files(source: Path, target: Path) -> None:
    """All that a bundle needs but its own weights and docs: configs, licence, code, and the bundles inside it."""
    inner = [path.parents[1].name for path in source.glob("*/models/model.pt")]
    unwanted = shutil.ignore_patterns("__pycache__", "resolved.json", "monailabel_*")
    for name in ("configs", "scripts", *inner):
        if (source / name).is_dir():
            shutil.copytree(
                source / name, target / name, ignore=unwanted, copy_function=shutil.copyfile, dirs_exist_ok=True
            )
    if (source / "LICENSE").is_file():
        shutil.copyfile(source / "LICENSE", target / "LICENSE")
