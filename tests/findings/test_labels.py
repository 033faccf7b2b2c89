import json

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from custom_nets.ct.frames import image_from
from custom_nets.errors import InputError
from custom_nets.findings.labels import Labels
from custom_nets.findings.markups import write_markups
from custom_nets.findings.table import Findings
from tests.support.variants import saved

SPHERES = np.array([[10.0, -20.0, -100.0, 8.0], [22.0, -14.0, -95.0, 6.0]])
IN_RAS = SPHERES * [-1, -1, 1, 1]


def spheres_of(path, scans=("a", "b"), sized=True):
    return Labels(path, scans, sized).findings("a").spheres


def markups(folder, entries, name="a.mrk.json"):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(json.dumps({"markups": entries}), "utf-8-sig")
    return folder / name


def roi(sphere, **more):
    *centre, size = sphere.tolist()
    return {"type": "ROI", "center": centre, "size": [size - 1, size, size + 1], **more}


def points(spheres, *fields, **more):
    placed = [{"position": sphere[:3].tolist(), **own} for sphere, own in zip(spheres, fields, strict=True)]
    return {"type": "Fiducial", "controlPoints": [*placed, {"position": "", "positionStatus": "undefined"}], **more}


def line(sphere):
    ends = sphere[:3] + np.outer([-0.5, 0.5], [0.6, 0.8, 0]) * sphere[3]
    return {"type": "Line", "controlPoints": [{"position": end} for end in ends.tolist()]}


MARKUPS = {
    "rois": [roi(one, coordinateSystem="LPS") for one in SPHERES],
    "rois_in_ras": [roi(one, coordinateSystem="RAS") for one in IN_RAS],
    "an_unplaced_roi": [*map(roi, SPHERES), {"type": "ROI", "center": [0, 0, 0], "size": [0, 0, 0]}],
    "labelled_points": [points(IN_RAS, {"label": "F-1 9x7mm"}, {"description": "0,6 cm"}, coordinateSystem="RAS")],
    "glyphs": [points([one], {}, display={"useGlyphScale": False, "glyphSize": one[3]}) for one in SPHERES],
    "lines": [line(one) for one in SPHERES],
}


@pytest.mark.parametrize("kind", MARKUPS)
def test_markups_give_centres_in_lps_and_sizes(kind, tmp_path):
    assert spheres_of(markups(tmp_path, MARKUPS[kind])) == pytest.approx(SPHERES)


def test_our_own_markups_come_back(tmp_path):
    write_markups(tmp_path / "a/nodules.mrk.json", Findings.of_spheres(SPHERES, 0.7).with_fields(finding=[1, 2]))
    assert spheres_of(tmp_path) == pytest.approx(SPHERES)
    assert Labels(tmp_path, ["a"]).findings("a").column("probability").tolist() == [1, 1]


