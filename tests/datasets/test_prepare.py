import json
import shutil

import numpy as np
import pandas as pd
import pytest

from custom_nets import InputError
from custom_nets.ct.scans import ScanSource
from custom_nets.datasets.datalist import Split, read_items
from custom_nets.datasets.labelled_scan import LabelledScan
from custom_nets.datasets.prepare import prepare
from custom_nets.files import write_json
from custom_nets.findings.csv_tables import SPHERE, XYZ
from custom_nets.findings.decisions import decision
from custom_nets.findings.result import ScanResult
from custom_nets.findings.saved import SavedScan
from custom_nets.findings.table import Findings
from tests.support.outlines import ball
from tests.support.phantoms import CENTRE, NODULE, phantom, write_labelled_folder
from tests.support.running import SHRUNK, nodules, trainer_of
from tests.support.variants import saved


def prepared(folder, out, *options):
    return nodules("prepare", folder, "--annotations", folder / "annotations.csv", "--out", out, *options)


def folds_of(dataset):
    return {item["seriesuid"]: item["fold"] for item in read_items(dataset)}


def test_luna16s_subsets_become_folds_and_nodules_lie_on_tissue(dataset):
    assert folds_of(dataset) == {f"1.2.{number}": number // 2 for number in range(6)}
    scans = [LabelledScan(item) for item in read_items(dataset)]
    assert [len(scan.nodules) for scan in scans] == [6] * 5 + [0]
    assert all((scan.volume().hu[tuple(scan.nodules[:, :3].round().astype(int).T)] > -100).all() for scan in scans)


def test_tianchis_validation_part_is_fold_0_and_its_unlabelled_part_is_left_out(tmp_path, capsys):
    folder = write_labelled_folder(
        tmp_path, ["train_subset00/a", "train_subset09/b", "val_subset01/c", "test_subset00/d"]
    )
    assert prepared(folder, tmp_path / "out") == 0
    assert folds_of(tmp_path / "out") == {"a": 1, "b": 1, "c": 0}
    assert "Left out TianChi's test part" in capsys.readouterr().err


def test_a_patients_scans_share_a_fold_and_a_bad_scan_is_named(tmp_path, capsys):
    folder = write_labelled_folder(tmp_path / "in", ["a", "b", "c"])
    (folder / "broken.nii.gz").write_bytes(b"no")
    (folder / "groups.csv").write_text("seriesuid,patient\na,p\nb,q\nc,p\nbroken,r\n")
    assert prepared(folder, tmp_path / "out", "--groups", folder / "groups.csv") == 1
    assert "broken.nii.gz cannot be read" in capsys.readouterr().err
    folds = folds_of(tmp_path / "out")
    assert folds["a"] == folds["c"] != folds["b"]
    assert prepared(folder, tmp_path / "out") == 1
    assert "already holds a data set" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("seriesuid", "centre", "message"),
    [
        ("056", [62, 99, 71], "must be LPS world millimetres"),
        ("056", NODULE[:3] * [-1, -1, 1], "must be LPS world millimetres"),
        ("other", NODULE[:3], "matches a scan"),
        ("056.MHA", NODULE[:3], "where the scans have 056"),
        ("56", NODULE[:3], "has the id 56, where the scans have 056"),
    ],
)
def test_annotations_that_do_not_fit_are_refused(seriesuid, centre, message, tmp_path, capsys):
    saved(phantom(), tmp_path, "056.mha")
    pd.DataFrame([centre], columns=XYZ).assign(seriesuid=seriesuid, diameter_mm=8).to_csv(tmp_path / "annotations.csv")
    assert prepared(tmp_path, tmp_path / "out") == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out/dataset.json").exists()


def test_a_stray_row_is_named_and_rows_of_other_scans_pass(tmp_path, capsys):
    saved(phantom(), tmp_path, "a.mha")
    rows = pd.DataFrame([NODULE[:3], CENTRE + 500, NODULE[:3] + 9, CENTRE], columns=XYZ)
    rows.assign(seriesuid=["a", "a", "a", "elsewhere"], diameter_mm=8).to_csv(tmp_path / "annotations.csv")
    assert prepared(tmp_path, tmp_path / "out") == 0
    printed = capsys.readouterr().err
    assert "annotations.csv, line 3: left out" in printed
    assert "Labels that match no scan: 1. Scans with no nodule: 0 of 1." in printed
    assert read_items(tmp_path / "out")[0]["outside"] == [[*CENTRE + 500, 8, 8, 8]]
    assert np.array(read_items(tmp_path / "out")[0]["box"])[:, 0] == pytest.approx([NODULE[0], NODULE[0] + 9])


