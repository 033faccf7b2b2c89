import json
import shutil

import numpy as np
import pandas as pd
import pytest

from custom_nets import InputError
from custom_nets.datasets.datalist import Split, read_items
from custom_nets.datasets.labelled_scan import LabelledScan
from custom_nets.findings.csv_tables import XYZ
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
    assert "annotations.csv, line 3: left out" in capsys.readouterr().err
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
