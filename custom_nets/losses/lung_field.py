"""The loss of the lung-field network."""

import torch
from monai.losses import DiceLoss
from torch import Tensor, nn
from torch.nn import functional


class LungFieldLoss(nn.Module):
    """Cross-entropy on the field, side and lesion maps, and Dice on the field and the lesions.

    Args:
        weights: of each map's cross-entropy.
    """

    def __init__(self, weights: tuple[float, float, float] = (4.0, 2.0, 10.0)) -> None:
        super().__init__()
        self.weights, self.dice = tuple(weights), DiceLoss(smooth_nr=30, smooth_dr=30)

    def forward(self, logits: Tensor, label: Tensor) -> Tensor:
        """Both are (N, 3, X, Y, Z). A label is a share from 0 to 1, or -1 where it is not known."""
        logits, known, target = logits.float().contiguous(), (label >= 0).float(), label.clamp(min=0)
        weight = known * torch.tensor(self.weights, device=label.device).view(3, 1, 1, 1)
        weight[:, 2] *= 1 + target[:, 2]  # a missed lesion costs more than a false one
        entropy = functional.binary_cross_entropy_with_logits(logits, target, weight)
        # Dice is taken crop by crop, so that a small mass counts as much as a filled lung, and a slab as a chest.
        return 3 * entropy + self.dice(logits[:, ::2].sigmoid() * known[:, ::2], target[:, ::2])