def test_soft_labels_reach_both_losses(tmp_path):
    folder = write_labelled_folder(tmp_path / "in", ["a", "b"])
    pd.read_csv(folder / "annotations.csv").assign(soft_label=0.25).to_csv(folder / "annotations.csv", index=False)
    assert prepared(folder, tmp_path / "out") == 0
    for name in ("msa", "fpr"):
        trainer, taught = trainer_of(name, tmp_path / "out", tmp_path / name, **SHRUNK[name]), set()
        loss = getattr(trainer.loss_function, "loss", trainer.loss_function)
        loss.register_forward_pre_hook(lambda _, terms, taught=taught: taught.update(terms[1].flatten().tolist()))
        trainer.run()
        assert taught == {0, 0.25}


@pytest.mark.parametrize("soft_label", [0, 3])
def test_a_soft_label_that_is_no_probability_is_refused(soft_label, tmp_path, capsys):
    folder = write_labelled_folder(tmp_path / "in", ["a", "b"])
    table = pd.read_csv(folder / "annotations.csv")
    table.assign(soft_label=soft_label).to_csv(folder / "annotations.csv", index=False)
    assert prepared(folder, tmp_path / "out") != 0
    assert "line 2: soft_label must be above 0 and at most 1" in capsys.readouterr().err


def test_splits_share_no_scan(dataset):
    split = Split(dataset, val_fold=1, test_fold=2)
    assert [[item["fold"] for item in items] for items in (split.training, split.validation)] == [[0, 0], [1, 1]]
    with pytest.raises(InputError, match="both the training and the validation"):
        Split(dataset, dataset)
    with pytest.raises(InputError, match="in two of the data sets"):
        Split([dataset, dataset])


@pytest.mark.parametrize(
    ("key", "message"), [("spacing_mm", "spacing of 2 mm"), ("format_version", "format version 2")]
)
def test_a_data_set_that_does_not_fit_is_refused(key, message, dataset, tmp_path):
    shutil.copy(dataset / "dataset.json", tmp_path)
    (tmp_path / "dataset.json").write_text(json.dumps(json.loads((tmp_path / "dataset.json").read_text()) | {key: 2}))
    with pytest.raises(InputError, match=message):
        Split(tmp_path)


def test_masks_become_boxes_and_outlines(tmp_path, capsys):
    saved(phantom(), tmp_path, "in/a.mha"), saved(phantom(), tmp_path, "in/b.mha")
    saved(ball(NODULE[:3], NODULE[3]).outline, tmp_path, "masks/a_seg.nii.gz")
    assert nodules("prepare", tmp_path / "in", "--annotations", tmp_path / "masks", "--out", tmp_path / "out") == 0
    assert "Labels that match no scan: 0. Scans with no nodule: 1 of 2." in capsys.readouterr().err
    a, b = read_items(tmp_path / "out")
    assert (a["box"], b["box"]) == ([pytest.approx(NODULE[[0, 1, 2, 3, 3, 3]], abs=0.2)], [])
    assert len(a["outlines"]) == 1


@pytest.fixture
def reviewed(tmp_path):
    """Scans, and results of which only those of `whole` are fully reviewed."""
    reviews = {"whole": ["kept", "rejected"], "half": ["kept"], "untouched": [], "cut": ["kept", "kept"], "clean": []}
    write_json(tmp_path / "results/detection.json", {"format_version": 2})
    found = Findings.at([NODULE[:3], NODULE[:3] + 9], 8, 0.7).with_fields(finding=[1, 2])
    for name, review in reviews.items():
        saved(phantom(), tmp_path, f"in/{name}.mha")
        result = ScanResult(
            name,
            Findings() if name == "clean" else found,
            incomplete=("A lung is cut short.",) * (name == "cut"),
            too_small=Findings.at(NODULE[:3] - 9, 3, 0.9),
        )
        decisions = tuple(decision(found, number, {"review": one}) for number, one in enumerate(review, 1))
        scan = SavedScan(tmp_path / "results" / name, result, {}, {}, decisions)
        scan.write_result(), scan.write_review()
    saved(phantom(), tmp_path, "in/unsearched.mha")
    rows = [("whole", *NODULE, "kept"), ("whole", *NODULE[:3] + 9, 8, "Rejected."), ("half", *NODULE, "")]
    pd.DataFrame(rows, columns=["seriesuid", *SPHERE, "review"]).to_csv(tmp_path / "nodules.csv")
    return tmp_path


