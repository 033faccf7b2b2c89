import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from custom_nets.ct.closeups import points_of
from custom_nets.ct.frames import affine_of, image_from
from custom_nets.findings.label_map import label_map, outline_in
from custom_nets.findings.table import Findings
from tests.support.outlines import ball


def grid(steps):
    affine = np.eye(4)
    affine[:3] = np.column_stack([steps, -np.dot(steps, [30, 35, 12])])
    return image_from(np.zeros((24, 70, 60), np.int16), affine)


def world_points(labels, number):
    index = np.argwhere(number == sitk.GetArrayFromImage(labels).T)
    return index @ affine_of(labels)[:3, :3].T + labels.GetOrigin()


@pytest.mark.parametrize(
    "steps",
    [np.diag([0.7, 0.6, 1.25]), np.diag([-0.7, 0.6, -1.25]), [[0, 0, 1.5], [0.7, 0, 0.4], [0, -0.6, 0]]],
    ids=["plain", "flipped", "sagittal and sheared"],
)
def test_labels_keep_place_and_volume(steps):
    findings = Findings([ball((4.2, -6.1, 3.3), 12, 1), ball((-8, 7, -4), 8, 300)])
    labels = label_map(grid(steps), findings)
    assert affine_of(labels) == pytest.approx(affine_of(grid(steps)))
    for one in findings:
        points = world_points(labels, one.finding)
        assert points.mean(0) == pytest.approx(one.centre, abs=0.15)
        assert len(points) * abs(np.linalg.det(steps)) == pytest.approx(one.volume_mm3, rel=0.08)


@given(st.floats(-5, 5), st.floats(0.9, 4))
def test_a_finding_between_thick_slices_is_drawn_on_the_nearer(z, diameter):
    points = world_points(label_map(grid(np.diag([1, 1, 5])), Findings([ball((0.5, 0.5, z), diameter)])), 1)
    assert points.mean(0)[:2] == pytest.approx([0.5, 0.5], abs=0.6)
    assert abs(points[0, 2] - z) <= 2.7


def test_no_finding_is_painted_over():
    findings = Findings([ball((0, 0, 0), 4, 1), ball((0, 0, 0), 4, 2), ball((0, 0, 0), 15, 3), ball((9, 9, 0), 4, 4)])
    labels = label_map(grid(np.eye(3)), findings)
    assert np.unique(sitk.GetArrayFromImage(labels)).tolist() == [0, 1, 2, 3, 4]


def test_an_outline_is_cut_from_a_label_map_and_stays_in_its_place():
    labels = sitk.Image(40, 30, 20, sitk.sitkUInt8)
    labels.SetOrigin((5, -7, 90)), labels.SetSpacing((0.5, 1, 2))
    labels[10:14, 3:9, 15:17] = 2
    outline = outline_in(labels, 2)
    assert outline.GetSize() == (6, 8, 4)
    assert points_of(outline) == pytest.approx(points_of(labels))
    assert outline_in(labels, 1) is None
