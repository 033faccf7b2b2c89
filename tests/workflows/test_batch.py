import errno
import json
import shutil
import subprocess
import sys
import weakref

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from custom_nets import InputError, NoduleDetector
from custom_nets.ct.read_ahead import ReadAhead
from custom_nets.ct.scans import ScanSource
from custom_nets.datasets.phantom import chest_phantom
from custom_nets.engines.run_record import series_digest
from custom_nets.findings import saved as stored
from custom_nets.findings.table import Findings
from custom_nets.workflows.shipped import shipped_bundle
from tests.support.dicom import slices_of, write_slices
from tests.support.phantoms import CENTRE, NODULE, crowded_phantom, phantom
from tests.support.results import files_of, write_results
from tests.support.running import bundle_command, distances_to, nodules, python, read_marks, torchrun
from tests.support.variants import right_lung, saved


@pytest.fixture
def scans(tmp_path):
    for seed, name in enumerate("abc"):
        saved(crowded_phantom(seed)[0], tmp_path, f"in/{name}.mha")
    return tmp_path / "in"


def test_each_series_of_a_folder_gets_its_result(detector, tmp_path):
    image, truth = crowded_phantom(0)
    write_slices(slices_of(phantom(), "1.2.3") + slices_of(image, "1.2.4"), tmp_path / "in")
    detector.detect_all(tmp_path / "in", tmp_path / "out")
    found = read_marks(tmp_path / "out/nodules.csv")
    assert list(found)[:6] == ["seriesuid", "coordX", "coordY", "coordZ", "diameter_mm", "probability"]
    assert found.probability.is_monotonic_decreasing
    assert distances_to(found[found.seriesuid == "1.2.3"], NODULE) < 1
    assert (distances_to(found[found.seriesuid == "1.2.4"], truth) < 2).all()


def test_a_bad_scan_is_named_the_rest_finish_and_a_rerun_does_only_what_is_left(scans, tmp_path, capsys):
    good, out = (scans / "b.mha").read_bytes(), tmp_path / "out"
    (scans / "b.mha").write_bytes(good[:999])
    assert nodules("detect", scans, "--out", out) == 1
    assert "b.mha cannot be read" in capsys.readouterr().err
    assert read_marks(out / "scans.csv").set_index("seriesuid").status.to_dict() == {
        "a": "done",
        "b": "failed",
        "c": "done",
    }
    assert "1 could not be searched" in (out / "index.html").read_text()
    written = (out / "a/report.html").stat().st_mtime_ns
    (scans / "b.mha").write_bytes(good)
    assert nodules("detect", scans, "--out", out) == 0
    assert (out / "a/report.html").stat().st_mtime_ns == written
    assert set(read_marks(out / "nodules.csv").seriesuid) == {"a", "b", "c"}
    assert set(read_marks(out / "scans.csv").status) == {"done"}


def test_a_folder_of_other_results_is_refused_and_left_alone(scans, detector, tmp_path):
    out = tmp_path / "out"
    detector.detect_all(scans / "a.mha", out)
    before = (out / "nodules.csv").read_bytes()
    for options, cause in (
        ({"model": "cann"}, "model"),
        ({"threshold": 0.123}, "threshold"),
        ({"lungs": "none"}, "lungs"),
    ):
        with pytest.raises(InputError, match=f"another {cause}"):
            NoduleDetector(**options).detect_all(scans, out)
    with pytest.raises(InputError, match="another scan"):
        detector.detect_all(saved(phantom(), tmp_path, "elsewhere/a.mha"), out)
    assert (out / "nodules.csv").read_bytes() == before


def test_a_scan_that_changed_is_searched_again(scans, detector, tmp_path):
    detector.detect_all(scans / "a.mha", tmp_path / "out")
    detector.detect_all(saved(phantom(), scans, "a.mha"), tmp_path / "out")
    assert distances_to(read_marks(tmp_path / "out/nodules.csv"), NODULE) < 1


