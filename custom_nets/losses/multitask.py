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

    def forward(self, logits: Tensor, labels: Tensor, offsets: Tensor, target_offsets: Tensor) -> Tensor:
        """(N,) logits and labels of the counted anchors, and (M, 4) offsets of the matched. N and M may be 0."""
        classification = functional.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
        regression = functional.smooth_l1_loss(offsets, target_offsets, beta=self.beta, reduction="sum")
        return self.classification_weight * classification / max(1, len(logits)) + regression / max(1, len(offsets))
