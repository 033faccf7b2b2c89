"""The pictures, the tables and the pages' words, without a browser."""

import re

import numpy as np
import pytest
import SimpleITK as sitk

from custom_nets.cli.printing import print_results
from custom_nets.ct.frames import AIR_HU, affine_of, image_from
from custom_nets.ct.regions import MASK_SPACING_MM, Region
from custom_nets.ct.scans import Scan, read_scan
from custom_nets.findings.saved import read_results
from custom_nets.findings.table import Findings
from custom_nets.reports.close_views import close_views
from custom_nets.reports.drawing import STORED_HU, from_jpeg_url
from custom_nets.reports.pictures import draw_pictures
from custom_nets.reports.rings import EMS_ACROSS, lay_out
from custom_nets.reports.upright import Upright
from custom_nets.reports.views import PLANES
from tests.support.dicom import PATIENT_ID, slices_of, write_slices
from tests.support.outlines import ball
from tests.support.phantoms import CENTRE, NODULE, phantom, with_voxels
from tests.support.results import files_of, read_text_table, write_results
from tests.support.variants import saved

TOWARDS = {"L": [1, 0, 0], "P": [0, 1, 0], "I": [0, 0, -1]}
PLACE = NODULE[:3]


def tilted(image):
    """The same chest on a grid that is sheared, as by a tilted gantry."""
    affine = affine_of(image)
    affine[1, 2:] += [0.3, -18]
    return sitk.Resample(image, image_from(sitk.GetArrayFromImage(image), affine), defaultPixelValue=-1000)


def words_of(path):
    return " ".join(re.sub(r"<(script|style)>.*?</\1>|<[^>]*>", " ", path.read_text(), flags=re.DOTALL).split())


@pytest.mark.parametrize("plane", PLANES, ids=lambda plane: plane.name)
def test_orientation_letters_are_true(plane):
    centre = PLACE - 10 * np.array(TOWARDS[plane.letters[1]]) - 5 * np.array(TOWARDS[plane.letters[3]])
    (picture,) = plane.values(sitk.DICOMOrient(phantom(), "SRA"), centre, 41, 41)
    assert picture[23:28, 28:33].min() > -300


@pytest.mark.parametrize("store", [sitk.Image, lambda image: sitk.DICOMOrient(image, "IRA"), tilted])
def test_each_stack_shows_the_scan_and_the_outline_where_they_are(store):
    scan, centre = Scan("a", "a", store(phantom())), PLACE + np.array([7, -4, 10])
    finding = ball(centre, 8.0, outline=ball(PLACE, 8.0).outline)
    for plane, view in zip(PLANES, close_views(scan, Upright.of(scan.image, AIR_HU), finding), strict=True):
        shown = STORED_HU[np.asarray(from_jpeg_url(view["url"]))].reshape(31, 96, 96)
        true = plane.values(scan.image, centre, view["width"], 96, 31, view["gap"])
        assert np.abs(shown - true).mean() < 15
        points = np.array(re.findall(r"[\d.]+", view["outline"]), float).reshape(-1, 2)
        planes, rows = np.divmod(points[:, 1], 100)
        offset = PLACE - centre
        middle = (np.array([points[:, 0].mean(), rows.mean()]) / 100 - 0.5) * view["width"]
        assert middle == pytest.approx([offset @ plane.right, offset @ plane.down], abs=0.3)
        assert (planes.mean() - 15) * view["gap"] == pytest.approx(offset[plane.axes[0]], abs=0.4)


def test_the_overview_shows_the_whole_chest_though_one_lung_was_searched():
    low = CENTRE - [75, 40, 50]
    searched = Region(np.ones((20, 28, 36), bool), low)
    data = {"scan": read_scan(phantom()), "searched": searched, "findings": Findings([ball(PLACE, 8.0)])}
    pictures = draw_pictures(data)
    front, whole = pictures["overviews"][0], pictures["findings"][0]["context"]
    assert front["width"] > 160
    left, top = CENTRE[0] - front["width"] / 2, CENTRE[2] + front["height"] / 2
    assert [front["rings"][0][axis] for axis in "xy"] == pytest.approx([PLACE[0] - left, top - PLACE[2]], abs=1.5)
    across = np.array(re.findall(r"[\d.]+", front["searched"]), float)[::2] + left
    assert [across.min(), across.max()] == pytest.approx(low[0] + MASK_SPACING_MM * np.array([-0.5, 19.5]), abs=1.5)
    picture = from_jpeg_url(whole["url"])
    assert STORED_HU[picture.getpixel([round(mm * picture.width / whole["width"]) for mm in whole["at"]])] > -100


