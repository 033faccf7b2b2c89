"""What the lung field makes of whole, partial and sick phantoms, and of scans without a chest."""

import numpy as np
import pytest
import SimpleITK as sitk
from monai.transforms import SpatialCropd

from custom_nets import InputError, NoduleDetector
from custom_nets.ct.frames import grid_image
from custom_nets.ct.lungs import search_region
from custom_nets.ct.scans import read_scan
from custom_nets.datasets.phantom import chest_phantom
from custom_nets.detection.completeness import CheckCompleteness
from custom_nets.detection.lung_field import AssignSides
from custom_nets.detection.masses import ReportMasses
from custom_nets.detection.stages import ReadScan, ResampleLungs, apply_stages
from custom_nets.findings.table import Findings
from custom_nets.workflows.bundles import load_config
from custom_nets.workflows.lung_field import shipped_stage
from custom_nets.workflows.shipped import shipped_bundle
from scripts import other_anatomy
from tests.support.dicom import slices_of, write_slices
from tests.support.phantoms import CENTRE, NODULE, phantom, with_voxels
from tests.support.variants import OTHER_VOXELS, SAME_VOXELS, right_lung, saved, slab

VARIANTS = SAME_VOXELS | OTHER_VOXELS


def examined(scan, marks=(), transforms=()):
    """The lung field's stages, with given marks in place of a detector's."""
    stages = [ReadScan(), shipped_stage(), ResampleLungs(), *transforms]
    stages += [ReportMasses(), AssignSides(), CheckCompleteness()]
    marks = np.reshape(marks, (-1, 5))
    return apply_stages(stages, {"image": scan, "findings": Findings.at(marks[:, :3], marks[:, 3], marks[:, 4])})


def reasons(scan, **options):
    return " ".join(examined(scan, **options)["incomplete"])


@pytest.mark.parametrize("scale", [0.45, 0.6, 0.85, 1])
def test_a_healthy_phantom_is_complete_and_has_no_mass(scale):
    data = examined(chest_phantom([], scale=scale, spacing=(1.5, 1.5, 2)))
    assert (data["incomplete"], data["findings"]) == ([], ())


@pytest.mark.parametrize(
    "variant", ["prone", "other_axis_order", "padding_3024", "extra_air", "neck_to_pelvis", *OTHER_VOXELS]
)
def test_the_same_side_and_no_mass_however_the_scan_is_stored(variant, tmp_path):
    data = examined(VARIANTS[variant](phantom(), tmp_path), [*NODULE, 0.9])
    assert data["incomplete"] == []
    assert [(one.kind, one.side) for one in data["findings"]] == [("nodule", "right")]


def test_sides_are_the_patients_and_unknown_far_from_the_lungs():
    places = CENTRE + np.array([[-40, 10, 10], [40, 10, 10], [0, 0, 200]])
    marks = np.column_stack([places, [6] * 3, [0.9] * 3])
    assert [one.side for one in examined(phantom(), marks)["findings"]] == ["right", "left", None]


def test_one_lung_keeps_its_side_and_the_other_is_missing():
    data = examined(right_lung(phantom()), [*NODULE, 0.9])
    assert data["findings"][0].side == "right"
    assert "The left lung is missing" in data["incomplete"][0]


def test_a_slab_and_a_scan_without_the_bases_are_cut_short():
    assert "Both lungs are cut short" in reasons(slab(phantom(), NODULE[:3]))
    assert "Both lungs are cut short" in reasons(phantom()[:, :, 45:])


def test_slices_over_5_mm_are_incomplete_even_without_a_field(tmp_path):
    assert reasons(sitk.BinShrink(phantom(), [1, 1, 4])) == ""
    thick = sitk.BinShrink(phantom(), [2, 2, 6])
    assert "7.5 mm thick" in reasons(thick)
    assert "7.5 mm thick" in NoduleDetector("msa", lungs="none").examine(thick[20:60, 30:70]).incomplete[0]
    overlapping = slices_of(sitk.BinShrink(phantom(), [2, 2, 2]))
    for one in overlapping:
        one.SliceThickness = 8
    assert "8 mm thick" in reasons(write_slices(overlapping, tmp_path))


def test_a_gap_that_could_hide_a_nodule_is_incomplete(tmp_path):
    slices = slices_of(phantom())
    assert reasons(write_slices(slices[:66] + slices[69:], tmp_path)).startswith("Up to 3.75 mm between two slices")


def test_a_filled_lung_is_one_mass_and_is_searched(detector):
    image = chest_phantom([], scale=0.85, spacing=(1.5, 1.5, 2))
    voxels = sitk.GetArrayFromImage(image)
    y, x = np.ogrid[-1 : 1 : voxels.shape[1] * 1j, -1 : 1 : voxels.shape[2] * 1j]
    filled = (x > 0) & ((x / 0.9) ** 2 + (y / 0.85) ** 2 < 1) & (voxels < -100)
    voxels[filled] = 35
    data = detector.run_stages(with_voxels(image, voxels))
    (mass,) = data["findings"].where(data["findings"].column("kind") == "mass")
    assert mass.side == "left"
    # Nothing shows where this lung ends and its wall begins.
    assert mass.diameter_mm == pytest.approx(np.cbrt(6 / np.pi * 4.5 * filled.sum()), rel=0.2)
    assert "The left lung is largely airless" in data["incomplete"][0]
    assert data["searched"].covers(np.array([[58.0, 0, 0], [90, 0, -40]])).all()


