"""Scoring marks with the false-positive classifier."""

from itertools import product

import numpy as np
import torch
from scipy.special import expit, logit

from custom_nets.ct.cropping import MASS_DIAMETER_MM, Crop
from custom_nets.ct.frames import Volume, world_to_index
from custom_nets.ct.intensity import Intensity
from custom_nets.findings.table import Findings, Nodule
from custom_nets.networks.classifier import CandidateClassifier
from custom_nets.networks.runner import Runner

FLIPS = sorted(product((0, 1), repeat=3), key=lambda flip: sum(flip) % 2)
VOXELS_PER_BATCH = 2**20


class SecondStage:
    """Gives marks new probabilities.

    Args:
        intensity: the classifier's.
        flips: the classifier's logit is its mean over this many mirror images, 1 to 8.
        detector_weight: the first stage's share of the final logit.
        coarse_masses: look at masses in half resolution, for a classifier that was trained so.
        flip_above: a mark that is less likely than this at first sight is not looked at again.
    """

    def __init__(
        self,
        intensity: Intensity,
        flips: int = 1,
        detector_weight: float = 0,
        coarse_masses: bool = False,
        fast: bool = True,
        flip_above: float = 0.05,
    ) -> None:
        self.intensity, self.flips, self.detector_weight = intensity, flips, detector_weight
        self.coarse_masses, self.flip_above, self._run = coarse_masses, flip_above, Runner(fast)

    def rescore(self, classifier: CandidateClassifier, volume: Volume, marks: Findings) -> Findings:
        """A detector's marks with both stages' scores blended, best first."""
        return self._blended(classifier, volume, marks, self.detector_weight)

    def score(self, classifier: CandidateClassifier, volume: Volume, places: Findings) -> Findings:
        """Any places with the classifier's own probability, best first."""
        return self._blended(classifier, volume, places, 0)

    def _blended(self, classifier: CandidateClassifier, volume: Volume, marks: Findings, weight: float) -> Findings:
        first_stage = weight * logit(marks.column("probability").clip(1e-6, 1 - 1e-6))
        logits = self._logits(classifier, volume, marks, FLIPS[:1])
        if self.flips > 1:
            plausible = expit(first_stage + (1 - weight) * logits) > self.flip_above
            others = self._logits(classifier, volume, marks.where(plausible), FLIPS[1 : self.flips])
            logits[plausible] += (others - logits[plausible]) * (self.flips - 1) / self.flips
        return marks.with_fields(probability=expit(first_stage + (1 - weight) * logits)).best_first()

    def _logits(
        self, classifier: CandidateClassifier, volume: Volume, marks: Findings, flips: list[tuple[int, ...]]
    ) -> np.ndarray:
        """(N,) each mark's mean logit over the flips."""
        logits = np.empty(len(marks))
        batch_size = max(1, VOXELS_PER_BATCH // classifier.crop_size**3 // len(flips))
        for start in range(0, len(marks), batch_size):
            batch = slice(start, start + batch_size)
            crops = self.intensity.scaled(
                torch.stack([self._cut(volume, one, classifier.crop_size) for one in marks[batch]])
            )
            views = torch.cat([crops.flip([axis + 1 for axis in range(3) if flip[axis]]) for flip in flips])
            logits[batch] = self._run(classifier, views[:, None]).reshape(len(flips), -1).mean(0).numpy()
        return logits

    def _cut(self, volume: Volume, mark: Nodule, size: int) -> torch.Tensor:
        coarse = self.coarse_masses and mark.diameter_mm > MASS_DIAMETER_MM
        (centre,) = world_to_index(mark.centre[None], volume.affine)
        return Crop(centre, np.eye(3) * (2 if coarse else 1), size, coarse).cut(volume, self.intensity, mirrored=False)
