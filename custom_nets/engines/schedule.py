"""The learning rate over a run."""

import math
from collections.abc import Sequence

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

WARM_UP = 0.03


class RunSchedule(LRScheduler):
    """A rate that follows from the share of the run's `steps` that is done, so it is stepped after each.

    It leaves the first step at the optimiser's own rate, so that building it does not disturb another scheduler.

    Args:
        drops: shares of the run after which the rate falls tenfold. None is a short warm-up, then a cosine to zero.
    """

    def __init__(self, optimizer: Optimizer, steps: int, drops: Sequence[float] | None = None) -> None:
        self.steps, self.drops = steps, drops
        super().__init__(optimizer)

    def factor(self, progress: float) -> float:
        if self.drops is not None:
            return 0.1 ** sum(progress >= drop for drop in self.drops)
        return min(1, progress / WARM_UP) * (1 + math.cos(math.pi * progress)) / 2

    def get_lr(self) -> list[float | Tensor]:
        factor = self.factor(min(1, (self.last_epoch + 0.5) / self.steps)) if self.last_epoch else 1
        return [rate * factor for rate in self.base_lrs]