def test_a_scan_that_is_out_of_reach_fails_and_keeps_its_results(scans, detector, tmp_path):
    out = tmp_path / "out"
    detector.detect_all(scans / "a.mha", out)
    before = files_of(out / "a")
    (scans / "a.mha").unlink()
    assert list(detector.detect_all(scans / "a.mha", out).failures) == ["a"]
    (scans / "a.mha").symlink_to("nowhere.mha")
    assert list(detector.detect_all([scans / "a.mha", scans / "b.mha"], out).failures) == ["a"]
    assert files_of(out / "a") == before
    assert set(read_marks(out / "nodules.csv").seriesuid) == {"a", "b"}


def test_a_scan_is_not_listed_again_under_a_longer_id(scans, detector, tmp_path):
    detector.detect_all(scans / "a.mha", tmp_path / "out")
    saved(phantom(), scans, "ben/a.mha")
    with pytest.raises(InputError, match=r"as a, and it would now be called a\.mha"):
        detector.detect_all(scans, tmp_path / "out")


def test_a_zip_that_gains_a_series_keeps_the_others_results(tmp_path):
    found, pending = {"1.2.3": [], "1.2.4": []}, []
    for seriesuid in found:
        write_slices(slices_of(crowded_phantom(0)[0], seriesuid), tmp_path / "in" / seriesuid)
        pending += write_results(tmp_path / "out", shutil.make_archive(tmp_path / "all", "zip", tmp_path / "in"), found)
    assert pending == ["1.2.3", "1.2.4"]


def test_a_full_disk_leaves_nothing_that_looks_whole(scans, tmp_path, monkeypatch, capsys):
    out, write_json = tmp_path / "out", stored.write_json
    assert nodules("detect", scans / "a.mha", "--out", out) == 0

    def fill_up(path, content):
        if path.name == "result.json":
            raise OSError(errno.ENOSPC, "No space left on device", str(path))
        write_json(path, content)

    monkeypatch.setattr(stored, "write_json", fill_up)
    assert nodules("detect", scans, "--out", out) == 1
    assert "No space left" in capsys.readouterr().err
    assert {path.name for path in out.iterdir()} - {".lock"} == {"a", "detection.json"}


def test_a_rerun_after_a_kill_finishes_the_batch_and_leaves_no_litter(scans, tmp_path):
    out = tmp_path / "out"
    killed_while_writing = (
        "import os, sys; from custom_nets.cli.main import main; from custom_nets.workflows import scan_files; "
        "scan_files.write_thumbnail = lambda *_: os.kill(os.getpid(), 9); main(sys.argv[1:])"
    )
    assert subprocess.run([sys.executable, "-c", killed_while_writing, "detect", scans, "--out", out]).returncode == -9
    assert [path.name for path in out.glob("[!.]*")] == ["detection.json"]
    assert list(out.glob(".partial*/report.html"))
    assert nodules("detect", scans, "--out", out) == 0
    assert read_marks(out / "scans.csv").status.tolist() == ["done"] * 3
    assert not list(out.glob(".partial*"))


def test_an_id_chooses_no_path(detector, tmp_path):
    with pytest.warns(UserWarning, match="Invalid value"):
        write_slices(slices_of(crowded_phantom(0)[0], "../../escaped"), tmp_path / "in")
    assert list(detector.detect_all(tmp_path / "in", tmp_path / "deep/er/out").nodules) == ["../../escaped"]
    assert [path.parents[1] for path in tmp_path.rglob("report.html")] == [tmp_path / "deep/er/out"]


def test_detect_says_when_it_meets_a_training_scan(scans, tmp_path, capsys):
    bundle = shutil.copytree(shipped_bundle("msa"), tmp_path / "bundle")
    (bundle / "docs/trained_on.txt").write_text(f"{series_digest('a')}\nc\n")
    assert nodules("detect", scans, "--out", tmp_path / "out", "--model", bundle) == 0
    assert "trained on 2 of these scans" in capsys.readouterr().err
    assert ["trained on this" in (tmp_path / f"out/{name}/report.html").read_text() for name in "abc"] == [
        True,
        False,
        True,
    ]


