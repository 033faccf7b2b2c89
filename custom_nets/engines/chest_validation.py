"""Validating the lung-field network."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.engines import Evaluator
from torch import nn
from torch.utils.data import DataLoader

from custom_nets.datasets.chests import ChestDataset
from custom_nets.engines.distributed import is_first

logger = logging.getLogger(__name__)


class ChestValidator(Evaluator):
    """Computes `val_dice` on crops that are the same each time: the mean of the field's and the lesions' Dice.

    It is NaN without validation scans.
    """

    def __init__(
        self, device: str | torch.device, dataset: ChestDataset, network: nn.Module, val_handlers: Sequence[Any] = ()
    ) -> None:
        crops: Any = DataLoader(dataset, batch_size=None) if dataset else [None]  # Ignite refuses to run on nothing
        super().__init__(device, crops, decollate=False)
        self.network, self.state.key_metric_name = network, "val_dice"
        self.logger.setLevel(logging.CRITICAL)
        self.add_event_handler(Events.EPOCH_STARTED, self._reset)
        self.add_event_handler(Events.EPOCH_COMPLETED, self._summarise)
        self._register_handlers(val_handlers)

    def _reset(self) -> None:
        self._shared, self._total = torch.zeros(2), torch.zeros(2)

    def _iteration(self, engine: Engine, crop: Any) -> Any:
        if crop is not None:
            with self.mode(self.network):
                logits = self.network(crop["image"][None].to(self.state.device))[0, ::2].cpu()
            label = crop["label"][::2]
            found, true = (logits > 0) & (label >= 0), label > 0.5
            self._shared += (found & true).sum((1, 2, 3))
            self._total += found.sum((1, 2, 3)) + true.sum((1, 2, 3))

    def _summarise(self) -> None:
        dice = 2 * self._shared / self._total
        self.state.metrics["val_dice"] = score = dice.nanmean().item()
        if is_first() and not math.isnan(score):
            logger.info("Dice on the validation crops: %.3f for the field, %.3f for lesions", *dice.tolist())
