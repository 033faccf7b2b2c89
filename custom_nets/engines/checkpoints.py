"""Saving a run after each epoch, and resuming it."""

import logging
import math
from pathlib import Path
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import Evaluator

from custom_nets.engines.distributed import gathered, is_first, world_size
from custom_nets.engines.run_description import differences, resolved_config, run_record
from custom_nets.engines.run_folder import (
    BEST_WEIGHTS,
    CHECKPOINT,
    LAST_WEIGHTS,
    RESOLVED_CONFIG,
    RUN_FILE,
    copy_bundle_files,
)
from custom_nets.engines.trainer import Trainer
from custom_nets.engines.upgrade import upgraded_checkpoint
from custom_nets.errors import InputError
from custom_nets.files import atomic, write_json
from custom_nets.findings.csv_tables import write_table
from custom_nets.networks.weights import read_tensors, save_tensors, save_weights

logger = logging.getLogger(__name__)


class Checkpoints:
    """Keeps the resolved config, run.json, the last and best weights, and a checkpoint in `output_dir`.

    It resumes from that checkpoint.

    Args:
        validator: its key metric chooses the best weights. Any `metric_details` called `score` and `candidates` are
            kept with them.
        starting_weights: where the network's weights came from, if it did not start at random. They are validated
            first, and stay the best until an epoch beats them.
        publish_dir: the best weights are copied there at the end, named for the run.
    """

    def __init__(
        self,
        output_dir: str,
        validator: Evaluator,
        starting_weights: str | None = None,
        publish_dir: str | None = None,
    ) -> None:
        self.folder, self.validator = Path(str(output_dir)), validator
        self.starting_weights, self.publish_dir = starting_weights, publish_dir
        self.metric, self.config = validator.state.key_metric_name, resolved_config()
        self.progress: dict[str, Any] = {"epoch": 0, "best": {"epoch": 0, self.metric: None}, "history": []}

    def attach(self, trainer: Trainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._start)
        trainer.add_event_handler(Events.EPOCH_STARTED, self._forget_validation)
        trainer.add_event_handler(Events.COMPLETED, self._finish)
        self.validator.add_event_handler(Events.COMPLETED, lambda: self._note_validation(trainer))

    def _start(self, trainer: Trainer) -> None:
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._save)  # only now, so that it follows every other
        bundle = Path(self.config["bundle_root"])
        if not any((folder / "configs/train.json").is_file() for folder in (bundle, self.folder)):
            raise InputError(f"{bundle} is not the bundle's folder. Pass `--bundle_root`.")
        self.record = run_record(trainer, self.validator, self.config, self.starting_weights)
        if (self.folder / CHECKPOINT).exists():
            self._resume(trainer, upgraded_checkpoint(read_tensors(self.folder / CHECKPOINT), self.record))
        elif self.starting_weights:
            self.validator.run()
            self._keep_if_best(trainer)
            self.progress["start"] = self.progress["best"]
        if is_first():
            copy_bundle_files(bundle, self.folder)
            write_json(self.folder / RESOLVED_CONFIG, self.config)

    def _resume(self, trainer: Trainer, checkpoint: dict[str, Any]) -> None:
        if changed := differences(checkpoint["record"], self.record):
            raise InputError(
                f"{self.folder} holds a run that differs in {', '.join(changed)}. Choose another output_dir, or resume "
                f"that run with `--config_file {self.folder / RESOLVED_CONFIG}` and as many processes as before."
            )
        if len(checkpoint["ranks"]) != world_size():
            raise InputError(
                f"{self.folder} holds a run of {len(checkpoint['ranks'])} processes. Resume it with as many."
            )
        own = checkpoint["ranks"][trainer.state.rank]
        for name, part in (_shared_parts(trainer) | _own_parts(trainer)).items():
            part.load_state_dict((checkpoint | own)[name])
        torch.set_rng_state(own["random"])
        self.record, self.progress = checkpoint["record"], checkpoint["progress"]
        trainer.state.epoch = self.progress["epoch"]
        trainer.state.iteration = trainer.state.epoch * trainer.state.epoch_length
        logger.info("Resuming %s after epoch %d of %d.", self.folder, trainer.state.epoch, trainer.state.max_epochs)

    def _forget_validation(self, trainer: Trainer) -> None:
        trainer.state.metrics.pop(self.metric, None)
        self.validator.state.metric_details = {}

    def _note_validation(self, trainer: Trainer) -> None:
        if not math.isnan(score := float(self.validator.state.metrics[self.metric])):
            trainer.state.metrics[self.metric] = score

    def _keep_if_best(self, trainer: Trainer) -> None:
        """Until there is a score the latest weights are the best guess. A tie goes to the start, or else the latest."""
        score, best, beats = trainer.state.metrics.get(self.metric), self.progress["best"], self.validator.metric_cmp_fn
        details = self.validator.state.metric_details
        self.progress["latest"] = {"epoch": trainer.state.epoch, self.metric: score, "score": details.get("score")}
        if (to_beat := best[self.metric]) is not None:
            wins = score is not None and (not beats(to_beat, score) if best["epoch"] else beats(score, to_beat))
            if not wins:
                return
        self.progress["best"] = self.progress["latest"]
        if is_first():
            save_weights(trainer.bare_network, self.folder / BEST_WEIGHTS)
            if "candidates" in details:
                write_table(details["candidates"], self.folder / "candidates.csv")

    def _save(self, trainer: Trainer) -> None:
        own = {name: part.state_dict() for name, part in _own_parts(trainer).items()}
        ranks, epoch = gathered([own | {"random": torch.get_rng_state()}]), trainer.state.epoch
        if not all(tensor.isfinite().all() for tensor in trainer.bare_network.state_dict().values()):
            raise InputError(f"The weights are not finite after epoch {epoch}. Start again with a lower learning_rate.")
        self._keep_if_best(trainer)
        figures = {name: trainer.state.metrics.get(name) for name in ("mean_loss", self.metric)}
        self.progress |= {"epoch": epoch, "history": [*self.progress["history"], {"epoch": epoch, **figures}]}
        if is_first():
            save_weights(trainer.bare_network, self.folder / LAST_WEIGHTS)
            self._write_run_file(finished=False)
            state = {name: part.state_dict() for name, part in _shared_parts(trainer).items()}
            save_tensors(
                {"record": self.record, "progress": self.progress, "ranks": ranks, **state}, self.folder / CHECKPOINT
            )

    def _write_run_file(self, finished: bool) -> None:
        record = {key: value for key, value in self.record.items() if key not in ("recipe", "series", "settings")}
        write_json(self.folder / RUN_FILE, record | self.progress | {"metric": self.metric, "finished": finished})

    def _finish(self) -> None:
        if not is_first():
            return
        self._write_run_file(finished=True)
        if epoch := self.progress["best"]["epoch"]:
            logger.info("The best weights, of epoch %d, are %s.", epoch, self.folder / BEST_WEIGHTS)
        else:
            logger.warning(
                "No epoch beat the starting weights on the validation scans, so %s is a copy of those. The trained "
                "weights are %s.",
                self.folder / BEST_WEIGHTS,
                self.folder / LAST_WEIGHTS,
            )
        if self.publish_dir:
            with atomic(Path(self.publish_dir, f"fine_tuned_{self.folder.name}.pt")) as partial:
                partial.write_bytes((self.folder / BEST_WEIGHTS).read_bytes())


def _shared_parts(trainer: Trainer) -> dict[str, Any]:
    parts = {"network": trainer.bare_network, "optimizer": trainer.optimizer, "scheduler": trainer.lr_scheduler}
    return {name: part for name, part in parts.items() if part is not None}


def _own_parts(trainer: Trainer) -> dict[str, Any]:
    """What each process has a state of its own in."""
    parts = {"loss": trainer.loss_function, "dataset": trainer.dataset}
    return {name: part for name, part in parts.items() if hasattr(part, "state_dict")}
