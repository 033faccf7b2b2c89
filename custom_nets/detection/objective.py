"""From a detector's output and a sample's truth to a loss."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from monai.apps.detection.utils.hard_negative_sampler import HardNegativeSampler
from torch import Tensor, nn

from custom_nets.datasets.samples import Target
from custom_nets.detection.anchors import anchor_grid, encode, per_anchor
from custom_nets.detection.matching import IGNORED, NEGATIVE, NO_NODULE, POSITIVE, IoUMatcher, NearestMatcher, distances

IGNORED_MARGIN = 2


@dataclass(frozen=True)
class HardNegatives:
    """Count only a sample's highest-scoring negatives: `per_positive` for each positive, and `at_least` in any case."""

    per_positive: float
    at_least: int


class DetectionObjective(nn.Module):
    """Matches anchors, samples negatives and applies the loss.

    Args:
        anchor_diameters: the network's.
        loss: `MultiTaskLoss` or `GHMLoss`.
        hard_negatives: None counts every negative.
    """

    def __init__(
        self,
        anchor_diameters: Sequence[float],
        matcher: IoUMatcher | NearestMatcher,
        loss: nn.Module,
        hard_negatives: HardNegatives | None = None,
    ) -> None:
        super().__init__()
        self.anchor_diameters, self.matcher, self.loss = anchor_diameters, matcher, loss
        self.sampler = hard_negatives and HardNegativeSampler(
            2**30, 1 / (1 + hard_negatives.per_positive), hard_negatives.at_least, pool_size=1
        )

    def forward(self, output: Tensor, targets: list[Target]) -> Tensor:
        anchors = anchor_grid(output.shape[2:], self.anchor_diameters)
        parts = [self._terms(anchors, *sample) for sample in zip(*per_anchor(output), targets, strict=True)]
        return self.loss(*(torch.cat(part).to(output.device) for part in zip(*parts, strict=True)))

    def assign(self, anchors: Tensor, target: Target) -> tuple[Tensor, Tensor]:
        """What a matcher returns, with excluded findings and uncounted cells taken out. A positive wins over both."""
        labels, nodule = torch.full((len(anchors),), NEGATIVE), torch.full((len(anchors),), NO_NODULE)
        if len(target.nodules):
            labels, nodule = self.matcher(anchors, target.nodules)
        uncounted = ~target.counted.flatten().repeat_interleave(len(self.anchor_diameters))
        excluded = (distances(anchors, target.ignored) < target.ignored[:, 3] / 2 + IGNORED_MARGIN).any(1)
        labels[(labels == NEGATIVE) & (excluded | uncounted)] = IGNORED
        nodule[uncounted & (labels != POSITIVE)] = NO_NODULE
        return labels, nodule

    def _terms(
        self, anchors: Tensor, logits: Tensor, predicted: Tensor, target: Target
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        with torch.autocast("cpu", enabled=False):
            labels, nodule = self.assign(anchors, target)
        counted, matched = labels != IGNORED, nodule != NO_NODULE
        if self.sampler:
            positives, negatives = self.sampler.select_samples_per_img(labels, logits.detach().cpu())
            counted = (positives | negatives).bool()
        offsets = encode(target.nodules[nodule[matched]], anchors[matched])
        truth = torch.zeros(len(anchors))
        truth[labels == POSITIVE] = target.soft_label[nodule[labels == POSITIVE]]
        return logits[counted], truth[counted], predicted[matched], offsets