def test_numbers_never_cover_each_other_or_a_ring():
    rng = np.random.default_rng(0)
    circles = np.column_stack([rng.uniform(50, 270, (14, 2)), rng.uniform(2, 6, 14)])
    circles[:5, :2] = 150 + rng.uniform(-4, 4, (5, 2))
    rings = lay_out(circles, 320, 300)
    labels, centres = (np.array([one["label"] for one in rings]), np.array([[one["x"], one["y"]] for one in rings]))
    em = 320 / EMS_ACROSS
    assert (np.abs(labels[:, None] - labels) < [1.4 * em, em]).all(2).sum() == len(rings)
    assert not (np.abs(labels[:, None] - centres) < [0.7 * em, 0.5 * em]).all(2).any()
    assert (np.linalg.norm(centres - circles[:, :2], axis=1) < [one["r"] for one in rings]).all()


def test_a_report_of_15_large_findings_in_a_noisy_scan_stays_under_5_mb(tmp_path):
    voxels = sitk.GetArrayFromImage(phantom())
    noisy = with_voxels(phantom(), voxels + np.random.default_rng(0).normal(0, 120, voxels.shape).astype(np.int16))
    findings = [ball(CENTRE + 3 * (n - 8), 2.0 * n + 4, n, step=1) for n in range(1, 16)]
    write_results(tmp_path / "out", saved(noisy, tmp_path, "a.mha"), {"a": findings})
    assert (tmp_path / "out/a/report.html").stat().st_size < 5e6


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    small = phantom()[::3, ::3, ::3]
    own = {"lobe": "=RUL", "rank": -2, "features": np.arange(2)}
    found = {
        "clean": [],
        "small": [ball(PLACE, 5.0, probability=0.9991, side="right", slice=7, calcified=False, **own)],
        "two": [ball(PLACE, 7.0, probability=0.98), ball(CENTRE, 30.8, 2, step=1, probability=0.55, suspicion=4.4)],
        "mass": [ball(CENTRE, 66.0, step=2, kind="mass", probability=0.6, density=None)],
        "cut": {"findings": [], "incomplete": ["The left lung is largely airless."]},
        "bad": [],
    }
    for name in found:
        saved(small, folder / "in", f"{name}.mha")
    write_results(folder / "out", folder / "in", found, failures={"bad": "It is damaged."})
    return folder / "out"


def test_the_tables_have_every_field_and_a_users_own(out):
    assert (out / "nodules.csv").read_text().split("\n")[0] == (
        "seriesuid,coordX,coordY,coordZ,diameter_mm,probability,finding,kind,side,slice,volume_mm3,long_mm,short_mm,"
        "mean_mm,mean_hu,density,solid_mm,calcified,spiculated,suspicion,lung_rads,review,note,lobe,rank,features"
    )
    row = read_text_table(out / "nodules.csv", "seriesuid").loc["small"]
    assert row[["slice", "calcified", "spiculated", "lung_rads", "lobe", "rank"]].tolist() == [
        *("7", "False", "", "2", "'=RUL", "-2")
    ]
    assert (out / "candidates.csv").read_text().startswith("seriesuid,coordX,coordY,coordZ,diameter_mm,probability\n")
    scans = read_text_table(out / "scans.csv", "seriesuid")
    assert scans[["status", "nodules", "reason", "lung_rads"]].T.to_dict("list") == {
        "bad": ["failed", "", "It is damaged.", ""],
        "clean": ["done", "0", "", "1"],
        "cut": ["incomplete", "0", "The left lung is largely airless.", "0"],
        "mass": ["done", "1", "", "4B"],
        "small": ["done", "1", "", "2"],
        "two": ["done", "2", "", "4B"],
    }
    assert scans.fleischner["mass"] == "Work-up."


