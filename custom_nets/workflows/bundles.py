"""Finding a bundle, and building what its configs describe."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser
from torch import nn

from custom_nets.detection.stages import Stage
from custom_nets.engines.configs import running_config
from custom_nets.engines.run_record import read_trained_on
from custom_nets.errors import InputError
from custom_nets.files import read_json
from custom_nets.workflows.bundle_docs import FORMAT_KEY, FORMAT_VERSION
from custom_nets.workflows.shipped import BUNDLE_NAMES, DETECTORS, shipped_bundle

INFERENCE, METADATA, WEIGHTS = "configs/inference.json", "configs/metadata.json", "models/model.pt"
# The entries of inference.json that choose what to run and where, or that are `settings`, and so are not the model.
_NOT_THE_MODEL = {
    "_meta_",
    "bundle_root",
    "dataset_dir",
    "output_dir",
    "device",
    "weights",
    "fast",
    "displayable_configs",
}


def find_detector(model: str | Path) -> Path:
    """The folder of a shipped detector, by its short name, or of any detection bundle."""
    folder = shipped_bundle(str(model)) if model in DETECTORS else Path(model).resolve()
    if not (folder / INFERENCE).is_file():
        raise InputError(
            f"{model} is not a model. Give {', '.join(DETECTORS)}, or a bundle's folder: "
            "`nodules export` makes one of a training run, and a zip must be unpacked."
        )
    return folder


def bundle_format(folder: Path) -> int:
    found = read_json(folder / METADATA).get(FORMAT_KEY, FORMAT_VERSION)
    if found > FORMAT_VERSION:
        raise InputError(f"{folder} has format version {found}. Upgrade nodule-zoo to read it.")
    return found


def load_config(bundle: Path, config: str, overlays: Sequence[str | Path] = (), **overrides: Any) -> ConfigParser:
    """One of a bundle's configs, with overlays and overrides on top, as `monai.bundle run` would read it."""
    parser = ConfigParser()
    parser.read_config([bundle / "configs" / config, *overlays])
    parser.update({"bundle_root": str(bundle.resolve()), **overrides})
    return parser


def load_detector_config(bundle: Path, **overrides: Any) -> ConfigParser:
    parser = load_config(bundle, "inference.json", **overrides)
    if "detector" not in parser:
        raise InputError(f"{bundle} is not a detector. `nodules export DETECTOR CLASSIFIER` joins a classifier to one.")
    return parser


def stage_of(bundle: str, **overrides: Any) -> Stage:
    """The `stage` of another bundle: a shipped one by name, or any by its folder. `overrides` replace its entries."""
    return load_config(stage_folder(bundle), "inference.json", **overrides).get_parsed_content("stage")


def stage_folder(bundle: str) -> Path:
    folder = shipped_bundle(bundle) if bundle in BUNDLE_NAMES.values() else Path(bundle)
    if not (folder / INFERENCE).is_file():
        raise InputError(f"A stage names {bundle}, which is neither a shipped bundle nor a bundle's folder.")
    return folder


@dataclass(frozen=True)
class ModelIdentity:
    """Which model made a result.

    Attributes:
        settings: everything that decides the results: the user's choices, and under `model` a digest of the rest.
        trained_on: the lines of the bundle's list of training series.
    """

    name: str
    version: str
    settings: dict[str, Any]
    trained_on: set[str]


def identify_model(bundle_root: str, network: nn.Module, settings: dict[str, Any]) -> ModelIdentity:
    """For the config that is being run."""
    bundle, parser = Path(bundle_root).resolve(), running_config()
    entries = {key: value for key, value in parser.get().items() if key not in {*_NOT_THE_MODEL, *settings}}
    digest = hashlib.sha256(json.dumps(entries, sort_keys=True, default=str).encode())
    for tensor in network.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    for key, item in parser.ref_resolver.items.items():
        if key.endswith("_target_") and item.get_config() == f"{__name__}.stage_of":
            folder = stage_folder(parser.get_parsed_content(key.replace("_target_", "bundle")))
            digest.update((folder / INFERENCE).read_bytes() + (folder / WEIGHTS).read_bytes())
    version = read_json(bundle / METADATA)["version"]
    return ModelIdentity(bundle.name, version, {"model": digest.hexdigest(), **settings}, read_trained_on(bundle))
