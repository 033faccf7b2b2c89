"""A trained model on its way from a run or a bundle into a new bundle."""

import json
import re
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from monai.bundle import ConfigParser
from torch import Tensor

from custom_nets.engines.configs import Config, as_json
from custom_nets.engines.run_folder import BEST_WEIGHTS, LOCAL_ENTRIES, RESOLVED_CONFIG, copy_bundle_files
from custom_nets.engines.run_record import TRAINED_ON, read_trained_on
from custom_nets.files import read_json, write_json
from custom_nets.networks.weights import fill_network, read_tensors, save_weights
from custom_nets.workflows.bundle_docs import metadata, model_card
from custom_nets.workflows.bundles import METADATA, WEIGHTS

CARD, CLASSIFIER = Path("docs", "README.md"), "classifier"
BOUND_TO_WEIGHTS = ("network_def", "intensity")


@dataclass
class Model:
    """All that a bundle holds.

    Attributes:
        home: the bundle or run that its other files come from.
        train: None for a bundle that does not train.
        runs: the records of the runs behind it, where they are known.
        card: the model card that it has already.
        changes: a sentence for each way in which it differs from `home`, for its changelog.
        calibration: how its threshold was fitted, if it was.
    """

    home: Path
    inference: Config
    train: Config | None
    metadata: dict[str, Any]
    weights: dict[str, Tensor]
    trained_on: set[str]
    runs: list[dict[str, Any]] = field(default_factory=list)
    card: str | None = None
    classifier: "Model | None" = None
    changes: list[str] = field(default_factory=list)
    calibration: str = ""

    @classmethod
    def of_bundle(cls, folder: Path) -> "Model":
        card = (folder / CARD).read_text(encoding="utf-8") if (folder / CARD).is_file() else None
        return cls(folder, *_configs(folder), read_tensors(folder / WEIGHTS), read_trained_on(folder), card=card)

    @classmethod
    def of_run(cls, folder: Path, run: dict[str, Any]) -> "Model":
        """The run's best weights, in its bundle as that was when it trained."""
        (inference, own, meta), used = _configs(folder), read_json(folder / RESOLVED_CONFIG)
        assert own is not None
        for key in inference.keys() & used.keys() - {
            *LOCAL_ENTRIES,
            "imports",
            "network",
            "detector",
            "displayable_configs",
        }:
            if key in BOUND_TO_WEIGHTS or used[key] != own.get(key):  # else an edit of inference.json stands
                inference[key] = used[key]
        local = {key: own[key] for key in LOCAL_ENTRIES if key in own}
        train = _without_paths(
            {key: value for key, value in used.items() if key in own or key not in LOCAL_ENTRIES} | local, own
        )
        # Data, and MONAI Label's loader of its starting weights, belong to this run alone.
        for part, key in product(("train", "validate"), ("dataset", "handlers")):
            train[part][key] = own[part][key]
        while unread := train.keys() - own.keys() - set(re.findall(r"@(\w+)", json.dumps(train))):
            del train[unread.pop()]  # such as a list of the user's own scans
        return cls(
            folder,
            inference,
            train,
            meta,
            read_tensors(folder / BEST_WEIGHTS),
            set(run["trained_on"]),
            [run | {"bundle": meta["name"]}],
            changes=["Trained anew." if not run["fine_tuned"] else "Fine-tuned."],
        )

    def join(self, classifier: "Model") -> None:
        """Make the classifier this detector's first stage after the search, in place of any that it has."""
        stage = {
            "_target_": "custom_nets.workflows.bundles.stage_of",
            "bundle": f"$@bundle_root + '/{CLASSIFIER}'",
            "device": "@device",
        }
        others = [
            one
            for one in self.inference["postprocessing"]
            if not (isinstance(one, dict) and one.get("bundle") == stage["bundle"])
        ]
        self.inference["postprocessing"] = [stage | {"fast": "@fast"}, *others]
        if self.train:
            self.train["validate"]["marks"]["classifier"] = stage
        self.classifier, self.card = classifier, None
        self.trained_on |= classifier.trained_on
        self.runs += classifier.runs
        self.metadata["task"] = "Detects lung nodules in chest CT, in two stages"
        self.metadata["description"] = f"{self.metadata['task']}."
        self.changes.append("Joined to a false-positive classifier.")

    def write(self, folder: Path, name: str) -> None:
        copy_bundle_files(self.home, folder)
        if self.classifier is not None:
            self.classifier.write_stage(folder / CLASSIFIER)
        inference = self.write_stage(folder)
        if self.train is not None:
            write_json(folder / "configs/train.json", self.train)
        meta = metadata(self.metadata, name, inference, self.changes)
        write_json(folder / METADATA, meta)
        (folder / "docs").mkdir(exist_ok=True)
        (folder / TRAINED_ON).write_text("".join(f"{line}\n" for line in sorted(self.trained_on)), encoding="utf-8")
        card = self.card or model_card(meta, inference, self.runs, len(self.trained_on), self.calibration)
        (folder / CARD).write_text(card, encoding="utf-8")

    def write_stage(self, folder: Path) -> ConfigParser:
        """Only what inference needs. Returns that config."""
        inference = ConfigParser(as_json(self.inference))
        save_weights(
            fill_network(inference.get_parsed_content("network_def"), self.weights, self.home), folder / WEIGHTS
        )
        write_json(folder / "configs/inference.json", self.inference)
        return inference


def _configs(folder: Path) -> tuple[Config, Config | None, dict[str, Any]]:
    """A bundle's inference config, training config and metadata."""
    train = folder / "configs/train.json"
    inference = as_json(read_json(folder / "configs/inference.json"))
    return inference, as_json(read_json(train)) if train.is_file() else None, read_json(folder / METADATA)


def _without_paths(used: Any, own: Any) -> Any:
    """A config in which each absolute path, which could name a person, gives way to the bundle's `own` entry."""
    if isinstance(used, dict):
        return {
            key: _without_paths(value, own.get(key) if isinstance(own, dict) else None) for key, value in used.items()
        }
    if isinstance(used, list):
        return [_without_paths(value, None) for value in used]
    return own if isinstance(used, str) and Path(used).is_absolute() else used
