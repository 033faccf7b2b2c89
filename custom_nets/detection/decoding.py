"""From a detector's output to marks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from monai.data.box_utils import box_iou
from torch import Tensor

from custom_nets.ct.frames import index_to_world
from custom_nets.detection.anchors import anchor_grid, decode, per_anchor, to_corners
from custom_nets.findings.table import Findings

MAX_MARKS = 2000
"""Bounds the time that a broken network takes. A scan that reaches it is incomplete."""
ANCHORS_PER_MARK = 30


@dataclass(frozen=True)
class MarkDecoder:
    """Thresholding, non-maximum suppression and voting.

    Attributes:
        min_probability: anchors below it are dropped.
        nms_iou: boxes that overlap more are one mark.
        votes: a mark's position, size and probability are the mean of this many of its best anchors.
    """

    min_probability: float
    nms_iou: float
    votes: int = 1

    def __call__(
        self, output: Tensor, anchor_diameters: Sequence[float], affine: np.ndarray, max_marks: int = MAX_MARKS
    ) -> Findings:
        """(1, 5 anchors, X/4, Y/4, Z/4) to marks, best first. `affine` leads from the input's index to the world."""
        (logits,), (offsets,) = per_anchor(output)
        scores = logits.double().sigmoid()
        (chosen,) = torch.nonzero(scores > self.min_probability, as_tuple=True)
        if not len(chosen):
            return Findings()
        chosen = chosen[scores[chosen].argsort(descending=True, stable=True)[: ANCHORS_PER_MARK * max_marks]]
        spheres = decode(offsets[chosen], anchor_grid(output.shape[2:], anchor_diameters)[chosen])
        scores, voted, probabilities = scores[chosen], [], []
        # Voting can change the order, so some more are made than are kept.
        for voters in self._clusters(to_corners(spheres), math.ceil(1.5 * max_marks)):
            voted.append(np.average(spheres[voters].double(), 0, scores[voters]))
            probabilities.append(scores[voters].sum().item() / self.votes)
        return Findings.of_spheres(index_to_world(np.array(voted), affine), probabilities).best_first(max_marks)

    def _clusters(self, corners: Tensor, count: int) -> list[Tensor]:
        """The voters of each mark, among boxes that are sorted best first. MONAI's suppression forgets the losers."""
        left, clusters = torch.arange(len(corners)), list[Tensor]()
        while len(left) and len(clusters) < count:
            merged = torch.as_tensor(box_iou(corners[left[:1]], corners[left]))[0] > self.nms_iou
            merged[0] = True
            clusters.append(left[merged][: self.votes])
            left = left[~merged]
        return clusters
