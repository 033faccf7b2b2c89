"""The SEG and the SR, read back with pydicom alone, with highdicom, and by dcmtk and dicom3tools."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.sr.codedict import codes

from custom_nets.ct.frames import affine_of, image_from
from custom_nets.ct.image_files import read_image
from custom_nets.ct.scans import read_scan
from custom_nets.findings.result import ScanResult
from custom_nets.findings.table import Findings
from custom_nets.reports.exports import rewrite_exports, write_exports
from tests.support.dicom import PATIENT_ID, PATIENT_NAME, enhanced, slices_of, write_slices
from tests.support.outlines import ball

SEG, SR = "nodules.seg.dcm", "nodules.sr.dcm"
RATED = {"mean_hu": -210.0, "calcified": False, "spiculated": True, "suspicion": 3.4, "lung_rads": "3"}
FINDINGS = Findings(
    [
        ball((6.2, -4.1, 5.3), 9.0, 1, side="left", density="part-solid", solid_mm=4.0, **RATED),
        ball((-9.0, 8.0, 0.0), 5.0, 2, side="right", kind="mass", outline=None),
        ball((-7.0, -9.0, 2.4), 6.0, 3, side="right"),
    ]
)


def series(steps=((0.7, 0, 0), (0, 0.8, 0), (0, 0, 1.25))):
    affine = np.eye(4)
    affine[:3] = np.column_stack([steps, -np.dot(steps, [25, 24, 12])])
    hu = np.random.default_rng(0).integers(-1000, 100, (24, 49, 51), np.int16)
    return slices_of(image_from(hu, affine), "1.2.3")


STORED = {
    "plain": series,
    "enhanced": lambda: enhanced(series()),
    "flipped": lambda: series(np.diag([-0.7, 0.8, -1.25])),
    "tilted": lambda: series([[0.7, 0, 0], [0, 0.8 * np.cos(0.3), 0], [0, 0.8 * np.sin(0.3), 1.25]]),
    "gap": lambda: [one for index, one in enumerate(series()) if index != 2],
}


def export(folder, slices, findings=FINDINGS, threshold=0.25, incomplete=(), **more):
    data = {"scan": read_scan(write_slices(slices, folder / "in")), "findings": findings, "incomplete": incomplete}
    return data["scan"], write_exports(folder, data | more, "msa", threshold, "1.2")


def run(program, path):
    done = subprocess.run([shutil.which(program[0]) or pytest.skip(f"no {program[0]}"), *program[1:], path],
                          capture_output=True, text=True, errors="replace")  # fmt: skip
    return done.stdout + done.stderr


def checked_text(folder):
    """The SR in dcmtk's words, once both objects have passed dciodvfy."""
    for path in folder.glob("*.dcm"):
        verdict = run(["dciodvfy"], path)
        assert {SR: "ComprehensiveSR", SEG: "Segmentation"}[path.name] in verdict
        assert [line for line in verdict.splitlines() if "Error" in line] == []
    dump = run(["dsrdump", "+Pl", "+Pc"], folder / SR)
    assert [line for line in dump.splitlines() if line[:2] in ("E:", "F:")] == []
    return dump


def segment_points(folder, scan):
    """Each segment's pixels in the world, placed by the CT image that each frame refers to."""
    segmentation, points = pydicom.dcmread(folder / SEG), {}
    images = {(one.header().SOPInstanceUID, one.frame + 1): one for one in scan.slices}
    frames = segmentation.pixel_array.reshape(-1, segmentation.Rows, segmentation.Columns)
    for pixels, frame in zip(frames, segmentation.PerFrameFunctionalGroupsSequence, strict=True):
        source = frame.DerivationImageSequence[0].SourceImageSequence[0]
        image = images[source.ReferencedSOPInstanceUID, source.get("ReferencedFrameNumber", 1)]
        assert list(frame.PlanePositionSequence[0].ImagePositionPatient) == pytest.approx(image.position)
        owner = frame if "SegmentIdentificationSequence" in frame else segmentation.SharedFunctionalGroupsSequence[0]
        segment = segmentation.SegmentSequence[owner.SegmentIdentificationSequence[0].ReferencedSegmentNumber - 1]
        points.setdefault(segment.SegmentLabel, []).extend(np.argwhere(pixels.T) @ image.steps.T + image.position)
    shared = segmentation.SharedFunctionalGroupsSequence[0]
    cosines = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))
    assert cosines.T * shared.PixelMeasuresSequence[0].PixelSpacing[::-1] == pytest.approx(image.steps, abs=1e-5)
    return points


