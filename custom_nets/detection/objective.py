"""From a detector's output and a batch's targets to a loss, on the output's device and without waiting for it."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from custom_nets.detection.anchors import per_anchor


@dataclass(frozen=True)
class HardNegatives:
    """Count only a sample's highest-scoring negatives: `per_positive` for each positive, and `at_least` in any case."""

    per_positive: float
    at_least: int

    def __call__(self, logits: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        """(N, A) logits and masks to the mask of the negatives that count."""
        wanted = (self.per_positive * positive.sum(1, keepdim=True)).clamp(min=self.at_least)
        hardest_first = logits.detach().masked_fill(~negative, -torch.inf).argsort(1, descending=True)
        early = torch.arange(1, logits.shape[1] + 1, device=logits.device) <= wanted
        return negative & torch.zeros_like(negative).scatter_(1, hardest_first, early)


class DetectionObjective(nn.Module):
    """Chooses the negatives and applies the loss.

    Args:
        loss: `MultiTaskLoss` or `GHMLoss`.
        hard_negatives: None counts every negative.
    """

    def __init__(self, loss: nn.Module, hard_negatives: HardNegatives | None = None) -> None:
        super().__init__()
        self.loss, self.hard_negatives = loss, hard_negatives

    def forward(self, output: Tensor, targets: dict[str, Tensor]) -> Tensor:
        """`targets` are a batch's `label`, as `AnchorTargets` makes it."""
        (logits, offsets), positive, negative = per_anchor(output), targets["positive"], targets["negative"]
        if self.hard_negatives:
            negative = self.hard_negatives(logits, positive, negative)
        counted = positive | negative
        return self.loss(logits, targets["probability"], counted, offsets, targets["offsets"], targets["regressed"])
