"""The loss for a nodule's outline and ratings."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

VOXELS = (1, 2, 3)


class OutlineLoss(nn.Module):
    """Cross-entropy, Dice and the error of the volume for the outline; cross-entropy for each rating.

    Args:
        volume_weight: of the error in the volume's logarithm, which keeps the outline at one half free of bias.
        rating_weights: one for each rating.
    """

    def __init__(self, volume_weight: float = 0.25, rating_weights: Sequence[float] = (0.5, 0.15, 0.15, 0.15)) -> None:
        super().__init__()
        self.volume_weight, self.rating_weights = volume_weight, tuple(rating_weights)

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        """Both are (N, 5, S, S, S), as `OutlineNetwork` gives them. A label is 0 to 1, or negative where unknown."""
        outline, truth = logits[:, 0].float(), label[:, 0]
        volume = truth.sum(VOXELS)
        entropy = functional.binary_cross_entropy_with_logits(outline, truth, reduction="none").sum(VOXELS)
        soft = outline.sigmoid()
        dice = (2 * (soft * truth).sum(VOXELS) + 10) / ((soft.square() + truth.square()).sum(VOXELS) + 10)
        volume_error = ((((3 * outline).sigmoid().sum(VOXELS) + 10) / (volume + 10)).log().abs()) * (volume > 0)
        # Over the nodule's own volume, so that a small nodule counts as much as a large one.
        outline_loss = 0.3 * entropy / (volume + 300) + 1 - dice + self.volume_weight * volume_error

        ratings, rated = logits[:, 1:, 0, 0, 0].float(), label[:, 1:, 0, 0, 0]
        rating_loss = functional.binary_cross_entropy_with_logits(ratings, rated.clamp(min=0), reduction="none")
        weights = torch.tensor(self.rating_weights, device=logits.device) * (rated >= 0)
        return (outline_loss + (weights * rating_loss).sum(1)).mean()
