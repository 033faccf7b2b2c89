"""The gradient harmonizing mechanism, as CANN uses it (section 2.4)."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class GradientDensity(nn.Module):
    """Eq. 4: the number of examples in a gradient norm's bin over the bin's width, averaged over steps."""

    counts: Tensor

    def __init__(self, bins: int, momentum: float) -> None:
        super().__init__()
        self.momentum = momentum
        self.register_buffer("counts", torch.zeros(bins))

    def forward(self, norms: Tensor, counted: Tensor) -> Tensor:
        """Gradient norms in 0..1 to the density at each. It is infinite where they are not `counted`."""
        bins = len(self.counts)
        index = (norms.detach().nan_to_num() * bins).long().clamp_(max=bins - 1)
        counts = torch.zeros(bins, device=norms.device).index_add_(0, index.flatten(), counted.flatten().float())
        previous = self.counts.to(counts.device)
        # A bin's average starts at its first count, and rests while the bin is empty.
        averaged = torch.where(previous > 0, counts.lerp(previous, self.momentum), counts)
        self.counts = torch.where(counts > 0, averaged, previous)
        return torch.where(counted, self.counts[index] * bins, torch.inf)


class GHMC(nn.Module):
    """Eq. 3: cross-entropy, each example divided by the density at its gradient norm."""

    def __init__(self, bins: int = 30, momentum: float = 0.75) -> None:
        super().__init__()
        self.density = GradientDensity(bins, momentum)

    def forward(self, logits: Tensor, labels: Tensor, counted: Tensor) -> Tensor:
        losses = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
        return (losses / self.density((logits.sigmoid() - labels).abs(), counted)).sum()


class GHMR(nn.Module):
    """Eq. 2: the loss sqrt(d^2 + mu^2) - mu, each offset divided by the density at its gradient norm."""

    def __init__(self, mu: float = 0.02, bins: int = 10, momentum: float = 0.7) -> None:
        super().__init__()
        self.mu = mu
        self.density = GradientDensity(bins, momentum)

    def forward(self, offsets: Tensor, targets: Tensor, regressed: Tensor) -> Tensor:
        difference = offsets - targets
        root = (difference.square() + self.mu**2).sqrt()
        return ((root - self.mu) / self.density(difference.abs() / root, regressed[..., None].expand_as(root))).sum()


class GHMLoss(nn.Module):
    """GHM-C plus `regression_weight` times GHM-R. It is called as `MultiTaskLoss` is."""

    def __init__(self, classification_bins: int = 30, regression_weight: float = 10.0) -> None:
        super().__init__()
        self.regression_weight = regression_weight
        self.classification, self.regression = GHMC(classification_bins), GHMR()

    def forward(
        self, logits: Tensor, labels: Tensor, counted: Tensor, offsets: Tensor, targets: Tensor, regressed: Tensor
    ) -> Tensor:
        regression = self.regression(offsets, targets, regressed)
        return self.classification(logits, labels, counted) + self.regression_weight * regression
