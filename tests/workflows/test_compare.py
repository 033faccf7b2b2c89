import json
import shutil
from dataclasses import replace

import highdicom
import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk

from custom_nets import InputError, NoduleDetector, compare
from custom_nets.ct.image_files import write_image
from custom_nets.findings.decisions import decision
from custom_nets.findings.saved import read_saved
from tests.support.dicom import PATIENT_ID, slices_of, write_slices
from tests.support.running import nodules
from tests.support.visits import BEFORE, NOW, PLACES, later, visit


def dicom(image, folder, **attributes):
    slices = slices_of(image)
    for dataset in slices:
        dataset.update(attributes)
    return write_slices(slices, folder)


@pytest.fixture(scope="module")
def images():
    return visit(BEFORE), visit(NOW, second=True)


@pytest.fixture(scope="module")
def folder(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    dicom(images[0], folder / "a", StudyDate="20240301")
    dicom(images[1], folder / "b", StudyDate="20250301")
    assert nodules("compare", folder / "a", folder / "b", "--out", folder / "out") == 0
    return folder


def near(findings, place):
    (found,) = findings.where(abs(findings.centres - place).max(1) < 2)
    return found


def test_the_table_tells_each_nodules_change(folder):
    table = pd.read_csv(folder / "out/changes.csv", dtype={"lung_rads": str})
    assert table.change[:2].tolist() == ["grown", "new"]
    assert table.lung_rads[:2].tolist() == ["4B", "4A"]
    assert table.change.value_counts().drop("stable").to_dict() == dict.fromkeys(PLACES.keys() - {"stable"}, 1)
    rows = table.drop_duplicates("change").set_index("change")
    xyz = ["coordX", "coordY", "coordZ"]
    for name in BEFORE.keys() - {"stable"}:
        assert rows.loc[name, [f"prior_{one}" for one in xyz]].tolist() == pytest.approx(PLACES[name], abs=1)
    assert rows.loc["new", xyz].tolist() == pytest.approx(later(PLACES["new"]), abs=1)
    assert rows.volume_change["grown"] == pytest.approx((10 / 7) ** 3 - 1, rel=0.25)
    assert rows.doubling_days["grown"] == pytest.approx(236, rel=0.2)
    assert rows[["prior_finding", "finding"]].isna().stack()[lambda empty: empty].index.tolist() == [
        ("new", "prior_finding"),
        ("gone", "finding"),
    ]


def test_paired_findings_share_a_tracking_uid_and_only_dicom_names_the_patient(folder):
    tracking = {}
    for name in ("prior", "current"):
        groups = highdicom.sr.srread(folder / "out" / name / "nodules.sr.dcm").content
        tracking[name] = {
            one.tracking_identifier: one.tracking_uid for one in groups.get_volumetric_roi_measurement_groups()
        }
    pairs = pd.read_csv(folder / "out/changes.csv").dropna(subset=["finding", "prior_finding"])
    for row in pairs.itertuples():
        assert tracking["prior"][f"Nodule {row.prior_finding:.0f}"] == tracking["current"][f"Nodule {row.finding:.0f}"]
    assert len(set(tracking["prior"].values()) & set(tracking["current"].values())) == len(pairs) >= 3
    text = str(pydicom.dcmread(folder / "out/current/nodules.sr.dcm"))
    assert (text.count("lung_rads_4B"), "grown" in text, "Fleischner" in text) == (2, True, False)
    assert {path.suffix for path in (folder / "out").rglob("*.*") if PATIENT_ID.encode() in path.read_bytes()} == {
        ".dcm"
    }


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_steps_both_scans_together(folder, browser, width):
    page, errors = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("pageerror", errors.append)
    page.goto((folder / "out/report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("h2").first.inner_text().startswith("Grown")
    page.get_by_role("link", name="New").click()
    stacks = page.locator(".current .stack[data-plane=Axial]")
    assert len({one.bounding_box()["y"] for one in stacks.all()}) == 1
    stacks.locator("input").last.press("End")
    assert [text.split(",")[0] for text in stacks.locator("output").all_inner_texts()] == ["15 mm to the head"] * 2
    assert not errors


def test_a_review_is_respected_and_an_earlier_comparison_replaced(folder, detector, tmp_path):
    detector.detect_all([folder / "a", folder / "b"], tmp_path / "results")
    (saved,) = (one for one in read_saved(tmp_path / "results").values() if one.result.findings[0].z > 200)
    found = saved.result.findings
    decisions = [
        decision(found, near(found, later(PLACES["new"])).finding, {"review": "rejected"}),
        decision(found, near(found, later(PLACES["grown"])).finding, {"density": "non-solid", "note": "=<b>"}),
    ]
    replace(saved, decisions=tuple(decisions)).write_review()
    out = shutil.copytree(folder / "out", tmp_path / "out")
    stored = dict.fromkeys(("prior_results", "current_results"), tmp_path / "results")
    comparison = compare(folder / "a", folder / "b", out, days=100, detector=detector, **stored)
    assert "new" not in [one.change for one in comparison.changes]
    grown = near(comparison.current.findings, later(PLACES["grown"]))
    assert (grown.density, grown.lung_rads, grown.extra["change"]) == ("non-solid", "2", "grown")
    assert "'=<b>" in (out / "changes.csv").read_text()
    assert "=&lt;b&gt;" in (out / "report.html").read_text()
    assert json.loads((out / "comparison.json").read_text())["days"] == 100

    other = dicom(visit({}), tmp_path / "other")
    with pytest.raises(InputError, match="holds no results for"):
        compare(other, folder / "b", detector=detector, **stored)


def test_a_search_by_the_earlier_version_is_not_called_clean_and_rejected_findings_stay(folder, detector, tmp_path):
    detector.detect_all(folder / "b", tmp_path)
    (saved,) = read_saved(tmp_path).values()
    found = saved.result.findings
    number = near(found, later(PLACES["new"])).finding
    replace(saved, decisions=(decision(found, number, {"review": "rejected"}),)).write_review()
    replace(saved, about=saved.about | {"earlier_version": True}).write_result()
    current = compare(folder / "a", folder / "b", current_results=tmp_path, detector=detector).current
    assert any("0.1.0" in reason for reason in current.incomplete)
    assert [one.finding for one in current.findings if one.review == "rejected"] == [number]


def test_equal_dates_give_no_doubling_time_and_other_ids_can_be_let_through(images, detector, tmp_path):
    scans = [
        dicom(one, tmp_path / name, StudyDate="20000101", PatientID=name)
        for one, name in zip(images, "ab", strict=True)
    ]
    with pytest.raises(InputError, match=r"different patient ids.*--same-patient"):
        compare(*scans, detector=detector)
    comparison = compare(*scans, same_patient=True, detector=detector)
    assert (comparison.days, comparison.changes[0].change, comparison.changes[0].doubling_days) == (None, "grown", None)


def test_two_clean_scans(tmp_path):
    clean = compare(visit({}), visit({}, second=True), tmp_path, detector=NoduleDetector(threshold=1))
    assert (clean.changes, clean.lung_rads.value) == ((), "1")
    assert {"change", "prior_mean_mm"} < set(pd.read_csv(tmp_path / "changes.csv"))


def test_what_cannot_be_compared_is_refused_with_the_cause(folder, images, detector, tmp_path):
    write_image(sitk.DICOMOrient(images[0], "RAI"), tmp_path / "copy.nii.gz")
    (tmp_path / "prior").mkdir()
    for arguments, options, cause in (
        ((folder / "a", folder / "a"), {}, "the same scan"),
        ((folder / "a", tmp_path / "copy.nii.gz"), {}, "the same scan"),
        ((folder / "b", folder / "a"), {}, "365 days before the prior"),
        ((folder / "a", folder / "b"), {"days": -3}, "more than 0"),
        ((folder / "a", folder / "b", tmp_path), {}, "no part of a comparison"),
        ((visit({}, seed=3), images[1], tmp_path / "out"), {"same_patient": True}, "do not fit"),
    ):
        with pytest.raises(InputError, match=cause):
            compare(*arguments, **options, detector=detector)
    assert not (tmp_path / "out").exists()
