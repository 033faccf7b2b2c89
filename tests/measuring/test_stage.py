import math

import numpy as np
import pytest
import SimpleITK as sitk

from custom_nets import InputError, NoduleDetector
from custom_nets.ct.frames import grid_image
from custom_nets.ct.scans import read_scan
from custom_nets.findings.table import Findings, Nodule
from custom_nets.measuring.categories import scan_lung_rads
from custom_nets.measuring.stages import LeaveOutSmall
from custom_nets.workflows.bundles import stage_of
from scripts.sphere_phantom import sphere_phantom
from tests.support.phantoms import NODULE, phantom


@pytest.fixture(scope="module")
def measure():
    stage = stage_of("nodule_segmentation")

    def measured(image, marks, diameter_mm=0):
        findings = marks if isinstance(marks, Findings) else Findings.at(marks, diameter_mm, 1)
        return stage({"scan": read_scan(image), "findings": findings})["findings"]

    return measured


def ball_mm3(diameter):
    return math.pi / 6 * diameter**3


@pytest.mark.parametrize("setting", ["free", "vessel", "wall"])
@pytest.mark.parametrize(("diameter", "slice_mm", "tolerance"), [(5, 0.6, 0.2), (10, 2.5, 0.2), (24, 1.25, 0.1)])
def test_a_sphere_is_measured_from_a_bare_point_off_its_centre(measure, diameter, slice_mm, tolerance, setting):
    (found,) = measure(sphere_phantom([(0, 0, 0, diameter)], slice_mm, setting), [diameter / 4, 0, 0])
    assert found.volume_mm3 == pytest.approx(ball_mm3(diameter), rel=tolerance)
    assert found.mean_mm == pytest.approx(diameter, rel=0.15)
    assert np.linalg.norm(found.centre) < 0.7 and max(found.outline.GetSpacing()) <= 0.5
    assert (found.density, found.calcified, found.spiculated, found.solid_mm) == ("solid", False, False, None)
    assert -400 < found.mean_hu < 40 and 1 <= found.suspicion <= 5


def test_size_depends_neither_on_the_given_diameter_nor_on_how_the_scan_is_stored(measure):
    image = sphere_phantom([(0, 0, 0, 9)])
    volumes = {measure(image, [0, 0, 0], given)[0].volume_mm3 for given in (0, 4, 9, 25)}
    assert len(volumes) == 1
    assert measure(sitk.DICOMOrient(image, "IRA"), [0, 0, 0])[0].volume_mm3 == pytest.approx(volumes.pop(), rel=0.01)


@pytest.mark.parametrize("spheres", [[(0, 0, 0, 8), (7.5, 0, 0, 8)], [(0, 0, 0, 18), (0, 11.5, 0, 6)]])
def test_two_touching_nodules_get_two_outlines(measure, spheres):
    first, second = found = measure(sphere_phantom(spheres), np.array(spheres)[:, :3])
    assert found.spheres == pytest.approx(np.array(spheres), abs=0.8)
    shared = sitk.Resample(first.outline, second.outline, interpolator=sitk.sitkNearestNeighbor) & second.outline
    assert not sitk.GetArrayViewFromImage(shared).any()


def test_two_marks_on_one_nodule_give_one_whole_finding(measure):
    (found,) = measure(sphere_phantom([(0, 0, 0, 18)]), Findings.at([[4, 0, 0], [-4, 2, 0]], 8, [0.9, 0.7]))
    assert (found.probability, found.diameter_mm) == (0.9, pytest.approx(18, abs=0.7))


def test_a_mark_just_beside_a_nodule_takes_no_part_of_it(measure):
    whole, _ = measure(sphere_phantom([(0, 0, 0, 16)]), [[-4, 0, 0], [9.2, 0, 0]])
    assert (whole.diameter_mm, whole.lung_rads) == (pytest.approx(16, abs=0.7), "4B")


def test_a_mark_in_clear_lung_is_neither_lost_nor_moved_to_a_neighbour(measure):
    mark = Nodule(12, 0, 0, 5, 0.8)
    (found,) = measure(sphere_phantom([(0, 0, 0, 10)]), Findings([mark]))
    assert found == mark.with_fields(lung_rads="0") and found.outline is None
    assert measure(sphere_phantom([(0, 0, 0, 10)]), Findings()) == ()


@pytest.mark.parametrize(
    ("spheres", "density", "solid_mm", "lung_rads"),
    [
        ([(0, 0, 0, 14, -600)], "non-solid", None, "2"),
        ([(0, 0, 0, 16, -600), (0, 0, 0, 7)], "part-solid", pytest.approx(7, abs=0.8), "4A"),
        ([(0, 0, 0, 10, 800)], "solid", None, "1"),
        ([(0, 0, 0, 18), (6, 0, 0, 3, 800)], "solid", None, "4B"),
    ],
)
def test_what_a_nodule_is_made_of_decides_its_category(measure, spheres, density, solid_mm, lung_rads):
    (found,) = measure(sphere_phantom(spheres), [0, 0, 0])
    assert (found.density, found.solid_mm, found.lung_rads) == (density, solid_mm, lung_rads)


def test_a_mass_is_measured_by_its_own_outline(measure):
    inside = np.linalg.norm(np.indices((17, 17, 17)) - 8, axis=0) < 7
    mass = Nodule(0, 0, 0, 30, 0.9, kind="mass", outline=grid_image(inside.astype(np.uint8), np.full(3, -24.0), 3))
    (found,) = measure(sphere_phantom([(0, 0, 0, 44)], 3), Findings([mass]))
    assert found.volume_mm3 == pytest.approx(inside.sum() * 27, rel=0.06)
    assert (found.mean_mm, found.mean_hu) == (pytest.approx(42, abs=2.5), pytest.approx(30, abs=30))
    assert found.outline is mass.outline and found.lung_rads == "4B"


def test_min_mm_leaves_out_only_nodules_that_were_measured_smaller():
    plain = Nodule(0, 0, 0, 3, 0.9)
    under, *kept = plain.with_fields(mean_mm=5.9), plain.with_fields(mean_mm=6), plain, plain.with_fields(kind="mass")
    data = LeaveOutSmall("6")({"findings": Findings([under, *kept])})
    assert (list(data["findings"]), list(data["too_small"])) == (kept, [under])
    with pytest.raises(InputError, match="0 mm or more"):
        LeaveOutSmall(math.nan)


def test_detection_measures_and_a_nodule_under_min_mm_still_decides_the_category():
    result = NoduleDetector("msa", min_mm=12).examine(phantom())
    assert not result.findings
    assert result.too_small.spheres[0] == pytest.approx(NODULE, abs=0.5)
    assert scan_lung_rads(result).value in ("3", "4A")
