"""The commands of docs/papers.md, on a LUNA16-shaped folder of phantoms."""

import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from custom_nets.engines.run_record import series_digest
from custom_nets.files import read_json, write_json
from custom_nets.findings.csv_tables import marks_table, write_table
from custom_nets.findings.table import Findings
from custom_nets.workflows import explain
from tests.support.phantoms import NODULE, phantom
from tests.support.running import CONFIGS, SHRUNK, nodules, overlay, read_marks
from tests.support.variants import saved


def test_two_stage_cross_validation_leaks_nothing_resumes_and_joins_machines(dataset, luna_folder, tmp_path, capsys):
    short = {"epochs": 1, "sampling#crops_per_scan": 500}
    first, second = (overlay(tmp_path, SHRUNK[name] | short) for name in ("msa", "fpr"))
    command = ["crossval", dataset, "--model", "two_stage", "--overlay", first, "--classifier-overlay", second]
    out = tmp_path / "out"
    assert nodules(*command, "--out", tmp_path / "other_machine", "--folds", 2) == 0
    assert "Not run yet, and in none of these figures: folds 0 1" in capsys.readouterr().out
    shutil.copytree(tmp_path / "other_machine/fold_2", out / "fold_2")
    written = (out / "fold_2/candidates.csv").stat().st_mtime_ns
    assert nodules(*command, "--out", out) == 0
    assert (out / "fold_2/candidates.csv").stat().st_mtime_ns == written

    def ids(fold):
        return {f"1.2.{2 * (fold % 3) + offset}" for offset in (0, 1)}

    for fold in range(3):
        folder = out / f"fold_{fold}"
        for stage in ("detector", "classifier"):
            run = read_json(folder / stage / "run.json")
            assert set(run["trained_on"]) == set(map(series_digest, ids(fold + 2)))
            assert set(run["validated_on"]) == set(map(series_digest, ids(fold + 1)))
            assert not run["fine_tuned"]
        assert set(read_marks(folder / "training_candidates.csv").seriesuid) == ids(fold + 1) | ids(fold + 2)
        assert set(read_marks(folder / "candidates.csv").seriesuid) == ids(fold)

    summary = read_json(out / "score.json")
    assert summary["mean_cpm"] == pytest.approx(np.mean([summary["fold_cpm"][fold] for fold in "012"]))
    assert summary["parameters"] * 4 < summary["model_mb"] * 1e6
    tables = [f"--{name}={luna_folder / name}.csv" for name in ("annotations", "excluded", "seriesuids")]
    files = [out / "candidates.csv", shutil.copy(out / "candidates.csv", tmp_path / "again.csv")]
    assert nodules("score", *files, *tables, "--images", luna_folder, "--out", tmp_path / "score") == 0
    scored = read_json(tmp_path / "score/score.json")
    assert scored["cpm"] == scored["others"]["again"]["cpm"] == summary["cpm"] > 0
    assert all((tmp_path / path).stat().st_size > 5000 for path in ("score/gallery.png", "out/cpm_by_fold.png"))

    assert nodules(*command, "--set", "seed=1", "--out", out) == 1
    assert "another recipe" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--overlay", CONFIGS / "fine_tune.json"], "starts from random weights"),
        (["--overlay", CONFIGS / "distil.json"], "Remove train"),
        (["--set", "epoch=3"], "no entry epoch"),
        (["--set", "split#test_fold=null"], "Remove split"),
        (["--detector", "cann"], "need `--model two_stage`"),
        (["--folds", 7], "no fold 7"),
    ],
)
def test_cross_validation_refuses(options, message, dataset, tmp_path, capsys):
    assert nodules("crossval", dataset, "--out", tmp_path, *options) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("recorded", [True, False])
def test_cross_validation_counts_nodules_outside_the_lungs_as_misses(recorded, tmp_path, capsys):
    box, stray = [0, 0, 0, 8, 8, 8], [90, 0, 0, 8, 8, 8]
    item = {"image": None, "lungs": None, "box": [box], "excluded": [stray[:4]]} | (
        {"outside": [stray]} if recorded else {}
    )
    items = [item | {"seriesuid": f"s{fold}", "patient": f"p{fold}", "fold": fold} for fold in range(2)]
    write_json(tmp_path / "dataset.json", {"format_version": 1, "spacing_mm": 1, "items": items})
    for fold in range(2):
        write_table(marks_table({f"s{fold}": Findings.at(box[:3], 8, 0.9)}), tmp_path / f"fold_{fold}/candidates.csv")
        write_json(tmp_path / f"fold_{fold}/size.json", {"parameters": 1, "model_mb": 1})
    assert nodules("crossval", tmp_path, "--out", tmp_path) == 0
    assert read_json(tmp_path / "score.json")["cpm"] == (0.5 if recorded else 1)
    assert ("does not record nodules outside" in capsys.readouterr().err) != recorded


def test_grad_cam_numbers_findings_as_the_report_does():
    candidates = Findings.at([[0, 0, 0], [2, 0, 0], [50, 0, 0], [90, 0, 0]], 8, [0.9, 0.8, 0.7, 0.1])
    findings = Findings.at([[1, 0, 0], [-70, 0, 0], [51, 0, 0]], 8, [0.9, 0.75, 0.7])
    marks = Findings(explain._numbered_marks(findings, candidates))
    assert marks.column("x").tolist() == [0, -70, 50, 90]


@pytest.mark.parametrize(("model", "layers"), [("cann", ["decoder.1", "interaction"]), ("two_stage", ["decoder.0"])])
def test_grad_cam_peaks_on_the_nodule_in_the_scans_frame(model, layers, tmp_path):
    path = saved(sitk.DICOMOrient(phantom(), "RAI"), tmp_path)
    assert nodules("explain", path, "--model", model, "--out", tmp_path) == 0
    assert (tmp_path / "finding_1.png").stat().st_size > 5000
    for layer in layers:
        heat = sitk.ReadImage(tmp_path / f"finding_1_{layer}.nii.gz")
        assert heat.GetSize() == phantom().GetSize()
        peak = np.unravel_index(sitk.GetArrayViewFromImage(heat).argmax(), heat.GetSize()[::-1])[::-1]
        assert np.linalg.norm(heat.TransformIndexToPhysicalPoint(list(map(int, peak))) - NODULE[:3]) < NODULE[3] / 2


def test_grad_cam_takes_any_layer_and_names_them(tmp_path, capsys):
    command = ["explain", saved(phantom(), tmp_path), "--model", "msa", "--out", tmp_path, "--layer"]
    assert nodules(*command, "encoder.stem.1", "--layer", "encoder.stages.1.0.attention") == 0
    assert len(list(tmp_path.glob("*.nii.gz"))) == 2
    assert nodules(*command, "nonesuch") == 1
    assert "encoder.stages.1" in capsys.readouterr().err
