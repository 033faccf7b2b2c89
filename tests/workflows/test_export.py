import zipfile

import pytest
import torch
from monai import bundle

from custom_nets import NoduleDetector
from custom_nets.datasets.datalist import read_items
from custom_nets.files import read_json
from custom_nets.workflows.crossval import Recipe
from custom_nets.workflows.shipped import shipped_bundle
from tests.support.phantoms import phantom
from tests.support.running import CONFIGS, nodules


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
    assert (train["optimization"]["method"], train["learning_rate"], train["batch_size"]) == ("sgd", 0.01, 16)
    assert (inference["intensity"]["low_hu"], inference["tiling"]["size"]) == (-1200, 96)
    assert inference["displayable_configs"]["threshold"] == 0.3
    trained = torch.load(paper_run / "model_best.pt")
    torch.testing.assert_close(bundle.load("my_detection", bundle_dir=tmp_path / "zoo").state_dict(), trained)
    torch.testing.assert_close(NoduleDetector(folder).pipeline.detector.network.state_dict(), trained)


def test_the_shipped_two_stage_bundle_is_the_export_of_its_two_parts(detector, tmp_path):
    threshold, out = detector.pipeline.postprocessing[0].threshold, tmp_path / "joined_detection"
    assert nodules("export", shipped_bundle("msa"), shipped_bundle("fpr"), "--out", out, "--threshold", threshold) == 0
    assert read_json(out / "configs/inference.json") == read_json(
        shipped_bundle("two_stage") / "configs/inference.json"
    )
    assert NoduleDetector(out).detect(phantom()) == detector.detect(phantom())
    loaded = bundle.load(out.name, bundle_dir=tmp_path, workflow_type="inference")
    torch.testing.assert_close(loaded.state_dict(), detector.pipeline.detector.network.state_dict())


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
