"""MONAI's own parts, and a user's, swapped in from an overlay alone."""

import subprocess
import sys

import pytest
import torch
from ignite.engine import Events

from custom_nets import InputError
from custom_nets.datasets.datalist import read_items
from custom_nets.errors import plain_errors
from custom_nets.files import read_json
from custom_nets.workflows.bundles import load_config
from custom_nets.workflows.shipped import shipped_bundle
from tests.support.own_parts import OwnBlock
from tests.support.running import SHRUNK, bundle_command, overlay, trainer_of

SHIPPED = str(shipped_bundle("msa") / "models/model.pt")
STEP_LR = {"_target_": "torch.optim.lr_scheduler.StepLR", "optimizer": "@optimizer", "step_size": 1, "gamma": 0.5}


@pytest.fixture
def trainer_with(dataset, tmp_path):
    def build(content, **settings):
        path = overlay(tmp_path, content)
        return trainer_of("msa", dataset, tmp_path / path.stem, [path], **SHRUNK["msa"] | settings)

    return build


def seen_in_each_step(trainer, look):
    seen = []
    trainer.add_event_handler(Events.ITERATION_STARTED, lambda: seen.append(look(trainer)))
    trainer.run()
    return seen


def test_a_random_intensity_transform_draws_anew_for_each_sample(trainer_with):
    shift = {"_target_": "RandShiftIntensityd", "keys": "image", "offsets": [5, 9], "prob": 1}
    plain, shifted = (
        torch.cat(seen_in_each_step(trainer_with(content), lambda own: own.state.batch["image"]))
        for content in ({}, {"+train#preprocessing#transforms": [shift]})
    )
    offsets = (shifted - plain).flatten(1)
    assert offsets.std(1).max() < 1e-4
    assert len(set(offsets[:, 0].tolist())) == 4
    assert offsets.min() >= 5


def test_a_box_transform_moves_the_targets_with_the_image(trainer_with):
    flip = {
        "_target_": "monai.apps.detection.transforms.dictionary.RandFlipBoxd",
        "image_keys": ["image", "counted"],
        "box_keys": ["box", "ignored_box"],
        "box_ref_image_keys": ["image", "image"],
        "spatial_axis": 0,
        "prob": 1,
    }
    plain, flipped = (
        seen_in_each_step(trainer_with(content), lambda own: own.state.batch)[0]
        for content in ({}, {"+train#preprocessing#transforms": [flip]})
    )
    assert torch.equal(flipped["image"], plain["image"].flip(2))
    for key in ("positive", "negative"):
        before, after = (batch["label"][key].reshape(2, 12, 12, 12) for batch in (plain, flipped))
        assert before.any()
        assert torch.equal(after, before.flip(1))


def test_another_optimiser_takes_the_steps(trainer_with):
    trainer = trainer_with({"optimizer": {"_target_": "Novograd", "params": "$@network.parameters()", "lr": 0.02}})
    trainer.run()
    assert type(trainer.optimizer).__name__ == "Novograd"
    assert {state["step"] for state in trainer.optimizer.state.values()} == {2}


@pytest.mark.parametrize(
    "content",
    [
        {"lr_scheduler": STEP_LR, "schedule_by_step": False},
        {"+train#handlers": [{"_target_": "LrScheduleHandler", "lr_scheduler": STEP_LR}]},
        {
            "lr_scheduler": STEP_LR,
            "+train#handlers": [{"_target_": "LrScheduleHandler", "lr_scheduler": "@lr_scheduler"}],
        },
    ],
)
def test_another_schedule_sets_the_rate_and_survives_a_resume(content, dataset, tmp_path):
    path, rates = overlay(tmp_path, content), []
    for _ in range(2):
        trainer = trainer_of("msa", dataset, tmp_path / "run", [path], **SHRUNK["msa"], epochs=3)
        trainer.add_event_handler(Events.EPOCH_COMPLETED(once=2), trainer.terminate)
        rates += seen_in_each_step(trainer, lambda own: own.optimizer.param_groups[0]["lr"])
    assert rates == pytest.approx([0.01, 0.01, 0.005, 0.005, 0.0025, 0.0025])


def test_early_stopping_ends_the_run(trainer_with):
    stop = {
        "_target_": "EarlyStopHandler",
        "patience": 1,
        "score_function": "$lambda own: own.state.metrics['val_cpm']",
    }
    content = {"validate#handlers": [stop], "+initialize": ["$@validate#handlers#0.set_trainer(@train#trainer)"]}
    trainer = trainer_with(content, epochs=9, val_interval=1, val_fold=0, learning_rate=0)
    trainer.run()
    assert trainer.state.epoch == 2


def test_a_users_own_dataset_is_learnt(trainer_with):
    trainer = trainer_with({"train#dataset": {"_target_": "tests.support.own_parts.OwnDataset"}}, epochs=12)
    trainer.run()
    assert (trainer.state.epoch_length, trainer.state.batch["image"].shape[-1]) == (3, 24)
    assert trainer.state.output["pred"][:, 0][trainer.state.batch["label"]["positive"].reshape(2, 6, 6, 6)].mean() > -2


def test_a_users_own_block_trains(trainer_with):
    trainer = trainer_with({"network_def#layout#block": "tests.support.own_parts.OwnBlock"})
    trainer.run()
    blocks = [module for module in trainer.network.modules() if isinstance(module, OwnBlock)]
    assert len(blocks) == 3
    assert all(block[0].weight.grad.any() for block in blocks)


def test_weights_that_still_fit_are_kept_when_asked(dataset, tmp_path, caplog):
    changed = {"initial_weights": SHIPPED, "network_def#head_width": 12}
    with pytest.raises(InputError, match="keep_fitting_weights"), plain_errors():
        trainer_of("msa", dataset, tmp_path, **changed)
    network = trainer_of("msa", dataset, tmp_path, keep_fitting_weights=True, **changed).network
    assert torch.equal(network.encoder.stem[0].weight, torch.load(SHIPPED)["encoder.stem.0.weight"])
    assert "start at random: head.0, head.2." in caplog.text


def test_data_given_the_monai_way_trains_from_random_weights_at_the_usual_rate(dataset, tmp_path):
    trainer = trainer_of("msa", None, tmp_path, **{"train#dataset#data": read_items(dataset)})
    trainer.run()
    assert trainer.optimizer.defaults["lr"] == read_json(shipped_bundle("msa") / "configs/train.json")["learning_rate"]
    assert not read_json(tmp_path / "run.json")["fine_tuned"]


def test_on_several_gpus_each_rank_takes_its_own_whatever_monai_label_chose(tmp_path, monkeypatch):
    root = shipped_bundle("msa")
    monkeypatch.setenv("LOCAL_RANK", "3")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    overlays = [overlay(tmp_path, {"device": "cuda:0"}), root / "configs/multi_gpu_train.json"]
    assert load_config(root, "train.json", overlays).get_parsed_content("device") == torch.device("cuda:3")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "Error: There is nothing to train on. Pass `--dataset_dir`"),
        ({"epoch": 3}, "Did you mean `epochs`?"),
        ({"network_def#head_widht": 3}, "unexpected keyword argument 'head_widht'"),
    ],
)
def test_a_mistake_ends_with_its_cause(options, cause, tmp_path):
    command = bundle_command("training", "msa", ["train.json"], output_dir=tmp_path, **options)
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[-1]
