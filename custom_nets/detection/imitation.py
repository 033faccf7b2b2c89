"""The loss of a detector against other detectors' output."""

import torch
from torch import Tensor, nn

from custom_nets.detection.anchors import per_anchor
from custom_nets.detection.objective import HardNegatives

POINTING_ABOVE = 0.2
"""A teacher's offsets mean something only where it sees a nodule."""


class Imitation(nn.Module):
    """Takes the teachers' probabilities and offsets as labels.

    Args:
        loss: `MultiTaskLoss`.
        anchors: how many of a sample's anchors count: those that the pupil or the teachers score highest.
    """

    def __init__(self, loss: nn.Module, anchors: int) -> None:
        super().__init__()
        self.loss, self._highest = loss, HardNegatives(0, anchors)

    def forward(self, output: Tensor, taught: Tensor, targets: dict[str, Tensor]) -> Tensor:
        """`output` and `taught` are (N, 5 anchors, X, Y, Z), and `targets` are a batch's `label`."""
        (logits, offsets), (taught_logits, taught_offsets) = per_anchor(output), per_anchor(taught)
        probability, positive = taught_logits.sigmoid(), targets["positive"]
        counted = self._highest(torch.maximum(logits, taught_logits), positive, targets["counted"] | positive)
        return self.loss(
            logits, probability, counted, offsets, taught_offsets, counted & (probability > POINTING_ABOVE)
        )
