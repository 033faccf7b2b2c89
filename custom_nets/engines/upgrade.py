"""The migration of runs and configs from format version 1."""

import logging
from pathlib import Path
from typing import Any

from custom_nets.engines.configs import Config, running_config
from custom_nets.engines.run_folder import CHECKPOINT
from custom_nets.networks.weights import read_tensors

logger = logging.getLogger(__name__)

OPTIMIZERS: dict[str, Config] = {
    "adamw": {"_target_": "torch.optim.AdamW"},
    "adam": {"_target_": "torch.optim.Adam"},
    "sgd": {"_target_": "torch.optim.SGD", "momentum": 0.9},
}


def upgraded_entries(old: Config) -> Config:
    """Entries of a train.json, an inference.json or an overlay as they are spelt today. Today's pass unchanged."""
    entries = dict(old)
    if "max_marks" in old.get("decoder", ()) or old.get("decoder", {}).get("_target_", "").endswith("decoding.Decoder"):
        kept = {key: value for key, value in old["decoder"].items() if key != "max_marks"}
        entries["decoder"] = kept | {"_target_": "custom_nets.detection.decoding.MarkDecoder"}
        entries["lung_mask"] = "threshold"  # another region would give other marks
    if "by_volume" in (shares := old.get("sampling", {}).get("shares", {})):
        renamed = {key.replace("by_volume", "by_whole_scan"): value for key, value in shares.items()}
        entries["sampling"] = old["sampling"] | {"shares": renamed}
    if "second_stage" in old:
        entries["second_stage"] = old["second_stage"] | {"fast": "@fast"}
    if method := entries.pop("optimization", None):
        arguments = {"params": "$@network.parameters()", "lr": "@peak_rate", "foreach": True}
        entries["optimizer"] = (
            OPTIMIZERS[method["method"]] | arguments | {"weight_decay": method.get("weight_decay", 0)}
        )
        entries["rate_drops"] = method.get("drops")
    return entries


def adopt_old_run(output_dir: str) -> None:
    """If `output_dir` holds a run of format version 1, make the running config follow that run's settings.

    Such a run stored no config, and the bundle's defaults have moved on.
    """
    path, parser = Path(str(output_dir), CHECKPOINT), running_config()
    if path.is_file() and (settings := read_tensors(path)["record"].get("settings")):
        logger.info("%s was started by an earlier release, so it goes on with the settings that it stored.", output_dir)
        parser.get().pop("optimization", None)
        parser.update(upgraded_entries(settings) | {"hold_to_start": 0, "initial_weights": None})
        parser.parse()


def upgraded_checkpoint(checkpoint: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    """A checkpoint in today's format. What version 1 did not record is taken from the `record` of the new command."""
    old, epoch = checkpoint["record"], checkpoint.get("epoch", 0)
    if old["format_version"] != 1:
        return checkpoint
    known = {key: old[key] for key in record.keys() & old.keys() - {"format_version", "labels"}}
    same_scans = {"series": record["series"] if set(record["series"]) <= set(old["trained_on"]) else []}
    return checkpoint | {
        "record": record
        | known
        | same_scans
        | {"epoch_length": checkpoint["epoch_length"], "settings": old["settings"]},
        "progress": {"epoch": epoch, "best": checkpoint["best"], "history": []},
        "scheduler": {"last_epoch": epoch * checkpoint["epoch_length"]},
        "ranks": [own | {"dataset": _upgraded_rounds(own)} for own in checkpoint["ranks"]],
    }


def _upgraded_rounds(own: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept a round of false marks as rows of the scan's number and a sphere."""
    return {
        origin: [{"numbers": rows[:, 0].long(), "spheres": rows[:, 1:]} for rows in own.get(origin, [])]
        for origin in ("mined", "replayed")
    }