def groups_of(folder):
    content = highdicom.sr.srread(folder / SR).content
    groups = content.get_volumetric_roi_measurement_groups() + content.get_planar_roi_measurement_groups()
    return {group.tracking_identifier: group for group in groups}


@pytest.mark.parametrize("stored", STORED)
def test_every_file_puts_each_finding_in_its_place_before_and_after_a_review(stored, tmp_path):
    scan, problems = export(tmp_path, STORED[stored]())
    assert problems == ["Mass 2 has no outline, so outlines.nii.gz lacks it."]
    labels = read_image(tmp_path / "outlines.nii.gz")
    assert affine_of(labels) == pytest.approx(affine_of(scan.image), abs=1e-4)
    headers = {one.header().SOPInstanceUID: one.header() for one in scan.slices}
    for _ in ("written", "rewritten"):
        assert ("up to 2.5 mm apart" in checked_text(tmp_path)) == (stored == "gap")
        points, groups = segment_points(tmp_path, scan), groups_of(tmp_path)
        segmentation = pydicom.dcmread(tmp_path / SEG)
        assert (segmentation.PatientName, segmentation.PatientID) == (PATIENT_NAME, PATIENT_ID)
        assert segmentation.FrameOfReferenceUID == scan.slices[0].header().FrameOfReferenceUID
        for one in FINDINGS[::2]:
            assert np.mean(points[one.name], 0) == pytest.approx(one.centre, abs=0.2)
            assert len(points[one.name]) == (sitk.GetArrayViewFromImage(labels) == one.finding).sum()
            reference = groups[one.name].referenced_segment
            segment = segmentation.SegmentSequence[reference.referenced_segment_numbers[0] - 1]
            assert reference.referenced_sop_instance_uid == segmentation.SOPInstanceUID
            assert segment.TrackingUID == groups[one.name].tracking_uid
        circle = groups["Mass 2"].roi
        on = circle.ContentSequence[0].ReferencedSOPSequence[0]
        header, frame = headers[on.ReferencedSOPInstanceUID], on.get("ReferencedFrameNumber")
        corners = highdicom.spatial.ImageToReferenceTransformer.for_image(header, frame)(circle.value)
        assert circle.GraphicType == "POLYLINE"
        assert corners[:-1].mean(0) == pytest.approx(FINDINGS[1].centre, abs=0.3)
        assert np.linalg.norm(corners - FINDINGS[1].centre, axis=1) == pytest.approx(2.5, abs=0.05)
        assert rewrite_exports(tmp_path, ScanResult("1.2.3", FINDINGS)) == []


def test_the_report_carries_the_measures_and_how_they_were_made(tmp_path):
    export(tmp_path, series())
    group, text = groups_of(tmp_path)["Nodule 1"], checked_text(tmp_path)
    assert [one.value for one in group.get_measurements()] == [9, 90, 381.7, 9, 9, 9, -210, 3.4, 4]
    assert group.get_measurements(codes.SCT.Volume)[0].unit.value == "mm3"
    assert group.finding_sites[0].laterality == codes.SCT.Left
    assert {one.name.value: one.value.meaning for one in group.get_qualitative_evaluations()} == {
        "density": "part-solid pulmonary nodule",
        "calcified": "No",
        "spiculated": "Yes",
        "lung_rads": "3",
    }
    for words in (
        "model=msa",
        "model_version=1.2",
        "threshold=0.25",
        "Algorithm Version",
        "Image Library",
        "with findings",
    ):
        assert words in text
    assert text.count("lung_rads_4B") == 1  # the scan's, for its mass
    assert "Work-up. (a mass or airless lung" in text


def test_a_finding_within_a_bridged_gap_is_on_the_nearest_real_slice(tmp_path):
    slices = series()
    scan, _ = export(tmp_path, slices[:11] + slices[14:], Findings([ball((0, 0, 0.5), 2.0)]))
    assert np.mean(segment_points(tmp_path, scan)["Nodule 1"], 0) == pytest.approx([0, 0, 2.5], abs=0.2)


@pytest.mark.parametrize(
    ("scan", "said"),
    [
        ({}, "without findings"),
        ({"incomplete": ["The left lung is cut off."]}, "The left lung is cut off."),
        ({"threshold": None}, "not searched"),
        ({"too_small": FINDINGS}, "too small: 3"),
    ],
)
def test_only_a_whole_clean_search_is_without_findings(scan, said, tmp_path):
    export(tmp_path, series(), Findings(), **scan)
    result = ScanResult("1.2.3", Findings(), **{key: value for key, value in scan.items() if key != "threshold"})
    for _ in ("written", "rewritten"):
        text = checked_text(tmp_path)
        assert said in text
        assert ("without findings" in text) == ("No nodule" in text) == (not scan)
        assert ("lung_rads_1" in text) == (not scan)
        assert sorted(path.name for path in tmp_path.glob("*.*")) == [SR, "outlines.nii.gz"]
        rewrite_exports(tmp_path, result)


