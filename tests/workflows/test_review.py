"""Decisions, what follows them, the server's guards, and how a review and a rerun share a folder."""

import json
import shutil
import sys
from urllib.parse import urlsplit

import pydicom
import pytest

from custom_nets import InputError
from custom_nets.findings.saved import read_results
from custom_nets.workflows import review as reviewing
from custom_nets.workflows.results import ResultsFolder
from custom_nets.workflows.review import Review
from custom_nets.workflows.review_server import review_app
from tests.support.dicom import slices_of, write_slices
from tests.support.outlines import ball
from tests.support.phantoms import CENTRE, NODULE, phantom
from tests.support.results import files_of, read_text_table, write_results
from tests.support.running import nodules
from tests.support.serving import review_server
from tests.support.variants import saved

FOUND = {
    "1.2.3": [ball(NODULE[:3], 16.0, lung_rads="4B"), ball(CENTRE, 7.0, 2, lung_rads="3")],
    "b": [ball(CENTRE, 5.0)],
}
REJECT = {"review": "rejected"}


@pytest.fixture
def scans(tmp_path):
    small = phantom()[::4, ::4, ::3]
    saved(small, tmp_path / "in", "b.mha")
    return write_slices(slices_of(small, "1.2.3"), tmp_path / "in")


@pytest.fixture
def out(scans, tmp_path):
    write_results(tmp_path / "out", scans, FOUND)
    return tmp_path / "out"


def category(out):
    return read_text_table(out / "scans.csv", "seriesuid").lung_rads["1.2.3"]


def test_every_file_follows_a_decision_and_its_undoing_without_the_scan(scans, out):
    shutil.rmtree(scans)
    before, folder = files_of(out), out / "1.2.3"
    with Review(out) as review:
        review.decide("1.2.3", 1, REJECT)
        review.decide("1.2.3", 2, {"review": "kept", "density": "non-solid", "note": " two\nlines "})
    rows = read_text_table(out / "nodules.csv", "seriesuid").loc["1.2.3"]
    assert rows[["review", "density", "lung_rads", "note"]].to_numpy().tolist() == [
        ["rejected", "solid", "", ""],
        ["kept", "non-solid", "2", "two lines"],
    ]
    assert read_text_table(out / "scans.csv", "seriesuid").loc["1.2.3", ["nodules", "lung_rads"]].tolist() == ["1", "2"]
    assert [one["center"] for one in json.loads((folder / "nodules.mrk.json").read_text())["markups"]] == [list(CENTRE)]
    assert len(pydicom.dcmread(folder / "nodules.seg.dcm").SegmentSequence) == 1
    assert "Nodule 1" not in str(pydicom.dcmread(folder / "nodules.sr.dcm"))
    assert "1 possible nodule<" in (folder / "report.html").read_text()
    assert "Non-solid, 7.0 mm" in (out / "index.html").read_text()
    changed = {name for name, content in before.items() if files_of(out)[name] != content}
    assert "1.2.3/thumbnail.jpg" in changed
    assert not changed & {"candidates.csv", "1.2.3/result.json", "1.2.3/outlines.nii.gz"}
    with Review(out) as review:
        assert [review.undo("1.2.3") for _ in range(3)] == [2, 1, None]
    assert [name for name, content in before.items() if files_of(out)[name] != content and ".dcm" not in name] == []
    assert len(pydicom.dcmread(folder / "nodules.seg.dcm").SegmentSequence) == 2


@pytest.mark.parametrize("reopen", ["review", "detect"])
def test_files_that_were_left_behind_a_decision_catch_up(reopen, scans, out, monkeypatch, caplog):
    monkeypatch.setattr(reviewing, "rewrite_scan", lambda _: 1 / 0)
    with Review(out) as review:
        review.decide("1.2.3", 1, REJECT)
    assert "decisions are saved" in caplog.text
    assert category(out) == "4B"
    Review(out).__exit__() if reopen == "review" else write_results(out, scans, FOUND)
    assert category(out) == "3"
    assert "1 possible nodule<" in (out / "1.2.3/report.html").read_text()


def test_a_rerun_keeps_a_review_and_sets_it_aside_when_the_scan_has_changed(scans, out):
    with Review(out) as review:
        review.decide("b", 1, REJECT)
    assert write_results(out, scans, FOUND) == []
    assert read_results(out)["b"].findings[0].review == "rejected"
    reviewed = files_of(out / "b")
    saved(phantom()[::3, ::4, ::3], scans, "b.mha")
    assert write_results(out, scans, FOUND) == ["b"]
    assert read_results(out)["b"].findings[0].review is None
    assert files_of(out / "@earlier/b-1") == reviewed


