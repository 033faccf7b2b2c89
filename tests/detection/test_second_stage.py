import numpy as np
import pytest
import torch
from scipy.special import expit, logit

from custom_nets.ct.frames import Volume
from custom_nets.ct.intensity import Intensity
from custom_nets.detection.second_stage import SecondStage
from custom_nets.findings.table import Findings


class Corner(torch.nn.Module):
    """Its logit is ten times a crop's first voxel, so over all flips it sees the mean of the eight corners."""

    crop_size = 3

    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.tensor(10.0))

    def forward(self, crops):
        return self.gain * crops[:, :, 0, 0, 0]


def test_plausible_marks_get_the_mean_over_flips_blended_with_the_detectors_score():
    hu = np.random.default_rng(0).integers(0, 100, (20, 20, 20)).astype(np.int16)
    hu[14, 14, 14] = -1000
    marks = Findings.at([[15, 15, 15], [5, 5, 5], [9, 8, 7]], 5, [0.9, 0.8, 0.1])
    stage = SecondStage(Intensity(-1000, 1000), flips=8, detector_weight=0.25, fast=False)
    rescored = stage.rescore(Corner(), Volume(hu, None, np.eye(4)), marks)
    logits = np.array([hu[4:7:2, 4:7:2, 4:7:2].mean(), hu[8:11:2, 7:10:2, 6:9:2].mean(), -1000]) / 100
    assert rescored.spheres == pytest.approx(marks.spheres[[1, 2, 0]])
    assert rescored.column("probability") == pytest.approx(
        expit(0.75 * logits + 0.25 * logit([0.8, 0.1, 0.9])), rel=1e-3
    )
    assert stage.rescore(Corner(), Volume(hu, None, np.eye(4)), Findings()) == ()


def test_a_scans_edge_is_drawn_out_and_not_mirrored():
    hu, classifier = np.zeros((9, 9, 9), np.int16), Corner()
    hu[0], classifier.crop_size = 100, 7
    stage = SecondStage(Intensity(-1000, 1000), fast=False)
    (rescored,) = stage.score(classifier, Volume(hu, None, np.eye(4)), Findings.at([0, 4, 4], 5, 0))
    assert rescored.probability == pytest.approx(expit(1), rel=1e-3)
