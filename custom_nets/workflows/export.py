"""Making a complete bundle of a training run, or a two-stage bundle of two."""

import logging
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from monai.bundle import ConfigParser
from torch import nn

from custom_nets.engines.checkpoints import BEST_WEIGHTS
from custom_nets.engines.run_record import FORMAT_VERSION, RUN_FILE, TRAINED_ON, describe, read_trained_on
from custom_nets.errors import InputError
from custom_nets.files import atomic, read_json, write_json
from custom_nets.networks.classifier import CandidateClassifier
from custom_nets.networks.detector import DetectionNetwork
from custom_nets.networks.weights import load_weights, save_weights
from custom_nets.workflows.bundle_docs import metadata, model_card
from custom_nets.workflows.shipped import shipped_bundle

logger = logging.getLogger(__name__)

CARD = Path("docs", "README.md")
CONFIGS = ("train.json", "evaluate.json", "inference.json", "multi_gpu_train.json")


@dataclass(frozen=True)
class Model:
    """A trained model in memory.

    Attributes:
        home: the bundle that its licence and logging come from.
        configs: by file name.
        runs: the records of the runs behind it, where they are known.
        card: the model card that it has already.
    """

    home: Path
    configs: dict[str, dict[str, Any]]
    network: nn.Module
    trained_on: set[str]
    runs: list[dict[str, Any]]
    card: str | None = None


def export(
    run_dir: str | Path, out: str | Path, classifier_run_dir: str | Path | None = None, threshold: float | None = None
) -> None:
    """Write a bundle to `out`: a new folder, or a .zip. Either source is a training's output_dir or a bundle."""
    out = Path(out)
    if out.is_file() or (out.is_dir() and any(out.iterdir())):
        raise InputError(f"{out} already exists. Choose another name, or delete it.")
    model = _read_model(Path(run_dir))
    if classifier_run_dir is not None:
        model = _joined(model, _read_model(Path(classifier_run_dir)))
    name = out.stem if out.suffix == ".zip" else out.resolve().name
    if isinstance(model.network, CandidateClassifier):
        if threshold is not None:
            raise InputError("A classifier alone has no threshold. Set it when joining the classifier to a detector.")
    elif "detection" not in name:
        logger.info("To serve %s in MONAI Label, give its folder a name that contains 'detection'.", name)
    if threshold is not None:
        model.configs["inference.json"]["displayable_configs"]["threshold"] = threshold
    with atomic(out.resolve()) as partial:
        if out.suffix != ".zip":
            _write(model, name, partial)
            return
        with TemporaryDirectory() as staging, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
            _write(model, name, Path(staging, name))
            for path in sorted(Path(staging).rglob("*")):
                archive.write(path, path.relative_to(staging))


def _read_model(folder: Path) -> Model:
    if (folder / RUN_FILE).is_file():
        run = read_json(folder / RUN_FILE)
        if run["format_version"] != FORMAT_VERSION:
            raise InputError(f"{folder} has format version {run['format_version']}. Upgrade nodule-zoo to read it.")
        if run["epoch"] < run["settings"]["epochs"]:
            logger.warning("%s has finished only %d of its %d epochs.", folder, run["epoch"], run["settings"]["epochs"])
        home, settings, weights = shipped_bundle(run["bundle"]), run["settings"], folder / BEST_WEIGHTS
        trained_on, runs, card = set(run["trained_on"]), [run], None
    elif (folder / "configs" / "inference.json").is_file():
        home, settings, weights = folder, {}, folder / "models" / "model.pt"
        trained_on, runs, card = read_trained_on(folder), [], (folder / CARD).read_text(encoding="utf-8")
    else:
        raise InputError(f"{folder} is neither a training's output_dir (with {RUN_FILE}) nor a bundle.")
    configs = {name: read_json(home / "configs" / name) for name in CONFIGS if (home / "configs" / name).is_file()}
    for config in configs.values():
        config.update({key: _merged(config[key], value) for key, value in settings.items() if key in config})
    network = ConfigParser(configs["inference.json"]).get_parsed_content("network_def")
    return Model(home, configs, load_weights(network, weights), trained_on, runs, card)


def _merged(entry: Any, used: Any) -> Any:
    """What a run `used` for a config's entry, with the entry's references kept, so that later overrides reach them."""
    if isinstance(entry, dict) and isinstance(used, dict) and entry.get("_target_") == used.get("_target_"):
        return {key: _merged(entry.get(key), value) for key, value in used.items()}
    return entry if isinstance(entry, str) and entry.startswith(("@", "$")) else used


def _joined(detector: Model, classifier: Model) -> Model:
    if not isinstance(detector.network, DetectionNetwork) or not isinstance(classifier.network, CandidateClassifier):
        raise InputError("A two-stage bundle is made of one detector and then one classifier, in that order.")
    network = TwoStageNetwork(detector.network, classifier.network)
    second_stage = describe(ConfigParser(classifier.configs["inference.json"]).get_parsed_content("second_stage"))
    config = detector.configs["inference.json"] | {"network_def": describe(network)}
    config["detector"] = config["detector"] | {"second_stage": second_stage | {"fast": "@fast"}}
    # Blended scores lie on another scale than the detector's own.
    config["displayable_configs"] = read_json(shipped_bundle("two_stage") / "configs/inference.json")[
        "displayable_configs"
    ]
    trained_on = detector.trained_on | classifier.trained_on
    return Model(detector.home, {"inference.json": config}, network, trained_on, [*detector.runs, *classifier.runs])


def _write(model: Model, name: str, folder: Path) -> None:
    for file_name, config in model.configs.items():
        write_json(folder / "configs" / file_name, config)
    write_json(folder / "configs" / "metadata.json", metadata(name, model.network))
    save_weights(model.network, folder / "models" / "model.pt")
    (folder / "docs").mkdir()
    (folder / TRAINED_ON).write_text("".join(f"{line}\n" for line in sorted(model.trained_on)), encoding="utf-8")
    for file_name in ("LICENSE", "configs/logging.conf"):
        shutil.copyfile(model.home / file_name, folder / file_name)
    card = model.card or model_card(name, model.network, model.runs, len(model.trained_on))
    (folder / CARD).write_text(card, encoding="utf-8")
