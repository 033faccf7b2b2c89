"""Training the lung field on a user's scans and masks, and what its crops teach."""

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from monai import bundle

from custom_nets import InputError
from custom_nets.ct.scans import read_scan
from custom_nets.datasets.chest_crops import RandChestCrop
from custom_nets.files import read_json
from custom_nets.losses.lung_field import LungFieldLoss
from custom_nets.workflows.bundles import stage_of
from custom_nets.workflows.export import export
from custom_nets.workflows.shipped import shipped_bundle
from tests.support.datasets import write_chests
from tests.support.running import trainer_of, training_config
from tests.support.variants import saved

BUNDLE = shipped_bundle("lung_field")
SMALL = {"crop_size": [32, 24, 24], "batch_size": 2, "workers": 0, "validate#dataset#length": 6}


@pytest.fixture(scope="module")
def chests(tmp_path_factory):
    return write_chests(tmp_path_factory.mktemp("chests"))


def test_a_run_trains_validates_and_exports_a_stage(chests, tmp_path):
    start = {"initial_weights": str(BUNDLE / "models/model.pt"), "learning_rate": 1e-5}
    trainer_of("lung_field", chests, tmp_path / "run", val_dataset_dir=str(chests), **SMALL, **start).run()
    assert read_json(tmp_path / "run/run.json")["history"][0]["val_dice"] > 0.5
    export(tmp_path / "run", tmp_path / "own")
    field = stage_of(str(tmp_path / "own"))({"scan": read_scan(chests / "images/a.nii.gz")})["lung_field"]
    assert field.side_of(np.array([40.0, 0, 0])) == "left"
    assert (tmp_path / "own/models/model.pt").stat().st_size < 3e6


def test_the_loss_falls_from_random_weights_without_validation_scans(chests, tmp_path):
    settings = SMALL | {"epochs": 2, "steps_per_epoch": 12, "network_def#filters": [8, 8, 8], "learning_rate": 0.02}
    trainer_of("lung_field", chests, tmp_path, **settings).run()
    first, second = read_json(tmp_path / "run.json")["history"]
    assert second["mean_loss"] < first["mean_loss"]
    assert second["val_dice"] is None


def test_masks_with_other_values_need_their_labels(chests, tmp_path):
    saved(sitk.ReadImage(chests / "images/a.nii.gz"), tmp_path, "images/a.mha")
    saved(sitk.ChangeLabel(sitk.ReadImage(chests / "masks/a.nii.gz"), {1: 4, 2: 3}), tmp_path, "masks/a.mha")

    def drawn(folder, **settings):
        dataset = training_config("lung_field", folder, tmp_path / "run", **settings).get_parsed_content(
            "train#dataset"
        )
        return dataset.draw(np.random.default_rng(0))["label"]

    with pytest.raises(InputError, match="Set `labels`"):
        drawn(tmp_path)
    assert np.array_equal(drawn(tmp_path, labels={"right": [4], "left": [3]}), drawn(chests))


def crops(chances, unsure=False):
    """Of a block of tissue with two even lungs."""
    hu, parts = np.full((80, 60, 60), 30, np.int16), np.zeros((80, 60, 60), np.uint8)
    parts[10:35, 10:50, 10:50], parts[45:70, 10:50, 10:50] = 1, 2
    hu[parts > 0] = -850
    if unsure:
        hu[18:28, 25:35, 25:35], parts[16:30, 23:37, 23:37] = 300, 4
    crop = RandChestCrop((40, 32, 32), chances).set_random_state(0)
    samples = [crop({"image": hu, "label": parts}) for _ in range(16)]
    return torch.stack([one["image"][0] for one in samples]), torch.stack([one["label"] for one in samples])


def test_the_left_lung_stays_towards_plus_x_in_a_mirrored_crop():
    whole = [left for left in crops({})[1][:, 1] if (left == 0).any() and (left == 1).any()]
    assert len(whole) > 8
    assert all(
        (left == 1).nonzero()[:, 0].float().mean() > (left == 0).nonzero()[:, 0].float().mean() for left in whole
    )


@pytest.mark.parametrize("disease", ["mass", "central_mass", "airless"])
def test_a_painted_lesion_is_dense_and_lies_in_the_field(disease):
    hu, label = crops({disease: 2})
    assert hu[label[:, 2] == 1].median() > -50
    assert hu[(label[:, 0] == 1) & (label[:, 2] == 0)].median() < -750
    assert (label[:, 2] <= label[:, 0]).all()


@pytest.mark.parametrize(
    ("disease", "share", "limits"), [("haze", 0.8, (-650, -200)), ("emphysema", 0.2, (-1050, -920))]
)
def test_diffuse_disease_changes_the_lung_and_is_no_lesion(disease, share, limits):
    hu, label = crops({disease: 2})
    assert limits[0] < hu[label[:, 0] == 1].quantile(share) < limits[1]
    assert not label[:, 2].any()


def test_what_is_unsure_teaches_nothing():
    hu, label = crops({}, unsure=True)
    lump = hu > 250
    assert (label[:, 2][lump] == -1).float().mean() > 0.99
    logits = torch.zeros_like(label, requires_grad=True)
    LungFieldLoss()(logits, label).backward()
    assert not logits.grad[label < 0].any()
    assert logits.grad[label >= 0].all()


def test_the_bundle_keeps_monais_contract():
    train, inference = (read_json(BUNDLE / "configs" / name) for name in ("train.json", "inference.json"))
    assert train["network_def"] == inference["network_def"]
    for kind, config in (("train", "train.json"), ("infer", "inference.json")):
        files = {"config_file": str(BUNDLE / "configs" / config), "meta_file": str(BUNDLE / "configs/metadata.json")}
        workflow = bundle.ConfigWorkflow(workflow_type=kind, logging_file=False, bundle_root=str(BUNDLE), **files)
        workflow.initialize()
        assert workflow.check_properties() == []
    bundle.verify_net_in_out("network_def", n=2, device="cpu", bundle_root=str(BUNDLE), **files)
