"""Scoring candidates with the false-positive classifier."""

from itertools import product

import numpy as np
import torch
from scipy.special import expit, logit

from custom_nets.ct.cropping import MASS_DIAMETER_MM, Crop
from custom_nets.ct.frames import Volume
from custom_nets.ct.intensity import Intensity
from custom_nets.detection.decoding import best_first
from custom_nets.detection.runner import Runner
from custom_nets.networks.classifier import CandidateClassifier

FLIPS = sorted(product((0, 1), repeat=3), key=lambda flip: sum(flip) % 2)
VOXELS_PER_BATCH = 2**20
WORTH_FLIPPING = 0.05
"""A mark that is less likely than this at first sight is not looked at again."""


class SecondStage:
    """Gives marks new probabilities.

    Args:
        intensity: the classifier's.
        flips: the classifier's logit is its mean over this many mirror images, 1 to 8.
        detector_weight: the first stage's share of the final logit.
        coarse_masses: look at masses in half resolution, for a classifier that was trained so.
    """

    def __init__(
        self,
        intensity: Intensity,
        flips: int = 1,
        detector_weight: float = 0,
        coarse_masses: bool = False,
        fast: bool = True,
    ) -> None:
        self.intensity, self.flips, self.detector_weight = intensity, flips, detector_weight
        self.coarse_masses = coarse_masses
        self._run = Runner(intensity, fast)

    def __call__(self, classifier: CandidateClassifier, volume: Volume, marks: np.ndarray) -> np.ndarray:
        """(N, 5) marks in the volume's index frame, rescored and best first. (N, 4) spheres get their first score."""
        weight = self.detector_weight if marks.shape[1] == 5 else 0
        first_stage = weight * logit(marks[:, -1].clip(1e-6, 1 - 1e-6))
        logits = self._logits(classifier, volume, marks, FLIPS[:1])
        if self.flips > 1:
            plausible = expit(first_stage + (1 - weight) * logits) > WORTH_FLIPPING
            others = self._logits(classifier, volume, marks[plausible], FLIPS[1 : self.flips])
            logits[plausible] += (others - logits[plausible]) * (self.flips - 1) / self.flips
        return best_first(np.column_stack([marks[:, :4], expit(first_stage + (1 - weight) * logits)]))

    def _logits(
        self, classifier: CandidateClassifier, volume: Volume, marks: np.ndarray, flips: list[tuple[int, ...]]
    ) -> np.ndarray:
        """(N,) each mark's mean logit over the flips."""
        logits = np.empty(len(marks))
        batch_size = max(1, VOXELS_PER_BATCH // classifier.crop_size**3 // len(flips))
        for start in range(0, len(marks), batch_size):
            batch = slice(start, start + batch_size)
            crops = torch.stack([self._cut(volume, mark, classifier.crop_size) for mark in marks[batch]])
            views = torch.cat([crops.flip([axis + 1 for axis in range(3) if flip[axis]]) for flip in flips])
            logits[batch] = self._run(classifier, views).reshape(len(flips), -1).mean(0).numpy()
        return logits

    def _cut(self, volume: Volume, mark: np.ndarray, size: int) -> torch.Tensor:
        coarse = self.coarse_masses and mark[3] > MASS_DIAMETER_MM
        crop = Crop(mark[:3], np.eye(3) * (2 if coarse else 1), size, coarse)
        return crop.cut(volume, self.intensity, mirrored=False)
