"""Deciding which anchors answer for which nodule.

A matcher takes (A, 6) anchors and (N, 4) nodules, N > 0. It returns each anchor's label, and the nodule that the anchor
should regress to, or NO_NODULE.
"""

from dataclasses import dataclass

import torch
from monai.data.box_utils import box_iou
from torch import Tensor

from custom_nets.detection.anchors import to_corners, to_spheres

POSITIVE, NEGATIVE, IGNORED = 1, 0, -1
NO_NODULE = -1
MAX_REGRESSION_DISTANCE = 10


def distances(anchors: Tensor, spheres: Tensor) -> Tensor:
    """(A, N) distances between centres."""
    return torch.cdist(to_spheres(anchors)[:, :3], spheres[:, :3])


@dataclass(frozen=True)
class IoUMatcher:
    """The papers' rule: positive above one overlap, negative below another. Each nodule also gets its best anchor."""

    positive_iou: float = 0.5
    negative_iou: float = 0.02

    def __call__(self, anchors: Tensor, nodules: Tensor) -> tuple[Tensor, Tensor]:
        overlaps = torch.as_tensor(box_iou(anchors, to_corners(nodules)))
        overlap, nodule = overlaps.max(1)
        labels = torch.where(
            overlap > self.positive_iou, POSITIVE, torch.where(overlap < self.negative_iou, NEGATIVE, IGNORED)
        )
        # Anchors that lie wholly in or round a nodule tie, and the nearest should win.
        best = (overlaps - 1e-5 * distances(anchors, nodules)).argmax(0)
        labels[best], nodule[best] = POSITIVE, torch.arange(len(nodules))
        return labels, torch.where(labels == POSITIVE, nodule, NO_NODULE)


@dataclass(frozen=True)
class NearestMatcher:
    """The anchors nearest to a nodule's centre are positive, and the others within its radius plus `margin` ignored.

    Ignored anchors learn to point at the nodule too, so that any which fire merge with its mark.
    """

    positives: int = 5
    margin: float = 4.0

    def __call__(self, anchors: Tensor, nodules: Tensor) -> tuple[Tensor, Tensor]:
        apart = distances(anchors, nodules)
        near = apart < nodules[:, 3] / 2 + self.margin
        labels = torch.where(near.any(1), IGNORED, NEGATIVE)
        labels[apart.topk(self.positives, 0, largest=False).indices] = POSITIVE
        distance, nodule = apart.min(1)
        pointing = (labels == POSITIVE) | (labels == IGNORED) & (distance < MAX_REGRESSION_DISTANCE)
        return labels, torch.where(pointing, nodule, NO_NODULE)
