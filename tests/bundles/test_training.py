"""The bundles through `python -m monai.bundle`, shrunk."""

import json
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import torch

from custom_nets.ct.image_files import write_image
from custom_nets.findings.csv_tables import XYZ
from custom_nets.workflows.shipped import shipped_bundle
from tests.support.phantoms import crowded_phantom
from tests.support.running import SHRUNK, bundle_command, distances_to, nodules, overlay, python, read_marks, torchrun


def train(name, dataset, folder, settings):
    configs = ["train.json", overlay(folder, SHRUNK[name] | settings)]
    return bundle_command("training", name, configs, dataset_dir=dataset, output_dir=folder / "run")


def weights(path):
    return torch.load(path, weights_only=True)


@pytest.fixture
def unseen(tmp_path):
    image, truth = crowded_phantom(99)
    write_image(image, tmp_path / "unseen.mha")
    return tmp_path / "unseen.mha", truth


@pytest.mark.parametrize(("name", "crops"), [("msa", 240), ("cann", 800)])  # GHM starts more slowly
def test_a_detector_learns_to_find_nodules_in_an_unseen_phantom(name, crops, dataset, unseen, tmp_path):
    shipped = (shipped_bundle(name) / "models/model.pt").read_bytes()
    python(*train(name, dataset, tmp_path, {"epochs": 3, "sampling#crops_per_scan": crops, "mining_interval": 1}))
    assert (shipped_bundle(name) / "models/model.pt").read_bytes() == shipped
    assert all(list((tmp_path / "run").glob(pattern)) for pattern in ("model_last.pt", "model_best.pt", "events.out.*"))
    assert len(weights(tmp_path / "run/checkpoint.pt")["ranks"][0]["dataset"]["mined"]) == 2

    bundle = tmp_path / "my_detection"
    assert nodules("export", tmp_path / "run", "--out", bundle) == 0
    python(*bundle_command("inference", bundle, ["inference.json"], dataset_dir=unseen[0], output_dir=tmp_path / "out"))
    assert (distances_to(read_marks(tmp_path / "out/candidates.csv")[:7], unseen[1]) < 2.5).all()

    python("-m", "monai.bundle", "run", "evaluating", "--config_file=['configs/train.json','configs/evaluate.json']",
           f"--dataset_dir={dataset}", f"--output_dir={tmp_path / 'score'}", cwd=bundle)  # fmt: skip
    score, run = (json.loads((tmp_path / path).read_text()) for path in ("score/score.json", "run/run.json"))
    assert score["cpm"] == pytest.approx(run["best"]["val_cpm"])
    assert score["cpm"] > 0.7


def test_the_classifier_learns_to_tell_nodules_from_vessels_in_an_unseen_phantom(dataset, unseen, tmp_path):
    python(*train("fpr", dataset, tmp_path, {"epochs": 2, "sampling#crops_per_scan": 400}))
    bundle = tmp_path / "my_classification"
    assert nodules("export", tmp_path / "run", "--out", bundle) == 0
    assert json.loads((bundle / "configs/train.json").read_text())["sampling"]["crop_size"] == "$@network_def.crop_size"
    elsewhere = [(x, y, -5) for x in (-40, -20, -10, 12, 22, 45) for y in (-12, 2)]
    table = pd.DataFrame([*elsewhere, *unseen[1][:, :3]], columns=XYZ).assign(seriesuid="unseen")
    table.to_csv(tmp_path / "candidates.csv")
    paths = {"dataset_dir": unseen[0], "candidates": tmp_path / "candidates.csv", "output_dir": tmp_path}
    python(*bundle_command("inference", bundle, ["inference.json"], **paths))
    assert distances_to(read_marks(tmp_path / "classified.csv")[:6], unseen[1]) == pytest.approx(np.zeros(6), abs=1e-6)
    python(
        *bundle_command("evaluating", bundle, ["train.json", "evaluate.json"], dataset_dir=dataset, output_dir=tmp_path)
    )
    assert json.loads((tmp_path / "score.json").read_text())["cpm"] > 0.8


def test_a_killed_run_resumes_to_the_very_weights_of_an_unbroken_one(dataset, tmp_path):
    short = {"epochs": 4, "sampling#crops_per_scan": 24, "mining_interval": 10}
    commands = {}
    for name in ("whole", "killed"):
        (tmp_path / name).mkdir()
        commands[name] = train("cann", dataset, tmp_path / name, short)
    python(*commands["whole"])
    with subprocess.Popen([sys.executable, *commands["killed"]], stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "killed/run/checkpoint.pt").exists():
            time.sleep(0.01)
        process.kill()
    assert weights(tmp_path / "killed/run/checkpoint.pt")["progress"]["epoch"] < 4
    stored = tmp_path / "killed/run/configs/resolved.json"
    assert "Resuming" in python("-m", "monai.bundle", "run", "training", "--config_file", stored, cwd="/").stderr
    whole, killed = (weights(tmp_path / name / "run/checkpoint.pt") for name in commands)
    torch.testing.assert_close(killed["network"], whole["network"], rtol=0, atol=0)
    torch.testing.assert_close(killed["ranks"][0]["loss"], whole["ranks"][0]["loss"])


def test_two_processes_end_with_equal_weights_and_count_each_scan_once(dataset, tmp_path):
    content = "[list(@network.parameters()), @validate#evaluator.metric.outcome.seriesuids]"
    save = f"$torch.save({content}, '{tmp_path}/' + os.environ['RANK'])"
    settings = {
        "epochs": 1,
        "steps_per_epoch": 2,
        "val_dataset_dir": None,
        "+imports": ["$import os"],
        "+training": [save],
    }
    configs = ["train.json", "multi_gpu_train.json", overlay(tmp_path, SHRUNK["msa"] | settings)]
    torchrun(*bundle_command("training", "msa", configs, dataset_dir=dataset, output_dir=tmp_path / "run", val_fold=2))
    (first, counted), (second, _) = (weights(tmp_path / rank) for rank in "01")
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert counted == ["1.2.4", "1.2.5"]
    assert json.loads((tmp_path / "run/run.json").read_text())["epoch"] == 1
