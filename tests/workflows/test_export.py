import shutil
import zipfile

import pytest
import torch
from monai import bundle

from custom_nets import NoduleDetector
from custom_nets.datasets.datalist import read_items
from custom_nets.engines.run_record import read_trained_on
from custom_nets.files import read_json, write_json
from custom_nets.workflows.bundles import load_config
from custom_nets.workflows.crossval import Recipe
from custom_nets.workflows.shipped import shipped_bundle
from tests.support.phantoms import phantom
from tests.support.running import CONFIGS, SHRUNK, nodules, overlay, trainer_of


@pytest.fixture(scope="module")
def paper_run(dataset, tmp_path_factory):
    run, items = tmp_path_factory.mktemp("run"), [item | {"seriesuid": "Jane_Doe"} for item in read_items(dataset)[:1]]
    small = {"epochs": 1, "sampling#crop_size": 32, "network_def#head_width": 12, "train#dataset#data": items}
    Recipe("msa", [CONFIGS / "msa_paper.json"], small).train(dataset_dir=str(dataset), val_fold=-1, output_dir=str(run))
    return run


def test_a_zip_has_the_overlays_merged_no_private_text_and_loads_in_monai(paper_run, tmp_path):
    assert nodules("export", paper_run, "--out", tmp_path / "my_detection.zip", "--threshold", 0.3) == 0
    with zipfile.ZipFile(tmp_path / "my_detection.zip") as archive:
        content = b"".join(archive.read(name) for name in archive.namelist())
    assert b"Jane_Doe" not in content
    assert bytes(tmp_path.parent) not in content

    bundle.download(
        "my_detection", url=(tmp_path / "my_detection.zip").as_uri(), bundle_dir=tmp_path / "zoo", progress=False
    )
    folder = tmp_path / "zoo/my_detection"
    train, inference = read_json(folder / "configs/train.json"), read_json(folder / "configs/inference.json")
    assert (train["optimizer"]["_target_"], train["learning_rate"], train["batch_size"]) == (
        "torch.optim.SGD",
        0.01,
        16,
    )
    assert (inference["intensity"]["low_hu"], inference["tiling"]["size"]) == (-1200, 96)
    assert inference["lung_mask"] == "threshold"
    assert inference["displayable_configs"]["threshold"] == 0.3
    trained = torch.load(paper_run / "model_best.pt")
    torch.testing.assert_close(bundle.load("my_detection", bundle_dir=tmp_path / "zoo").state_dict(), trained)
    torch.testing.assert_close(NoduleDetector(folder).config.get_parsed_content("network").state_dict(), trained)


def test_the_shipped_two_stage_bundle_holds_the_shipped_classifier(detector, tmp_path):
    out = tmp_path / "joined_detection"
    assert nodules("export", shipped_bundle("two_stage"), shipped_bundle("fpr"), "--out", out) == 0
    for name in ("configs/inference.json", "configs/train.json", "classifier/configs/inference.json"):
        assert read_json(out / name) == read_json(shipped_bundle("two_stage") / name)
    assert NoduleDetector(out).detect(phantom()) == detector.detect(phantom())
    loaded = bundle.load(out.name, bundle_dir=tmp_path, workflow_type="inference")
    torch.testing.assert_close(loaded.state_dict(), detector.config.get_parsed_content("network").state_dict())


def test_a_users_edits_and_transforms_are_exported_and_the_version_moves(dataset, tmp_path):
    mine = shutil.copytree(shipped_bundle("msa"), tmp_path / "mine")
    edited = read_json(mine / "configs/inference.json")
    edited["preprocessing"].append({"_target_": "GaussianSmoothd", "keys": "image", "sigma": 0.5})
    edited["decoder"]["votes"] = 2
    write_json(mine / "configs/inference.json", edited)
    smoothing = {"+train#preprocessing#transforms": [{"_target_": "GaussianSmoothd", "keys": "image", "sigma": 3}]}
    trainer_of(mine, dataset, tmp_path / "run", [overlay(tmp_path, smoothing)], **SHRUNK["msa"]).run()
    shutil.rmtree(mine)
    assert nodules("export", tmp_path / "run", "--out", tmp_path / "out") == 0
    inference, train, meta = (
        read_json(tmp_path / f"out/configs/{one}.json") for one in ("inference", "train", "metadata")
    )
    assert (inference["preprocessing"][-1]["sigma"], inference["decoder"]["votes"]) == (0.5, 2)
    assert train["train"]["preprocessing"]["transforms"][-1]["sigma"] == 3
    earlier = read_json(shipped_bundle("msa") / "configs/metadata.json")
    assert meta["version"] not in earlier["changelog"]
    assert meta["changelog"].keys() == {meta["version"], *earlier["changelog"]}


def test_a_threshold_is_fitted_to_a_rate_and_two_stages_are_evaluated(dataset, tmp_path):
    out = tmp_path / "fitted_detection"
    assert (
        nodules("export", shipped_bundle("two_stage"), "--out", out, "--false-positives", 1, "--dataset", dataset) == 0
    )
    threshold = read_json(out / "configs/inference.json")["displayable_configs"]["threshold"]
    scores = {}
    for bundle_root in (out, shipped_bundle("msa")):
        paths = {"val_dataset_dir": str(dataset), "output_dir": str(tmp_path / "score")}
        config = load_config(bundle_root, "train.json", [bundle_root / "configs/evaluate.json"], **paths)
        config.get_parsed_content("evaluating")
        scores[bundle_root] = config.get_parsed_content("validate#evaluator").metric.outcome.false_marks.probability
    assert (scores[out] >= threshold).sum() == min(6, len(scores[out])) > 0
    assert scores[out].max() != scores[shipped_bundle("msa")].max()
    assert "false positives in 6 scans" in (out / "docs/README.md").read_text()


def test_mistakes_are_named(tmp_path, capsys):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/mine.txt").touch()
    for arguments, message in (
        ([shipped_bundle("msa"), "--out", tmp_path / "taken"], "already exists"),
        ([shipped_bundle("fpr"), shipped_bundle("msa"), "--out", tmp_path / "a"], "in that order"),
        ([tmp_path, "--out", tmp_path / "a"], "neither a training's output_dir"),
    ):
        assert nodules("export", *arguments) == 1
        assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.rglob("*")] == ["taken", "mine.txt"]


def test_copy_gives_bundles_that_work(tmp_path):
    assert nodules("copy", "--out", tmp_path) == 0
    assert (tmp_path / "configs/fine_tune.json").is_file()
    assert NoduleDetector(tmp_path / "bundles/cann_nodule_detection").detect(phantom())


def test_a_runs_own_handlers_and_lists_stay_behind_and_its_classifiers_scans_are_named(dataset, tmp_path):
    stop = {"_target_": "EarlyStopHandler", "patience": 1, "score_function": "$lambda own: 0"}
    content = {"validate#handlers": [stop], "+initialize": ["$@validate#handlers#0.set_trainer(@train#trainer)"]}
    content |= {"patients": ["Smith_J"], "chosen": "@patients"}
    trainer_of("two_stage", dataset, tmp_path / "run", [overlay(tmp_path, content)], **SHRUNK["msa"]).run()
    assert nodules("export", tmp_path / "run", "--out", tmp_path / "new") == 0
    train = (tmp_path / "new/configs/train.json").read_text()
    assert "EarlyStopHandler" not in train and "Smith_J" not in train
    assert read_trained_on(shipped_bundle("two_stage")) < read_trained_on(tmp_path / "new")
