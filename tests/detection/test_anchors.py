import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from custom_nets.detection.anchors import anchor_grid, decode, encode, to_corners, to_spheres
from custom_nets.detection.decoding import MarkDecoder
from custom_nets.detection.matching import IGNORED, NEGATIVE, POSITIVE, IoUMatcher, NearestMatcher
from custom_nets.detection.objective import DetectionObjective, HardNegatives
from custom_nets.detection.targets import AnchorTargets
from custom_nets.losses.multitask import MultiTaskLoss

ANCHORS = anchor_grid((8, 8, 8), (5, 10, 20))
spheres = st.tuples(*[st.floats(4, 27, width=32)] * 3, st.floats(3, 40, width=32))


def targets(diameters, matcher, nodules=(), ignored=()):
    boxes, ignored = (to_corners(torch.tensor(list(rows)).reshape(-1, 4)) + 0.5 for rows in (nodules, ignored))
    sample = {"image": torch.zeros(1, 32, 32, 32), "box": boxes, "ignored_box": ignored}
    return AnchorTargets(diameters, matcher)([sample])["label"]


def test_anchors_are_5_10_and_20_mm_at_cell_centres():
    assert to_spheres(ANCHORS[:4]).tolist() == [[1.5, 1.5, 1.5, d] for d in (5, 10, 20)] + [[1.5, 1.5, 5.5, 5]]


def test_coding_is_equation_7():
    offsets = encode(torch.tensor([[12.0, 7, 10, 20]]), to_corners(torch.tensor([[10.0, 10, 10, 10]])))
    assert offsets[0].tolist() == pytest.approx([0.2, -0.3, 0, math.log(2)])


@given(spheres, st.integers(0, len(ANCHORS) - 1))
def test_decoding_undoes_encoding(sphere, anchor):
    anchors = ANCHORS[anchor : anchor + 1]
    assert decode(encode(torch.tensor([sphere]), anchors), anchors)[0].tolist() == pytest.approx(sphere, abs=1e-3)


def test_iou_thresholds():
    # Against a 10 mm cube, these shifts overlap by 0.67, 0.43, 0.026 and 0.01.
    anchors = to_corners(torch.tensor([[shift, 0, 0, 10] for shift in (0, 2, 4, 9.5, 9.8)]))
    labels, _ = IoUMatcher()(anchors, torch.tensor([[0.0, 0, 0, 10]]))
    assert labels.tolist() == [POSITIVE, POSITIVE, IGNORED, IGNORED, NEGATIVE]


@given(spheres, st.sampled_from([IoUMatcher(), NearestMatcher()]))
def test_every_nodule_has_a_positive_anchor_nearby(sphere, matcher):
    labels, nodule = matcher(ANCHORS, torch.tensor([sphere]))
    assert (to_spheres(ANCHORS[labels == POSITIVE])[:, :3] - torch.tensor(sphere[:3])).norm(dim=1).min() < 3.6
    assert (nodule[labels == POSITIVE] == 0).all()


def test_excluded_findings_are_neither_positive_nor_negative_and_a_nodule_wins():
    ignored = [(5.5, 5.5, 5.5, 6), (21.5, 21.5, 21.5, 10)]
    label = targets([10], NearestMatcher(), [(5.5, 5.5, 5.5, 6)], ignored)
    cells = ((1, 1, 1), (5, 5, 5), (1, 6, 1))
    assert [label["positive"].reshape(8, 8, 8)[cell] for cell in cells] == [True, False, False]
    assert [label["negative"].reshape(8, 8, 8)[cell] for cell in cells] == [False, False, True]
    assert label["offsets"].reshape(8, 8, 8, 4)[1, 1, 1].tolist() == pytest.approx([0, 0, 0, math.log(0.6)])


def test_a_crop_without_nodules_counts_its_two_hardest_negatives():
    output = torch.full((1, 15, 8, 8, 8), -9.0)
    output[0, 0, 1, 2, 3], output[0, 5, 4, 4, 4], output[0, 10, 0, 0, 0] = 1, 0, -1
    loss = DetectionObjective(MultiTaskLoss(), HardNegatives(0, 2))(output, targets((5, 10, 20), IoUMatcher()))
    assert loss.item() == pytest.approx(0.5 * (math.log(1 + math.e) + math.log(2)) / 2)


def test_neighbouring_anchors_merge_and_far_cells_decode_exactly_from_bfloat16():
    output = torch.zeros(1, 5, 100, 2, 2)
    output[0, 0] = -20
    output[0, :, 97, 0, 1], output[0, :, 98, 0, 1] = torch.tensor([[2, 0.125, 0, 0, 0], [2, -0.25, 0, 0, 0]])
    (mark,) = MarkDecoder(0.1, 0.1, votes=2)(output.bfloat16(), [10], np.eye(4))
    assert [*mark.centre, mark.diameter_mm, mark.probability] == pytest.approx(
        [(389.5 + 1.25 + 393.5 - 2.5) / 2, 1.5, 5.5, 10, 1 / (1 + math.exp(-2))]
    )
