"""Saving a run after each epoch, and resuming it."""

import logging
import math
import time
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events

from custom_nets.engines.distributed import gathered, is_first
from custom_nets.engines.run_record import FORMAT_VERSION, RUN_FILE, describe, series_digest, trained_on_of
from custom_nets.engines.trainer import Trainer
from custom_nets.engines.validation import LabelledScans
from custom_nets.errors import InputError
from custom_nets.files import atomic, write_json
from custom_nets.networks.weights import read_tensors, save_tensors, save_weights

logger = logging.getLogger(__name__)

CHECKPOINT, LAST_WEIGHTS, BEST_WEIGHTS = "checkpoint.pt", "model_last.pt", "model_best.pt"


def dated_run_dir(bundle_root: str) -> str:
    """A new output_dir, for a run that names none."""
    return str(Path(bundle_root, "runs", time.strftime("%Y%m%d-%H%M%S")))


class Checkpoints:
    """Keeps run.json, the last and best weights, and a checkpoint in `output_dir`, and resumes from it.

    Args:
        bundle: the name of the shipped bundle that this one follows.
        settings: the config's top-level entries that describe the model and its recipe.
        validation: the scans that choose the best weights.
        initial_weights: where the network's weights came from, if it did not start at random.
        publish_dir: the best weights are copied there at the end, named for the run.
    """

    def __init__(
        self,
        output_dir: str,
        bundle: str,
        settings: dict[str, Any],
        validation: LabelledScans,
        initial_weights: str | None = None,
        publish_dir: str | None = None,
    ) -> None:
        self.folder, self.bundle, self.settings = Path(str(output_dir)), bundle, describe(settings)
        self.validation, self.initial_weights, self.publish_dir = validation, initial_weights, publish_dir
        self.best: dict[str, Any] = {"epoch": 0, "val_cpm": None}

    def attach(self, trainer: Trainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._save)
        trainer.add_event_handler(Events.COMPLETED, self._finish)

    def _start(self, trainer: Trainer) -> None:
        scans = trainer.dataset.scans
        inherited = trained_on_of(self.initial_weights) if self.initial_weights else set()
        labels = [rows.round(3).tolist() for scan in scans for rows in (scan.nodules, scan.excluded, scan.candidates)]
        # Only where they matter, so that a stored run without soft labels keeps its digest.
        labels += [scan.soft_label.tolist() for scan in scans if (scan.soft_label < 1).any()]
        self.record = {
            "format_version": FORMAT_VERSION,
            "bundle": self.bundle,
            "settings": self.settings | {"epochs": trainer.state.max_epochs},
            "fine_tuned": self.initial_weights is not None,
            "initial_weights": self.initial_weights and sha256(Path(self.initial_weights).read_bytes()).hexdigest(),
            "labels": sha256(repr(labels).encode()).hexdigest(),
            "scans": len(scans),
            "nodules": sum(len(scan.nodules) for scan in scans),
            "trained_on": sorted(inherited | {series_digest(scan.seriesuid) for scan in scans}),
            "validated_on": sorted(gathered([series_digest(scan.seriesuid) for scan in self.validation])),
        }
        if (self.folder / CHECKPOINT).exists():
            self._resume(trainer, read_tensors(self.folder / CHECKPOINT))

    def _resume(self, trainer: Trainer, checkpoint: dict[str, Any]) -> None:
        earlier, now = checkpoint["record"] | checkpoint["record"]["settings"], self.record | self.record["settings"]
        # A run of 0.1.0 knows neither `replay_mistakes` nor its rounds, and takes them up from here.
        changed = [key for key in now if key != "settings" and earlier.get(key, now[key]) != now[key]]
        if changed or checkpoint["epoch_length"] != trainer.state.epoch_length:
            raise InputError(
                f"{self.folder} holds a run that differs in {', '.join(changed) or 'the number of processes'}. "
                "Repeat its command to resume it, or choose another output_dir."
            )
        trainer.bare_network.load_state_dict(checkpoint["network"])
        trainer.optimizer.load_state_dict(checkpoint["optimizer"])
        own = checkpoint["ranks"][trainer.state.rank]
        trainer.loss_function.load_state_dict(own["loss"])  # type: ignore[attr-defined]
        for name, rounds in trainer.dataset.places.rounds.items():
            rounds.extend(rows.numpy() for rows in own.get(name, []))
        torch.set_rng_state(own["random"])
        self.best = checkpoint["best"]
        trainer.state.epoch = checkpoint["epoch"]
        trainer.state.iteration = checkpoint["epoch"] * trainer.state.epoch_length
        logger.info("Resuming %s after epoch %d of %d.", self.folder, trainer.state.epoch, trainer.state.max_epochs)

    def _save(self, trainer: Trainer) -> None:
        own = {
            "loss": trainer.loss_function.state_dict(),  # type: ignore[attr-defined]
            **{name: list(map(torch.from_numpy, rounds)) for name, rounds in trainer.dataset.places.rounds.items()},
            "random": torch.get_rng_state(),
        }
        ranks, network, epoch = gathered([own]), trainer.bare_network, trainer.state.epoch
        if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
            raise InputError(f"The weights are not finite after epoch {epoch}. Start again with a lower learning_rate.")
        if not is_first():
            return
        save_weights(network, self.folder / LAST_WEIGHTS)
        # Until there is a score the latest weights are the best guess, and a tie goes to the longer training.
        score = trainer.state.metrics.get("val_cpm", math.nan)
        if self.best["val_cpm"] is None or score >= self.best["val_cpm"]:
            self.best = {"epoch": epoch, "val_cpm": None if math.isnan(score) else score}
            save_weights(network, self.folder / BEST_WEIGHTS)
        write_json(self.folder / RUN_FILE, self.record | {"epoch": epoch, "best": self.best})
        state = {"network": network.state_dict(), "optimizer": trainer.optimizer.state_dict(), "ranks": ranks}
        progress = {"epoch": epoch, "epoch_length": trainer.state.epoch_length, "best": self.best}
        save_tensors({"record": self.record, **state, **progress}, self.folder / CHECKPOINT)

    def _finish(self) -> None:
        if not is_first():
            return
        logger.info("The best weights, of epoch %d, are %s.", self.best["epoch"], self.folder / BEST_WEIGHTS)
        if self.publish_dir:
            with atomic(Path(self.publish_dir, f"fine_tuned_{self.folder.name}.pt")) as partial:
                partial.write_bytes((self.folder / BEST_WEIGHTS).read_bytes())
