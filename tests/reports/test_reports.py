import io
import json
import shutil
import subprocess
import sys

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image
from playwright.sync_api import sync_playwright

from custom_nets import NoduleDetector
from custom_nets.ct.lungs import to_volume
from custom_nets.ct.scans import read_scan
from custom_nets.findings.csv_tables import XYZ
from custom_nets.reports.location import midline, side
from custom_nets.reports.structured_report import write_structured_report
from custom_nets.reports.views import PLANES
from tests.support.dicom import PATIENT_ID, PATIENT_NAME, enhanced, slices_of, write_slices
from tests.support.phantoms import CENTRE, NODULE, phantom
from tests.support.running import nodules, read_marks
from tests.support.variants import right_lung, saved

HOSTILE_NAME = "<img src=x onerror=alert(1)> #50% & more"


def installed(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    write_slices(slices_of(sitk.DICOMOrient(phantom(), "RAI"), "1.2.3"), folder / "in")
    saved(phantom(), folder / "in", f"{HOSTILE_NAME}.nii")
    assert nodules("detect", folder / "in", "--out", folder / "out") == 0
    return folder / "out"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=installed("chromium"))


@pytest.mark.parametrize("plane", PLANES, ids=lambda plane: plane.name)
def test_orientation_letters_are_true(plane):
    towards = {"L": [1, 0, 0], "P": [0, 1, 0], "I": [0, 0, -1]}
    centre = NODULE[:3] - 10 * np.array(towards[plane.letters[1]]) - 5 * np.array(towards[plane.letters[3]])
    (picture,) = plane.values(sitk.DICOMOrient(phantom(), "SRA"), centre, 41, 41)
    assert picture[23:28, 28:33].min() > -300


def test_sides_are_the_patients_and_are_not_guessed_from_one_lung():
    middle = midline(to_volume(read_scan(phantom())))
    assert middle == pytest.approx(CENTRE[0], abs=8)
    assert [side(CENTRE[0] + x, middle) for x in (-40, 0, 40)] == ["Right", "Near the midline", "Left"]
    assert midline(to_volume(read_scan(right_lung(phantom())))) is None


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_in_a_browser(out, browser, width):
    page, requests, errors = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", errors.append)
    page.goto((out / "1.2.3/report.html").as_uri())
    assert requests == [page.url]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    finding = page.locator("#finding-1")
    number = sitk.DICOMOrient(phantom(), "RAI").TransformPhysicalPointToIndex(NODULE[:3])[2] + 1
    assert "Side: Right" in finding.inner_text()
    assert abs(int(finding.inner_text().split("Image ")[1].split()[0]) - number) <= 1

    def brightness_at_centre():
        picture = Image.open(io.BytesIO(finding.locator("svg").nth(1).screenshot())).convert("L")
        return picture.getpixel((picture.width // 2 + picture.width // 30, picture.height // 2))

    on_nodule = brightness_at_centre()
    finding.locator("input").first.press("End")
    assert brightness_at_centre() < on_nodule - 20
    assert on_nodule > 200
    assert not errors


def test_a_file_name_stays_text_and_its_link_works(out, browser):
    page = browser.new_page()
    page.goto((out / "index.html").as_uri())
    page.get_by_text(HOSTILE_NAME).click()
    assert f"Series {HOSTILE_NAME}" in page.locator("header").inner_text()
    assert page.locator("img").count() == 0


def test_markups_follow_the_table(out):
    table = read_marks(out / "nodules.csv").query("seriesuid == '1.2.3'")
    markups = json.loads((out / "1.2.3/nodules.mrk.json").read_text())["markups"]
    assert [markup["center"] for markup in markups] == table[XYZ].to_numpy().tolist()
    assert markups[0]["coordinateSystem"] == "LPS"
    assert markups[0]["name"] == f"Nodule 1: p={table.probability.iloc[0]:.2f}, {table.diameter_mm.iloc[0]:.1f} mm"


def test_only_the_structured_report_names_the_patient(out):
    named = [path.name for path in out.rglob("*.*") if path.is_file() and PATIENT_ID.encode() in path.read_bytes()]
    assert named == ["nodules.sr.dcm"]


def test_the_structured_report_points_at_the_nodule_on_its_source_image(out):
    report = highdicom.sr.srread(out / "1.2.3/nodules.sr.dcm")
    assert (report.VerificationFlag, report.PatientName) == ("UNVERIFIED", PATIENT_NAME)
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    group = report.content.get_planar_roi_measurement_groups()[0]
    uid = group.roi.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID
    source = next(one for one in map(pydicom.dcmread, (out.parent / "in").glob("*.dcm")) if one.SOPInstanceUID == uid)
    (centre,) = highdicom.spatial.ImageToReferenceTransformer.for_image(source)(group.roi.value[:1])
    best = read_marks(out / "nodules.csv").query("seriesuid == '1.2.3'").iloc[0]
    assert centre[:2] == pytest.approx([best.coordX, best.coordY], abs=0.01)
    assert centre[2] == pytest.approx(best.coordZ, abs=1.25 / 2)
    assert [one.value for one in group.get_measurements()] == pytest.approx(
        [best.diameter_mm, 100 * best.probability], abs=0.06
    )


@pytest.mark.parametrize("count", [0, 1])
@pytest.mark.parametrize("store", [list, enhanced])
def test_independent_tools_accept_the_structured_report(count, store, tmp_path):
    scan = read_scan(write_slices(store(slices_of(phantom())), tmp_path / "in"))
    write_structured_report(scan.slices, np.array([[*NODULE, 0.9]])[:count], "msa", tmp_path / "sr.dcm")
    dump = subprocess.run([installed("dsrdump"), tmp_path / "sr.dcm"], capture_output=True, text=True, check=True)
    assert ("Nodule 1" if count else "No nodule") in dump.stdout
    verdict = subprocess.run([installed("dciodvfy"), tmp_path / "sr.dcm"], capture_output=True, text=True).stderr
    assert "ComprehensiveSR" in verdict
    assert "Error" not in verdict


def test_nothing_found_and_no_dicom_extra(out, tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "highdicom", None)
    monkeypatch.delitem(sys.modules, "custom_nets.reports.structured_report")
    NoduleDetector(threshold=1).detect_all(out.parent / "in", tmp_path)
    assert caplog.text.count("[dicom]") == 1
    assert "No nodule found" in (tmp_path / "1.2.3/report.html").read_text()
    assert read_marks(tmp_path / "nodules.csv").empty
    assert len(read_marks(tmp_path / "candidates.csv"))


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_badly_anonymised_series_with_a_gap_gets_its_reports(detector, tmp_path):
    slices = slices_of(phantom(), "1.2.3")
    for dataset in slices:
        dataset.PatientSex, dataset.PatientBirthDate, dataset.StudyTime = "U", "00000000", "12:00:00"
        del dataset.StudyInstanceUID
    assert not detector.detect_all(write_slices(slices[:9] + slices[10:], tmp_path / "in"), tmp_path / "out").failures
    assert pydicom.dcmread(tmp_path / "out/1.2.3/nodules.sr.dcm").PatientSex == ""
    assert "up to 2.5 mm apart" in (tmp_path / "out/1.2.3/report.html").read_text()