@pytest.mark.parametrize("labels", ["results", "results/whole", "nodules.csv"])
def test_only_a_finished_review_trains_and_its_rejected_findings_are_negatives(labels, reviewed, capsys):
    assert nodules("prepare", reviewed / "in", "--annotations", reviewed / labels, "--out", reviewed / "out") == 0
    (item,) = read_items(reviewed / "out")
    assert (item["seriesuid"], item["soft_label"]) == ("whole", [1])
    assert item["box"][0][:4] == pytest.approx(NODULE)
    scan = LabelledScan(item)
    assert scan.candidates[:, :3] - scan.nodules[0, :3] == pytest.approx(np.array([[0] * 3, [9] * 3]))
    assert scan.is_negative(scan.candidates).tolist() == [False, True]
    assert item["excluded"] == [pytest.approx([*NODULE[:3] - 9, 3])] * (labels != "nodules.csv")
    assert "Left out" in capsys.readouterr().err


def test_a_table_of_missed_nodules_adds_to_a_review_and_vouches_for_no_other_scan(reviewed):
    pd.DataFrame([("whole", *NODULE[:3] - [0, 0, 12], 5)], columns=["seriesuid", *SPHERE]).to_csv(reviewed / "more.csv")
    assert not prepare(reviewed / "in", [reviewed / "results", reviewed / "more.csv"], reviewed / "out")
    assert [(item["seriesuid"], len(item["box"])) for item in read_items(reviewed / "out")] == [("whole", 2)]


def test_a_measured_place_adds_the_nodule_that_a_search_missed(reviewed):
    write_json(reviewed / "measured/detection.json", {"format_version": 2})
    result = ScanResult("clean", Findings.of_spheres(NODULE[None]), incomplete=("It was not searched.",))
    SavedScan(reviewed / "measured/clean", result, {}, {"threshold": None}).write_result()
    assert not prepare(reviewed / "in", [reviewed / "results", reviewed / "measured"], reviewed / "out")
    assert {item["seriesuid"]: len(item["box"]) for item in read_items(reviewed / "out")} == {"whole": 1, "clean": 1}


def test_a_kept_mass_in_a_table_is_no_nodule(reviewed):
    pd.read_csv(reviewed / "nodules.csv").assign(kind="mass").to_csv(reviewed / "nodules.csv")
    assert not prepare(reviewed / "in", reviewed / "nodules.csv", reviewed / "out")
    assert [(item["box"], len(item["excluded"])) for item in read_items(reviewed / "out")] == [([], 1)]


def test_results_that_nobody_reviewed_are_refused(reviewed):
    with pytest.raises(InputError, match="No scan is fully reviewed"):
        prepare(reviewed / "in", reviewed / "results/untouched", reviewed / "out")


def test_wrong_coordinates_are_refused_early_and_a_rerun_resumes(tmp_path, monkeypatch):
    names, read = [f"s{number:02}" for number in range(40)], []
    x, y, z = phantom().TransformPhysicalPointToIndex(NODULE[:3].tolist())
    cube = phantom()[x - 20 : x + 20, y - 20 : y + 20, z - 12 : z + 12]
    for name in names:
        saved(cube, tmp_path, f"in/{name}.mha")
    rows = pd.DataFrame([NODULE] * 20, columns=SPHERE).assign(seriesuid=names[20:])
    monkeypatch.setattr(
        ScanSource, "read", lambda self, real=ScanSource.read: read.append(self.seriesuid) or real(self)
    )

    def run(table, **options):
        read.clear()
        (tmp_path / "out/dataset.json").unlink(missing_ok=True)
        table.to_csv(tmp_path / "rows.csv")
        return prepare(tmp_path / "in", tmp_path / "rows.csv", tmp_path / "out", lungs="none", **options)

    with pytest.raises(InputError, match=r"8 of 8 nodules fall outside .*rows\.csv, line 2"):
        run(rows.assign(coordZ=71), workers=1)
    first = set(read)
    assert read[:8] == names[20:28]
    assert not run(rows, workers=3)
    assert sorted(read) == sorted(set(names) - first)
    whole = (tmp_path / "out/dataset.json").read_text()
    assert [item["seriesuid"] for item in json.loads(whole)["items"]] == names

    saved(cube + 7, tmp_path, "in/s03.mha")
    (tmp_path / "out/image/s04.npy").write_bytes((tmp_path / "out/image/s04.npy").read_bytes()[:999])
    assert not run(rows, workers=1)
    assert read == ["s03", "s04"]
    assert (tmp_path / "out/dataset.json").read_text() == whole


def test_a_detector_that_marked_nothing_gives_no_candidates_but_other_scans_marks_are_refused(dataset, tmp_path):
    table, header = tmp_path / "candidates.csv", "seriesuid,coordX,coordY,coordZ\n"
    table.write_text(header)
    assert Split(dataset, candidates=str(table)).training == Split(dataset).training
    table.write_text(f"{header}other,1,2,3\n")
    with pytest.raises(InputError, match="No id in"):
        Split(dataset, candidates=str(table))