def test_a_review_is_followed_and_undone_without_the_scan(tmp_path):
    export(tmp_path, series())
    shutil.rmtree(tmp_path / "in")
    outlines, pixels = (tmp_path / "outlines.nii.gz").read_bytes(), pydicom.dcmread(tmp_path / SEG).PixelData
    tracking = groups_of(tmp_path)["Nodule 3"].tracking_uid
    stored = ScanResult("1.2.3", Findings.from_rows(FINDINGS.rows()))

    def decide(**columns):
        assert rewrite_exports(tmp_path, replace(stored, findings=stored.findings.with_fields(**columns))) == []
        return checked_text(tmp_path)

    note = "größer?\0 肺\n<b>\\"
    text = decide(review=["rejected", None, "kept"], density=["solid", None, "non-solid"], note=[None, " ", note])
    assert "non-solid pulmonary" in text
    assert "größer?  肺" in text
    assert list(groups_of(tmp_path)) == ["Nodule 3", "Mass 2"]
    (segment,) = pydicom.dcmread(tmp_path / SEG).SegmentSequence
    assert (segment.SegmentNumber, segment.SegmentLabel, segment.TrackingUID) == (1, "Nodule 3", tracking)
    markups = json.loads((tmp_path / "nodules.mrk.json").read_text())["markups"]
    assert [one["center"] for one in markups] == FINDINGS.centres[1:].tolist()
    assert markups[1]["controlPoints"][0]["description"] == f"non-solid; kept; {note}"

    text = decide(review=["rejected"] * 3)
    assert "rejected: 3" in text
    assert "without findings" not in text
    assert sorted(path.name for path in tmp_path.iterdir()) == [SR, "outlines.nii.gz"]

    decide(review=[None] * 3)
    assert pydicom.dcmread(tmp_path / SEG).PixelData == pixels
    assert (tmp_path / "outlines.nii.gz").read_bytes() == outlines
    assert {path.name for path in tmp_path.iterdir() if PATIENT_ID.encode() in path.read_bytes()} == {SEG, SR}


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"SOPClassUID": ""}, None),
        ({"SOPInstanceUID": ""}, None),
        ({"FrameOfReferenceUID": "", "StudyInstanceUID": ""}, None),
        ({"PatientSex": "U", "PatientBirthDate": "00000000", "StudyTime": "12:00:00"}, None),
        ({"SOPInstanceUID": "", "MediaStorageSOPInstanceUID": ""}, "no SOPInstanceUID"),
        ({"SOPInstanceUID": "1.2"}, "the same SOPInstanceUID"),
        ({"SeriesInstanceUID": ""}, "no SeriesInstanceUID"),
    ],
    ids=str,
)
def test_an_anonymised_series_gets_its_objects_or_is_told_why_not(changes, why, tmp_path):
    for path in write_slices(series(), tmp_path / "in").iterdir():
        dataset = pydicom.dcmread(path)
        for keyword, value in changes.items():
            setattr(dataset.file_meta if keyword.startswith("Media") else dataset, keyword, value)
        dataset.save_as(path)
    _, problems = export(tmp_path, [], Findings(FINDINGS[::2]))
    assert {"nodules.mrk.json", "outlines.nii.gz"} < {path.name for path in tmp_path.iterdir()}
    if why:
        assert [why in problem for problem in problems] == [True]
    else:
        assert problems == []
        assert "Referenced Segment" in checked_text(tmp_path)


def test_a_fault_in_the_report_costs_only_the_report(tmp_path, monkeypatch):
    monkeypatch.setattr("custom_nets.reports.dicom.writing.write_report", lambda *_: int(PATIENT_ID))
    _, (problem,) = export(tmp_path, series(), Findings(FINDINGS[:1]))
    assert problem.startswith("No DICOM SR was written")
    assert PATIENT_ID not in problem
    assert [path.name for path in tmp_path.glob("*.dcm")] == [SEG]


def test_without_the_extra_the_rest_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "highdicom", None)
    _, (problem,) = export(tmp_path, series(), Findings(FINDINGS[:1]))
    assert "[dicom]" in problem
    assert sorted(path.name for path in tmp_path.glob("*.*")) == ["nodules.mrk.json", "outlines.nii.gz"]
