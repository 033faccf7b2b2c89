"""The prepared set, runs and exports that release f0c39b1 wrote, by `make_models.py`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from ignite.engine import Events

from custom_nets import InputError, NoduleDetector
from custom_nets.files import read_json, write_json
from tests.support.phantoms import crowded_phantom
from tests.support.running import SHRUNK, nodules, trainer_of


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_1_models.zip"), tmp_path / "old")
    return tmp_path / "old"


def marks_of(bundle):
    marks = NoduleDetector(bundle, fast=False).examine(crowded_phantom(1)[0]).candidates
    return np.column_stack([marks.spheres, marks.column("probability")])


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("msa_detection", []),
        ("msa_detection", ["msa_detection"]),
        ("msa_detection", ["msa_run"]),
        ("two_stage_detection", []),
        ("two_stage_detection", ["two_stage_detection"]),
        ("two_stage_detection", ["msa_run", "fpr_run"]),
        ("two_stage_detection", ["msa_detection", "fpr_classification"]),
    ],
)
def test_the_marks_are_the_same_whether_or_not_it_is_exported_again(name, parts, old, tmp_path):
    bundle = tmp_path / "new_detection" if parts else old / name
    assert not parts or nodules("export", *(old / part for part in parts), "--out", bundle) == 0
    expected = np.array(read_json(old / "marks.json")[name])
    # The classifier once saw only the best 100 marks, so weak ones that it never saw can now join the list.
    count = 30 if name == "two_stage_detection" else len(expected)
    marks = marks_of(bundle)[:count]
    nearest = np.linalg.norm(marks[:, None] - expected, axis=2).argmin(0)[:count]  # marks of equal score may swap
    assert marks[nearest] == pytest.approx(expected[:count], abs=2e-3)


def test_an_upgraded_bundle_keeps_what_its_user_chose_and_trains(old, tmp_path):
    edited = read_json(old / "msa_detection/configs/inference.json")
    edited["preprocessing"].append({"_target_": "GaussianSmoothd", "keys": "image", "sigma": 0.4})
    write_json(old / "msa_detection/configs/inference.json", edited)
    new = tmp_path / "new_detection"
    assert nodules("export", old / "msa_detection", "--out", new) == 0
    inference = read_json(new / "configs/inference.json")
    assert (inference["displayable_configs"]["threshold"], inference["preprocessing"][-1]["sigma"]) == (0.3, 0.4)
    for name in ("docs/README.md", "docs/trained_on.txt"):
        assert (new / name).read_text() == (old / "msa_detection" / name).read_text()
    weights = {"initial_weights": str(new / "models/model.pt"), "sampling#crops_per_scan": 16}
    trainer_of(new, old / "dataset", tmp_path / "run", **weights).run()
    assert read_json(tmp_path / "run/run.json")["nodules"] == 3


@pytest.mark.parametrize("name", ["msa", "fpr"])
def test_a_killed_run_resumes_with_its_own_settings_and_exports(name, old, tmp_path):
    run, stored = old / f"{name}_run", torch.load(old / f"{name}_run/checkpoint.pt")
    for expected_epochs in ([3], []):
        trainer, epochs, rates = trainer_of(name, old / "dataset", run), [], []
        trainer.add_event_handler(Events.EPOCH_STARTED, lambda own, seen=epochs: seen.append(own.state.epoch))
        trainer.add_event_handler(
            Events.ITERATION_STARTED, lambda own, seen=rates: seen.append(own.optimizer.param_groups[0]["lr"])
        )
        trainer.run()
        assert epochs == expected_epochs
        assert not rates or rates[1] == pytest.approx(SHRUNK[name]["learning_rate"] / 4, rel=0.15)
    assert len(trainer.dataset.places.rounds["replayed"][0]) == len(stored["ranks"][0]["replayed"][0])
    assert next(iter(trainer.optimizer.state.values()))["step"] == 3 * stored["epoch_length"]
    assert nodules("export", run, "--out", tmp_path / "new") == 0


def test_an_old_run_is_not_resumed_on_other_scans(old, dataset):
    with pytest.raises(InputError, match=r"differs in .*series"):
        trainer_of("msa", dataset, old / "msa_run").run()


@pytest.mark.parametrize(
    ("folder", "file", "key"),
    [
        ("msa_run", "run.json", "format_version"),
        ("msa_detection", "configs/metadata.json", "nodule_zoo_format_version"),
    ],
)
def test_a_later_format_is_refused(folder, file, key, old, tmp_path, capsys):
    write_json(old / folder / file, read_json(old / folder / file) | {key: 99})
    assert nodules("export", old / folder, "--out", tmp_path / "new") == 1
    assert "format version 99" in capsys.readouterr().err
