"""The migration of bundles and runs of format version 1, into today's shipped bundle of their kind."""

from pathlib import Path
from typing import Any

from custom_nets.engines.configs import Config
from custom_nets.engines.run_folder import BEST_WEIGHTS
from custom_nets.engines.upgrade import upgraded_entries
from custom_nets.networks.weights import read_tensors
from custom_nets.workflows.models import Model
from custom_nets.workflows.shipped import shipped_bundle

# These entries wired the parts together, and today's bundle has its own. Every other entry is the user's.
_WIRING = {
    *("imports", "output_dir", "device", "lungs", "in_monai_label", "initial_weights", "network", "split", "detector"),
    *("dataset", "preprocessing", "inferer", "postprocessing", "pipeline", "evaluator", "train", "validate"),
    *("initialize", "training", "inference", "run"),
}
_OWN_STAGES = "custom_nets.detection.transforms."


def upgraded_run(folder: Path, run: dict[str, Any]) -> Model:
    model = _shipped_with(run["bundle"], run["settings"], run["settings"])
    model.weights, model.trained_on = read_tensors(folder / BEST_WEIGHTS), set(run["trained_on"])
    model.runs, model.card = [run | {"metric": "val_cpm", "epochs": run["settings"]["epochs"]}], None
    model.changes = ["Fine-tuned." if run["fine_tuned"] else "Trained anew."]
    return model


def upgraded_bundle(old: Model) -> Model:
    inference, weights, classifier = dict(old.inference), old.weights, None
    if "proposer" in (networks := inference["network_def"]):  # both stages were one network with one file
        second_stage = inference["detector"]["second_stage"]
        entries = {"network_def": networks["classifier"], "intensity": second_stage["intensity"]}
        entries["second_stage"] = second_stage | {"intensity": "@intensity"}
        classifier = _shipped_with("fpr", entries, entries)
        classifier.weights, classifier.trained_on = _part(weights, "classifier."), set()
        inference["network_def"], weights = networks["proposer"], _part(weights, "proposer.")
    model = _shipped_with("msa" if "detector" in inference else "fpr", inference, old.train or inference)
    for stages in {"preprocessing", "postprocessing"} & inference.keys():
        model.inference[stages] += [one for one in inference[stages] if _OWN_STAGES not in str(one)]
    model.metadata, model.weights, model.trained_on = old.metadata, weights, old.trained_on
    if classifier is not None:
        model.join(classifier)
    model.card, model.changes = old.card, ["Upgraded to format version 2, with the same weights."]
    return model


def _shipped_with(name: str, inference: Config, train: Config) -> Model:
    model = Model.of_bundle(shipped_bundle(name))
    assert model.train is not None
    for config, other, old in ((model.inference, model.train, inference), (model.train, model.inference, train)):
        foreign = other.keys() - config.keys() | (
            {"displayable_configs"} if config is model.train and old is inference else set()
        )
        config.update({key: value for key, value in upgraded_entries(old).items() if key not in _WIRING | foreign})
    return model


def _part(weights: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}