def test_a_size_is_needed_only_where_it_is_asked_for(tmp_path):
    path = markups(tmp_path, [points(SPHERES, {"label": "8 mm"}, {"label": "F-2"}, display={"glyphSize": 5})])
    with pytest.raises(InputError, match="markup 2 is a point with no size"):
        spheres_of(path)
    (tmp_path / "some.csv").write_text("seriesuid,coordX,coordY,coordZ,diameter_mm\na,1,2,3,8\na,1,2,3,\n")
    (tmp_path / "none.csv").write_text("seriesuid,coordX,coordY,coordZ\na,1,2,3\n")
    for one, sizes in ((path, [8, np.nan]), (tmp_path / "some.csv", [8, np.nan]), (tmp_path / "none.csv", [np.nan])):
        assert spheres_of(one, sized=False)[:, 3] == pytest.approx(sizes, nan_ok=True)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([{"type": "ClosedCurve", "controlPoints": [{"position": [0, 0, 0]}]}], "holds a ClosedCurve"),
        ([roi(SPHERES[0], coordinateSystem="IJK")], "cannot be read as markups"),
        ([roi(SPHERES[0] * np.nan)], "cannot be read as markups"),
    ],
)
def test_other_markups_are_refused(entries, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        spheres_of(markups(tmp_path, entries))


def mask(spheres, values, dtype=np.uint8):
    """On a grid that is turned, mirrored and uneven."""
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec([0.1, 0.2, 0.4]).as_matrix() * [-0.5, 0.6, 0.8]
    affine[:3, 3] = SPHERES[:, :3].mean(0) - affine[:3, :3] @ [30, 30, 30]
    world = np.moveaxis(np.indices((60, 60, 60))[::-1], 0, -1) @ affine[:3, :3].T + affine[:3, 3]
    voxels = np.zeros(world.shape[:3], dtype)
    for sphere, value in zip(spheres, values, strict=True):
        voxels[np.linalg.norm(world - sphere[:3], axis=-1) < sphere[3] / 2] = value
    return image_from(voxels, affine)


@pytest.mark.parametrize(
    ("name", "values", "dtype"),
    [("a.nii.gz", [1, 1], float), ("a_seg.nrrd", [255, 255], np.uint8), ("a/Segmentation.seg.nrrd", [2, 7], np.int16)],
)
def test_a_mask_gives_a_nodule_and_its_outline_for_each_part(name, values, dtype, tmp_path):
    saved(mask(SPHERES, values, dtype), tmp_path, name)
    found = Findings(sorted(Labels(tmp_path, ["a", "b"]).findings("a"), key=lambda one: one.x))
    assert found.spheres == pytest.approx(SPHERES, abs=0.1)
    for one in found:
        shape = sitk.LabelShapeStatisticsImageFilter()
        shape.Execute(one.outline)
        assert [*shape.GetCentroid(1), 2 * shape.GetEquivalentSphericalRadius(1)] == pytest.approx(
            [*one.centre, one.diameter_mm]
        )


def test_labels_that_touch_and_layers_that_overlap_stay_apart(tmp_path):
    touching = np.array([[12.0, -17.0, -98.0, 8.0], [19.5, -17.0, -98.0, 8.0]])
    assert spheres_of(saved(mask(touching, [1, 2]), tmp_path, "a.nrrd")) == pytest.approx(touching, abs=0.1)
    touching[1, 0] = 15
    layers = sitk.Compose([mask([one], [1]) for one in touching])
    assert spheres_of(saved(layers, tmp_path, "a.seg.nrrd")) == pytest.approx(touching, abs=0.1)


def test_a_speck_is_named_and_an_empty_or_tiny_mask_is_read(tmp_path, caplog):
    with_speck = SPHERES - [[0, 0, 0, 0], [0, 0, 0, 4.8]]
    assert spheres_of(saved(mask(with_speck, [1, 1]), tmp_path, "a.nrrd")) == pytest.approx(SPHERES[:1], abs=0.1)
    assert "left out a speck" in caplog.text
    for value, count in ((0, 0), (1, 1)):
        assert len(spheres_of(saved(sitk.Image(1, 1, 1, sitk.sitkUInt8) + value, tmp_path, "a.seg.nrrd"))) == count


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (mask(SPHERES, [0.3, 0.9], float), "is no mask"),
        (mask(SPHERES, [-1000, 40], np.int16), "is no mask"),
        (image_from(np.ones((30, 30, 30), np.uint8), np.diag([5, 5, 5, 1])), "no organs"),
    ],
)
def test_what_is_no_mask_of_nodules_is_refused(image, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        spheres_of(saved(image, tmp_path, "a.nii"))


def test_a_file_finds_its_scan_by_name_by_folder_or_as_the_only_one(tmp_path):
    for name in ("a.mrk.json", "b/R.mrk.json", "b/R_1.mrk.json", "elsewhere/R.mrk.json"):
        markups(tmp_path, [roi(SPHERES[0])], name)
    labels = Labels(tmp_path, ["a", "b", "c"])
    assert ([len(labels.findings(one)) for one in "abc"], labels.unmatched) == ([1, 2, 0], 1)
    assert len(spheres_of(tmp_path / "elsewhere/R.mrk.json", scans=["a"])) == 1
    with pytest.raises(InputError, match="matches a scan"):
        spheres_of(tmp_path / "elsewhere/R.mrk.json")
    (tmp_path / "c.fcsv").write_text("# Markups fiducial file")
    with pytest.raises(InputError, match=r"c\.fcsv is not read as labels"):
        spheres_of(tmp_path)


@pytest.mark.parametrize("typed", ["LIDC-IDRI-0010_seg", "lidc_idri_10", "LIDC-IDRI-0010 ct.nii", "0010"])
def test_a_near_miss_is_refused_even_if_the_scan_has_other_rows(typed, tmp_path):
    rows = (f"{one},1,2,3,4" for one in ("LIDC-IDRI-0010", "LIDC-IDRI-0100", typed))
    (tmp_path / "a.csv").write_text("\n".join(["seriesuid,coordX,coordY,coordZ,diameter_mm", *rows]))
    with pytest.raises(InputError, match="where the scans have LIDC-IDRI-0010"):
        Labels(tmp_path / "a.csv", ["LIDC-IDRI-0010", "LIDC-IDRI-0011"])
