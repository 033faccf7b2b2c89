"""What makes a run this run: its config and its data."""

import json
from hashlib import sha256
from pathlib import Path
from typing import Any

from monai.engines import Evaluator

from custom_nets.ct.image_files import image_id
from custom_nets.engines.configs import Config, as_json, running_config
from custom_nets.engines.run_folder import FORMAT_VERSION, LOCAL_ENTRIES, PATH_ENTRIES
from custom_nets.engines.run_record import read_trained_on, series_digest, trained_on_of
from custom_nets.engines.trainer import Trainer


def differences(earlier: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """The config's entries, and the facts of the data, that keep a command from resuming a run."""
    facts = ["epochs", "epoch_length", "series", "nodules", "labels", "validated_on"]
    facts += ["initial_weights"] * ("settings" not in earlier)  # a migrated run needs them no more
    entries = [key for key in now["recipe"] | earlier["recipe"] if earlier["recipe"].get(key) != now["recipe"].get(key)]
    return list(dict.fromkeys(entries + [key for key in facts if earlier[key] != now[key]]))


def resolved_config() -> Config:
    """The config that is being run, with absolute paths, so that it runs again from any folder."""
    parser = running_config()
    paths = {key: _absolute(parser.get_parsed_content(key)) for key in PATH_ENTRIES if key in parser}
    return as_json({key: value for key, value in parser.get().items() if key != "_meta_"} | paths)


def _absolute(paths: Any) -> Any:
    if isinstance(paths, list | tuple):
        return [_absolute(path) for path in paths]
    return paths and str(Path(str(paths)).resolve())


def run_record(trainer: Trainer, validator: Evaluator, config: Config, starting_weights: str | None) -> dict[str, Any]:
    """What a run remembers of its start."""
    loader: Any = validator.data_loader
    items, validated = _items(trainer.dataset), _items(getattr(loader, "dataset", loader))
    labels = [item.get(key) for item in items.values() for key in ("box", "soft_label", "excluded", "candidates")]
    bundle, seen = Path(config["bundle_root"]), trained_on_of(starting_weights) if starting_weights else set()
    if any(bundle.glob("*/models/model.pt")):  # a classifier that goes with the run keeps what it has seen
        seen |= read_trained_on(bundle)
    return {
        "format_version": FORMAT_VERSION,
        "recipe": {key: value for key, value in config.items() if key not in LOCAL_ENTRIES},
        "epochs": trainer.state.max_epochs,
        "epoch_length": trainer.state.epoch_length,
        "fine_tuned": starting_weights is not None,
        "initial_weights": starting_weights and sha256(Path(starting_weights).read_bytes()).hexdigest(),
        "labels": sha256(json.dumps(labels, default=str).encode()).hexdigest(),
        "scans": len(items),
        "nodules": sum(len(item.get("box", ())) for item in items.values()),
        "series": sorted(items),
        "trained_on": sorted({*seen, *trainer.seen_by_teachers, *items}),
        "validated_on": sorted(validated),
    }


def _items(dataset: Any) -> dict[str, dict[str, Any]]:
    """By the digest of their id, the items of a data set that lists them under `data`, as MONAI's do."""
    items = [item for item in getattr(dataset, "data", ()) if isinstance(item, dict)]
    return {series_digest(seriesuid): item for item in items if (seriesuid := _seriesuid(item))}


def _seriesuid(item: dict[str, Any]) -> str | None:
    image = item.get("image")
    return item.get("seriesuid") or (
        image_id(Path(image)) or Path(image).name if isinstance(image, str | Path) else None
    )
