"""From a detector's output to marks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from monai.data.box_utils import box_iou, non_max_suppression
from torch import Tensor

from custom_nets.detection.anchors import anchor_grid, decode, per_anchor, to_corners

MAX_ANCHORS = 3000


@dataclass(frozen=True)
class Decoder:
    """Thresholding, non-maximum suppression and voting.

    Attributes:
        min_probability: anchors below it are dropped.
        nms_iou: boxes that overlap more are one finding.
        votes: a finding's position, size and probability are the mean of this many of its best anchors.
        max_marks: the most marks a scan.
    """

    min_probability: float
    nms_iou: float
    votes: int = 1
    max_marks: int = 100

    def __call__(self, output: Tensor, anchor_diameters: Sequence[float]) -> np.ndarray:
        """(1, 5 anchors, X/4, Y/4, Z/4) to (N, 5) marks in the input's index frame, best first."""
        (predictions,) = per_anchor(output)
        logits, chosen = predictions[:, 0].topk(min(MAX_ANCHORS, len(predictions)))
        scores = logits.double().sigmoid()
        chosen, scores = chosen[scores > self.min_probability], scores[scores > self.min_probability]
        if not len(chosen):
            return np.empty((0, 5))
        spheres = decode(predictions[chosen, 1:], anchor_grid(output.shape[2:], anchor_diameters)[chosen])
        corners = to_corners(spheres)
        kept = non_max_suppression(corners, scores.float(), self.nms_iou, max_proposals=3 * self.max_marks // 2)
        members = torch.as_tensor(box_iou(corners[kept], corners)) > self.nms_iou
        members &= members.cumsum(0) == 1  # an anchor votes for the best finding that it overlaps
        weights = scores * (members & (members.cumsum(1) <= self.votes))
        total = weights.sum(1, keepdim=True)
        marks = torch.cat([weights @ spheres.double() / total, total / self.votes], 1)[total[:, 0] > 0]
        return best_first(marks.numpy())[: self.max_marks]


def best_first(marks: np.ndarray) -> np.ndarray:
    return marks[np.argsort(-marks[:, 4], kind="stable")]
