"""Scoring the outline network on prepared sets, during training and for `run evaluating`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.engines import Evaluator

from custom_nets.datasets.datalist import Item
from custom_nets.datasets.outlined_nodules import outlined_nodules
from custom_nets.engines.distributed import is_first
from custom_nets.engines.run_record import seen_in_training, trained_on_of, warn_if_seen
from custom_nets.errors import InputError
from custom_nets.files import write_json
from custom_nets.measuring.geometry import dice, volume_of
from custom_nets.measuring.outlining import outline_marks
from custom_nets.measuring.stages import MeasureNodules

logger = logging.getLogger(__name__)


class OutlinedScans(list[Item]):
    """The items of `data` that have an outline."""

    def __init__(self, data: list[Item]) -> None:
        super().__init__(item for item in data if item.get("outlines"))
        self.data = list(self)


class OutlineValidator(Evaluator):
    """Outlines each nodule from its bare centre, as the `stage` does, and computes `val_dice` and the volume's error.

    Each process takes all the nodules, since one costs a few hundredths of a second.
    """

    def __init__(
        self,
        device: str | torch.device,
        dataset: OutlinedScans,
        stage: MeasureNodules,
        val_handlers: Sequence[Any] = (),
    ) -> None:
        self.dataset, self.stage = dataset, stage
        super().__init__(device, dataset or [{}], decollate=False)
        self.state.key_metric_name = "val_dice"
        self.logger.setLevel(logging.CRITICAL)
        self.add_event_handler(Events.EPOCH_STARTED, self._reset)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._summarise)
        self._register_handlers(val_handlers)

    def _reset(self) -> None:
        self._dices, self._errors = list[float](), list[float]()

    def _iteration(self, engine: Engine, item: Any) -> dict:
        for nodule in outlined_nodules(item):
            (found,) = outline_marks(self.stage.answer, nodule.image, np.array([[*nodule.centre, 0]]))
            self._dices.append(dice(found.outline, nodule.outline) if found else 0)
            self._errors.append(volume_of(found.outline) / volume_of(nodule.outline) - 1 if found else -1)
        return {}

    def _summarise(self) -> None:
        self.state.metrics = {"val_dice": np.nan}
        if self._dices:
            self.state.metrics = {
                "val_dice": float(np.mean(self._dices)),
                "val_volume_error": float(np.median(np.abs(self._errors))),
                "val_volume_bias": float(np.median(self._errors)),
            }
            if is_first():
                message = "On %d validation nodules: Dice %.3f, median volume error %.3f, bias %+.3f"
                logger.info(message, len(self._dices), *self.state.metrics.values())

    def evaluate(self, output_dir: str | Path, weights: str) -> None:
        """Run once on the network that was loaded from `weights`, and write score.json."""
        if not self.dataset:
            raise InputError("There is no outline to evaluate on. Pass `--val_dataset_dir` with a set made of masks.")
        warn_if_seen(seen_in_training((item["seriesuid"] for item in self.dataset), trained_on_of(weights)))
        self.run()
        write_json(Path(str(output_dir), "score.json"), {"nodules": len(self._dices), **self.state.metrics})