def test_marks_in_a_mass_merge_into_it_and_one_beside_it_stays():
    image = chest_phantom([(-62, 12, 10, 50)], scale=0.85, spacing=(1.5, 1.5, 2))
    marks = [(-50, 20, 20, 12, 1), (-75, 0, 10, 20, 0.6), (-62, 12, 42, 6, 0.7)]
    beside, mass = examined(image, marks)["findings"]
    assert (beside.kind, beside.z) == ("nodule", 42)
    assert (mass.kind, mass.side, mass.probability) == ("mass", "right", 1)
    assert mass.centre == pytest.approx([-62, 12, 10], abs=2)
    assert mass.diameter_mm == pytest.approx(50, rel=0.06)
    assert [mass.outline[mass.outline.TransformPhysicalPointToIndex((-62, 12, z))] for z in (32, 39)] == [1, 0]


def test_a_small_mark_at_its_edge_does_not_stand_for_a_large_lesion():
    image = chest_phantom([(-62, 12, 10, 28)], scale=0.85, spacing=(1.5, 1.5, 2))
    assert [one.kind for one in examined(image, [-62, 12, 23, 4, 0.7])["findings"]] == ["mass"]
    assert [one.kind for one in examined(image, [-62, 12, 10, 26, 0.7])["findings"]] == ["nodule"]


def marks_in_one_lesion(spheres, marks):
    """The findings if the field takes these spheres for one lesion, which the shipped one does only for larger ones."""

    def paint(data):
        field = data["lung_field"]
        world = field.origin + 3 * np.moveaxis(np.indices(field.hu.shape), 0, -1)
        for *centre, diameter in spheres:
            field.lesion[np.linalg.norm(world - centre, axis=-1) < diameter / 2 + 1] = 1
        assert len(field.lesions(1.5)) == 1
        return data

    return examined(chest_phantom(spheres, scale=0.85, spacing=(1.5, 1.5, 2)), marks, [paint])["findings"]


def test_marks_on_two_touching_nodules_stay_two():
    spheres = np.array([(-62, 12, 2, 18), (-62, 12, 19, 18)])
    assert marks_in_one_lesion(spheres, np.column_stack([spheres, [0.9, 0.8]])).spheres == pytest.approx(spheres)


def test_overlapping_marks_merge_and_do_not_swallow_a_neighbour():
    marks = [(-64, 12, 2, 14, 0.9), (-60, 12, 0, 14, 0.7), (-62, 12, 16, 12, 0.8)]
    found = marks_in_one_lesion([(-62, 12, 2, 18), (-62, 12, 16, 12)], marks)
    assert sorted(found.column("probability")) == [0.8, 0.9]


def test_a_chest_is_checked_even_if_everything_is_searched():
    detector = NoduleDetector("msa", lungs="none", threshold=1)
    result = detector.examine(chest_phantom([(-62, 12, 10, 50)], scale=0.7, spacing=(1.5, 1.5, 2)))
    assert (result.status, [one.kind for one in result.findings]) == ("done", ["mass"])
    assert "left lung is missing" in detector.examine(right_lung(phantom())).incomplete[0]


def test_a_mass_is_reported_whatever_the_threshold():
    image = chest_phantom([(-62, 12, 10, 50)], scale=0.7, spacing=(1.5, 1.5, 2))
    result = NoduleDetector("msa", threshold=1).examine(image)
    assert [one.kind for one in result.findings] == ["mass"]
    assert {one.kind for one in result.candidates} == {"nodule"}


def test_lung_that_a_mask_or_a_crop_leaves_out_is_named(tmp_path):
    mask = search_region(read_scan(phantom())).on_image(phantom())
    mask[mask.GetSize()[0] // 2 :, :, 60:] = 0
    result = NoduleDetector("msa", lungs=saved(mask, tmp_path)).examine(phantom())
    assert [reason[:39] for reason in result.incomplete] == ["Part of the left lung was not searched:"]
    assert result.findings[0].side == "right"
    crop = SpatialCropd("image", roi_slices=[slice(60, None), slice(None), slice(None)])
    assert reasons(phantom(), transforms=[crop]).startswith("Part of the right lung was not searched")


def test_the_threshold_mask_is_complete_on_healthy_lungs():
    result = NoduleDetector("msa", lungs="threshold").examine(phantom())
    assert (result.status, result.findings[0].side) == ("done", "right")


@pytest.mark.parametrize("body", [other_anatomy.head, other_anatomy.abdomen, other_anatomy.objects])
def test_a_scan_without_a_chest_is_refused(body):
    rng = np.random.default_rng(1234)
    with pytest.raises(InputError, match=r"no lungs in view.*`--lungs none`"):
        examined(grid_image(other_anatomy.scanned(body(rng), rng), np.zeros(3), 3))


def test_a_users_mask_is_searched_even_where_no_chest_is_recognised(tmp_path):
    cube = phantom()[40:100, 70:125, 50:86]
    result = NoduleDetector("msa", lungs=saved(cube > -2000, tmp_path)).examine(cube)
    assert np.linalg.norm(result.findings[0].centre - NODULE[:3]) < 1
    assert result.incomplete[0].startswith("No lung was recognised")


def test_the_bundle_writes_label_maps_and_overwrites_none(tmp_path):
    def run():
        options = {"dataset_dir": str(saved(phantom(), tmp_path)), "output_dir": str(tmp_path / "out")}
        load_config(shipped_bundle("lung_field"), "inference.json", **options).get_parsed_content("run")

    run()
    labels = sitk.ReadImage(tmp_path / "out/scan.nii.gz")
    assert [labels[labels.TransformPhysicalPointToIndex(np.add(CENTRE, [x, 20, 0]))] for x in (-40, 0, 40)] == [1, 0, 2]
    with pytest.raises((InputError, RuntimeError)) as refusal:
        run()
    assert "may hold corrections" in str(refusal.value.__cause__ or refusal.value)
