"""Finding a bundle, and building what its configs describe."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser

from custom_nets.errors import InputError
from custom_nets.workflows.shipped import DETECTORS, shipped_bundle


def find_detector(model: str | Path) -> Path:
    """The folder of a shipped detector, by its short name, or of any detection bundle."""
    folder = shipped_bundle(str(model)) if model in DETECTORS else Path(model).resolve()
    if not (folder / "configs" / "inference.json").is_file():
        raise InputError(
            f"{model} is not a model. Give {', '.join(DETECTORS)}, or a bundle's folder: "
            "`nodules export` makes one of a training run, and a zip must be unpacked."
        )
    return folder


def load_config(bundle: Path, config: str, overlays: Sequence[str | Path] = (), **overrides: Any) -> ConfigParser:
    """One of a bundle's configs, with overlays and overrides on top, as `monai.bundle run` would read it."""
    parser = ConfigParser()
    parser.read_config([bundle / "configs" / config, *overlays])
    parser.update({"bundle_root": str(bundle.resolve()), **overrides})
    return parser


def load_detector_config(bundle: Path, **overrides: Any) -> ConfigParser:
    parser = load_config(bundle, "inference.json", **overrides)
    if "pipeline" not in parser:
        raise InputError(f"{bundle} is not a detector. `nodules export DETECTOR CLASSIFIER` joins a classifier to one.")
    return parser
