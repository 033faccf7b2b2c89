"""A results folder that version 0.1.0 wrote from phantoms (DICOM with a gap, two files, a bad one), and one scan."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

from custom_nets import InputError
from custom_nets.findings.saved import read_results
from custom_nets.workflows.review import Review
from tests.support.results import files_of, read_text_table, write_results
from tests.support.running import distances_to, read_marks


@pytest.fixture
def out(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("results_0.1.0.zip"), tmp_path)
    return tmp_path / "results"


def pictures_in(page):
    return re.findall(rb"data:image/jpeg;base64,[^\"]+", page)


def test_it_is_read_without_a_change(out):
    before = files_of(out)
    assert {key: len(one.findings) for key, one in read_results(out).items()} == {"1.2.3": 3, "clean": 0, "one": 2}
    assert files_of(out) == before


def test_it_opens_whole_in_review(out):
    before, marks = files_of(out), read_marks(out / "nodules.csv")
    with Review(out) as review:
        review.decide("1.2.3", 3, {"review": "rejected"})
    after, table = files_of(out), read_marks(out / "nodules.csv")
    pd.testing.assert_frame_equal(table[marks.columns], marks)
    assert table.query("seriesuid == '1.2.3'")[["side", "slice"]].to_numpy().tolist() == [
        *(["left", 23], ["right", 33], ["right", 31])
    ]
    assert after["candidates.csv"] == before["candidates.csv"]
    assert after["1.2.3/unreviewed.sr.dcm"] == before["1.2.3/nodules.sr.dcm"]
    assert pictures_in(after["1.2.3/report.html"]) == pictures_in(before["1.2.3/report.html"])
    page = after["1.2.3/report.html"].decode()
    for words in (
        "2 possible nodules",
        "up to 4.0 mm apart",
        "threshold 0.47",
        "voxels of 1.5",
        "Version 0.1.0 searched",
    ):
        assert words in page
    scans = read_text_table(out / "scans.csv", "seriesuid")
    assert scans.status.to_dict() == {"broken": "failed", "1.2.3": "done", "clean": "done", "one": "done"}
    assert set(scans.lung_rads) == {""}
    assert "could miss a mass" in scans.remarks["clean"]


def test_a_rerun_searches_again_what_it_is_given_and_keeps_the_old_results(out, detector):
    old = files_of(out / "one")
    assert not detector.detect_all(out.parent / "scans/one.mha", out).failures
    assert files_of(out / "@earlier/one-1") == old
    assert distances_to(read_marks(out / "nodules.csv").query("seriesuid == 'one'"), [-33, 14, 12]) < 1.5
    scans = read_text_table(out / "scans.csv", "seriesuid")
    assert scans.remarks.str.contains("0.1.0").to_dict() == {
        "broken": False,
        "1.2.3": True,
        "clean": True,
        "one": False,
    }
    with pytest.raises(InputError, match="another model"):
        write_results(out, out.parent / "scans", {}, model="other")


def test_a_rerun_leaves_a_reviewed_scan_as_it_is(out):
    with Review(out) as review:
        review.decide("one", 1, {"review": "kept"})
    assert write_results(out, out.parent / "scans", {}) == []
    assert read_results(out)["one"].findings[0].review == "kept"


def test_another_way_to_search_is_refused(out):
    before = files_of(out)
    with pytest.raises(InputError, match="another lungs"):
        write_results(out, out.parent / "scans", {}, lungs="none")
    assert files_of(out) == before