def test_the_worklist_puts_the_worst_first_and_describes_one_finding(out):
    words, labels = words_of(out / "index.html"), read_text_table(out / "scans.csv", "seriesuid").label
    assert sorted(labels.index, key=lambda name: words.index(labels[name])) == [
        *("mass", "two", "bad", "cut", "small", "clean")
    ]
    assert "Solid, 30.8 mm No. 2, probability 0.55" in words
    assert "probability &gt;0.99" in words
    assert "Incomplete The left lung is largely airless." in words


def test_the_terminal_puts_the_worst_first_and_names_incomplete_scans(out, capsys):
    print_results(read_results(out), {"bad": "It is damaged."}, out)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "Findings: 4. Scans fully searched: 4 of 6."
    assert [line.split()[-1] for line in lines[2:6]] == ["mass", "two", "two", "small"]
    assert lines[6] == "Incomplete: cut. The left lung is largely airless."


def test_a_page_gives_each_category_its_rule_and_its_limits_once(out):
    words = words_of(out / "two/report.html")
    assert "Lung-RADS 4B Work-up. (solid, 30.8 mm)" in words
    assert "Lung-RADS 3 solid, 7.0 mm" in words
    assert words.count("size, density and calcium alone") == words.count("risk of cancer") == 1
    assert "1 possible mass " in words_of(out / "mass/report.html")


def test_only_a_whole_search_reads_as_clean(out, tmp_path):
    assert "No nodule found" in words_of(out / "clean/report.html")
    write_results(tmp_path, out.parent / "in/small.mha", {"small": [ball(PLACE, 5.0)]}, threshold=None)
    cut, given = words_of(out / "cut/report.html"), words_of(tmp_path / "small/report.html")
    assert "Incomplete search" in cut
    assert "largely airless" in cut
    assert "This scan was not searched" in given
    assert not re.search("(?i)no nodule|whole search|none found", cut + given)
    assert not re.search("(?i)threshold|probability|searched (in|throughout)", given)


def test_only_dicom_objects_name_the_patient_unless_asked(tmp_path):
    slices = slices_of(phantom()[::3, ::3, ::3], "1.2.3")
    for one in slices:
        one.StudyDate, one.SeriesDescription = "20240229", "<b>Chest</b>"
    scans, out, found = write_slices(slices, tmp_path / "Jane Doe"), tmp_path / "out", {"1.2.3": [ball(PLACE, 8.0)]}

    def naming(text):
        return {name.split("/")[-1] for name, content in files_of(out).items() if text.encode() in content}

    write_results(out, scans, found)
    assert naming(PATIENT_ID) == {"nodules.sr.dcm", "nodules.seg.dcm"}
    assert not naming("Jane Doe") | naming("2024-02-29")
    assert write_results(out, scans, found, identify=True) == []
    assert naming(PATIENT_ID) >= {"nodules.csv", "scans.csv", "index.html", "report.html"}
    row = read_text_table(out / "scans.csv", "seriesuid").loc["1.2.3"]
    assert row[["patient_id", "study_date", "series_description"]].tolist() == [
        PATIENT_ID,
        "2024-02-29",
        "<b>Chest</b>",
    ]
    assert not naming("<b>Chest") & {"index.html", "report.html"}
    with pytest.raises(ValueError, match="names its patients"):
        write_results(out, scans, found)


def test_a_gap_and_a_report_that_cannot_be_written_are_told(tmp_path):
    slices = slices_of(phantom()[::3, ::3, 40:80], "1.2.3")
    for one in slices:
        del one.SOPInstanceUID
    for index, one in enumerate(slices[:9] + slices[10:]):
        one.save_as(tmp_path / f"{index}.dcm")
    write_results(tmp_path / "out", tmp_path, {"1.2.3": [ball(PLACE, 8.0)]})
    row, words = (
        read_text_table(tmp_path / "out/scans.csv", "seriesuid").iloc[0],
        words_of(tmp_path / "out/1.2.3/report.html"),
    )
    assert row.status == "done"
    assert "SR was written" in row.remarks
    assert row.remarks in words
    assert "up to 2.5 mm apart" in words