def test_command_bundle_python_and_two_processes_give_the_same_rows(scans, detector, tmp_path):
    assert nodules("detect", scans, "--out", tmp_path / "command") == 0
    python(
        *bundle_command("inference", "two_stage", ["inference.json"], dataset_dir=scans, output_dir=tmp_path / "bundle")
    )
    torchrun("-m", "custom_nets.cli", "detect", scans, "--out", tmp_path / "torchrun")
    for other in ("bundle", "torchrun"):
        tables = (read_marks(tmp_path / name / "candidates.csv") for name in ("command", other))
        pd.testing.assert_frame_equal(*tables, atol=2e-3)
    written = json.loads((tmp_path / "command/a/result.json").read_text())["findings"]
    assert detector.detect(scans / "a.mha") == list(Findings.from_rows(written))


def test_a_process_that_finishes_early_outwaits_the_collectives_usual_limit(scans, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import datetime, os, time, torch.distributed.distributed_c10d as c10d\n"
        "from custom_nets.cli.main import main\n"
        "from custom_nets.workflows.batch import BatchDetection\n"
        "c10d.default_pg_timeout, work = datetime.timedelta(seconds=2), BatchDetection._work_through\n"
        "BatchDetection._work_through = lambda *own: (work(*own), time.sleep(6 * int(os.environ['RANK'])))\n"
        "raise SystemExit(main())\n"
    )
    torchrun(tmp_path / "slow.py", "detect", scans, "--out", tmp_path / "out")
    assert read_marks(tmp_path / "out/scans.csv").status.tolist() == ["done"] * 3


def test_a_mask_serves_one_scan_and_a_changed_mask_is_followed(scans, tmp_path, capsys):
    mask, out = tmp_path / "mask.mha", tmp_path / "out"
    assert nodules("lungs", scans / "a.mha", "--out", mask) == 0
    assert nodules("detect", scans, "--lungs", mask, "--out", out) == 1
    assert "is one scan's mask" in capsys.readouterr().err
    assert nodules("detect", scans / "a.mha", "--lungs", mask, "--out", out) == 0
    assert read_marks(out / "nodules.csv").coordX.max() > 20
    saved(right_lung(sitk.ReadImage(mask)), tmp_path, "mask.mha")
    assert nodules("detect", scans / "a.mha", "--lungs", mask, "--out", out) == 0
    assert read_marks(out / "nodules.csv").coordX.max() < 0


def test_a_path_that_is_not_utf8_fails_alone(scans, detector, tmp_path):
    (scans / "b.mha").rename(scans / "M\udcfcller.mha")
    result = detector.detect_all(scans, tmp_path / "out")
    assert list(result.nodules) == ["a", "c"]
    assert "is not UTF-8" in (tmp_path / "out/scans.csv").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_1200_slices_need_under_6_gb(tmp_path):
    image, size = chest_phantom([NODULE], spacing=(1.5, 1.5, 1.5), centre=CENTRE), (512, 512, 1200)
    spacing = (np.array(image.GetSize()) - 1) * 1.5 / size
    path = saved(sitk.Resample(image, size, outputOrigin=image.GetOrigin(), outputSpacing=spacing.tolist()), tmp_path)
    program = "from custom_nets.cli.main import main; assert not main(); print(open('/proc/self/status').read())"
    status = python("-c", program, "detect", path, "--out", tmp_path / "out").stdout
    path.unlink()
    assert int(status.split("VmHWM:")[1].split()[0]) * 1024 < 6e9
    assert distances_to(read_marks(tmp_path / "out/nodules.csv"), NODULE) < 1


def test_a_scan_that_is_read_ahead_is_read_once_and_let_go(scans, monkeypatch):
    found = ReadAhead([scans])
    monkeypatch.setattr(ScanSource, "read", None)
    held = weakref.ref(found.read(found.sources[0]))
    assert held() is None


def test_a_scan_that_is_read_ahead_stands_in_for_no_other_and_for_no_changed_file(scans):
    found = ReadAhead([scans])
    assert found.read(found.sources[1]).seriesuid == "b"
    found = ReadAhead([scans])
    sitk.WriteImage(changed := sitk.ReadImage(scans / "a.mha")[1:], scans / "a.mha")
    assert found.read(found.sources[0]).image.GetSize() == changed.GetSize()
