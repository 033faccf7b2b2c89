"""The optimiser and its schedule."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from ignite.engine import Events
from monai.engines import SupervisedTrainer
from torch import nn

from custom_nets.errors import InputError

WARM_UP = 0.03


@dataclass(frozen=True)
class Optimization:
    """Builds the optimiser and, as a handler, sets its rate. That follows from the step, so it resumes exactly.

    Attributes:
        method: adamw, adam or sgd (with momentum 0.9).
        drops: shares of the run after which the rate falls tenfold. None is a short warm-up, then a cosine to zero.
    """

    method: str
    weight_decay: float = 0
    drops: Sequence[float] | None = None

    def optimizer(self, network: nn.Module, learning_rate: float) -> torch.optim.Optimizer:
        methods: dict[str, Callable[..., torch.optim.Optimizer]] = {
            "adamw": torch.optim.AdamW,
            "adam": torch.optim.Adam,
            "sgd": partial(torch.optim.SGD, momentum=0.9),
        }
        if self.method not in methods:
            raise InputError(f"There is no optimiser {self.method!r}. Choose from {', '.join(methods)}.")
        return methods[self.method](network.parameters(), learning_rate, weight_decay=self.weight_decay, foreach=True)

    def factor(self, progress: float) -> float:
        """What the learning rate is multiplied by when the share `progress` of the run is done."""
        if self.drops is not None:
            return 0.1 ** sum(progress >= drop for drop in self.drops)
        return min(1, progress / WARM_UP) * (1 + math.cos(math.pi * progress)) / 2

    def attach(self, trainer: SupervisedTrainer) -> None:
        @trainer.on(Events.ITERATION_STARTED)
        def set_rate(trainer: SupervisedTrainer) -> None:
            progress = (trainer.state.iteration - 0.5) / (trainer.state.max_epochs * trainer.state.epoch_length)
            for group in trainer.optimizer.param_groups:
                group["lr"] = trainer.optimizer.defaults["lr"] * self.factor(progress)
