"""The MSA paper's loss."""

from torch import Tensor, nn
from torch.nn import functional


class MultiTaskLoss(nn.Module):
    """Eq. 3 to 5: lambda times the mean cross-entropy, plus the mean over boxes of their summed smooth L1.

    Args:
        classification_weight: lambda.
        beta: where smooth L1 turns from a parabola to a line.
    """

    def __init__(self, classification_weight: float = 0.5, beta: float = 1.0) -> None:
        super().__init__()
        self.classification_weight, self.beta = classification_weight, beta

    def forward(
        self, logits: Tensor, labels: Tensor, counted: Tensor, offsets: Tensor, targets: Tensor, regressed: Tensor
    ) -> Tensor:
        """(..., A) logits and labels, and (..., A, 4) offsets and targets. Two (..., A) masks say which play a part."""
        classification = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
        regression = functional.smooth_l1_loss(offsets, targets, beta=self.beta, reduction="none").sum(-1)
        return self.classification_weight * _mean_of(classification, counted) + _mean_of(regression, regressed)


def _mean_of(losses: Tensor, chosen: Tensor) -> Tensor:
    return (losses * chosen).sum() / chosen.sum().clamp(min=1)