@pytest.mark.parametrize(("name", "content"), [("result.json", ""), ("result.json", "{}"), ("review.json", "[1]")])
def test_a_damaged_file_fails_its_scan_alone_until_that_is_searched_again(name, content, scans, out):
    (out / "b" / name).write_text(content)
    with Review(out) as review:
        assert list(review.scans) == ["1.2.3"]
    assert f"{name} is damaged" in read_text_table(out / "scans.csv", "seriesuid").reason["b"]
    with pytest.raises(InputError, match="is damaged"):
        read_results(out)
    assert write_results(out, scans, FOUND) == ["b"]
    assert set(read_text_table(out / "scans.csv", "seriesuid").status) == {"done"}


def test_a_scan_whose_page_was_removed_can_still_be_reviewed(out):
    (out / "b/report.html").unlink()
    with Review(out) as review:
        review.decide("b", 1, REJECT)
    assert "The pictures are lost" in (out / "b/report.html").read_text()


def test_scans_that_a_stopped_run_did_not_reach_are_listed(scans, tmp_path):
    with pytest.raises(KeyError):
        write_results(tmp_path / "out", scans, {"b": []})
    with Review(tmp_path / "out") as review:
        assert {one.seriesuid: one.status for one in review.worklist()} == {"1.2.3": "failed", "b": "done"}


def test_a_run_keeps_out_another_and_a_review(scans, tmp_path, capsys):
    out = tmp_path / "out"
    with ResultsFolder(out, "cann", {"model": "other"}) as running:
        running.open([])
        with pytest.raises(InputError, match="in use"):
            write_results(out, scans, FOUND)
        assert nodules("review", out) == 1
        assert "in use" in capsys.readouterr().err
    assert len(write_results(out, scans, FOUND)) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads the server's sockets and libraries from /proc")
def test_a_server_listens_on_loopback_and_keeps_out_a_run_until_it_is_killed(scans, out):
    with review_server(out) as address, open("/proc/net/tcp") as sockets:  # noqa: PTH123
        assert f"0100007F:{urlsplit(address).port:04X} 00000000:0000 0A" in sockets.read()
        with pytest.raises(InputError, match="in use"):
            write_results(out, scans, FOUND)
    assert write_results(out, scans, FOUND) == []


def test_the_server_takes_only_sound_decisions_from_its_own_page(out):
    with Review(out) as review:
        client, sound = review_app(review, "token", "ticket").test_client(), {"finding": 1, **REJECT}
        assert [client.get("/ticket").status_code for _ in range(2)] == [302, 403]
        for path, headers, content, status in [
            ("/b/decide", {}, sound, 403),
            ("/tokeñ/b/decide", {}, sound, 403),
            ("/token/b/decide", {"Host": "other.invalid"}, sound, 400),
            ("/token/b/decide", {"Origin": "http://localhost:1"}, sound, 403),
            ("/token/b/decide", {"Origin": "null"}, sound, 403),
            ("/token/c/decide", {}, sound, 404),
            ("/token/b/decide", {}, [], 400),
            ("/token/b/decide", {}, sound | {"finding": 2}, 400),
            ("/token/b/decide", {}, sound | {"density": "soft"}, 400),
            ("/token/b/decide", {}, sound | {"x": 0}, 400),
            ("/token/b/decide", {}, sound | {"note": 5}, 400),
        ]:
            assert client.post(path, headers=headers, json=content).status_code == status, (path, headers, content)
        assert client.get("/token/1.2.3/nodules.sr.dcm").status_code == 404
        assert client.get("/token/index.html", headers={"Host": "other.invalid"}).status_code == 400
        assert not review.scans["b"].decisions
        assert client.post("/token/b/decide", headers={"Origin": "http://localhost"}, json=sound).json["finding"] == 1


def test_other_folders_and_later_versions_are_refused(scans, out):
    with pytest.raises(InputError, match="holds no results"):
        Review(scans)
    for name in ("b/result.json", "detection.json"):
        (out / name).write_text('{"format_version": 3}')
        for opening in (Review, read_results, lambda out: write_results(out, scans, FOUND)):
            with pytest.raises(InputError, match="later version"):
                opening(out)


def test_a_failed_input_is_listed_until_it_is_removed(scans, out):
    bad = scans / "more.zip"
    bad.write_text("not a zip")
    write_results(out, scans, FOUND, failures={str(bad): "It is damaged."})
    write_results(out, scans / "b.mha", FOUND)
    assert str(bad) in (out / "scans.csv").read_text()
    bad.unlink()
    write_results(out, scans, FOUND)
    assert "failed" not in (out / "scans.csv").read_text()
