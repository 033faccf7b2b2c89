import json

import numpy as np
import pytest
import torch
from ignite.engine import Events

from custom_nets import InputError
from custom_nets.datasets.datalist import read_items
from custom_nets.engines.mining import HardNegativeMiner
from custom_nets.engines.run_record import read_trained_on
from custom_nets.engines.schedule import RunSchedule
from custom_nets.workflows.bundles import load_config
from custom_nets.workflows.shipped import shipped_bundle
from tests.support.running import CONFIGS, SHRUNK, trainer_of, training_config

ABLATIONS = sorted((CONFIGS / "ablations").glob("*.json"))


def test_the_papers_schedules():
    schedule = RunSchedule(torch.optim.SGD([torch.zeros(1)]), 10, drops=[0.4, 0.8])
    assert [schedule.factor(done) for done in (0.39, 0.4, 0.9)] == pytest.approx([1, 0.1, 0.01])


@pytest.mark.parametrize("name", ["msa", "cann", "fpr"])
def test_each_preset_and_ablation_takes_a_step_and_is_unlike_the_others(name, dataset, tmp_path):
    small = {"sampling#crop_size": 32 if name != "fpr" else 48, "sampling#crops_per_scan": 1, "batch_size": 2}
    small["train#dataset#data"], losses = read_items(dataset)[:2], []
    for path in [one for one in ABLATIONS if one.stem.startswith(name)] or [CONFIGS / "fpr_paper.json"]:
        trainer = trainer_of(name, dataset, tmp_path / path.stem, [CONFIGS / f"{name}_paper.json", path], **small)
        before = next(trainer.network.parameters()).clone()
        trainer.run()
        assert trainer.state.iteration == 1
        assert all(parameter.grad is not None for parameter in trainer.network.parameters())
        assert not torch.equal(before, next(trainer.network.parameters()))
        losses.append(trainer.state.output["loss"].item())
    assert len(set(losses)) == len(losses) == {"msa": 5, "cann": 6, "fpr": 1}[name]  # from one seed and one batch


def test_mining_keeps_false_marks_alone_and_visits_every_scan(dataset, tmp_path):
    settings = {"learning_rate": 0, "epochs": 3, "steps_per_epoch": 1, "mining_interval": 1}
    config = training_config("msa", dataset, tmp_path, **SHRUNK["msa"] | settings)
    trainer = config.get_parsed_content("train#trainer")
    (miner,) = [one for one in config.get_parsed_content("train#handlers") if isinstance(one, HardNegativeMiner)]
    miner.scans, trainer.network.head[-1].bias.data[0] = 1, 9  # it marks everything
    for scan in trainer.dataset.scans:
        scan.is_whole = True
    trainer.run()
    rounds = trainer.dataset.places.rounds["mined"]
    assert sorted(number for spots in rounds for number in set(spots.numbers)) == list(range(6))
    for number, sphere in (pair for spots in rounds for pair in zip(spots.numbers, spots.spheres, strict=True)):
        nodules = trainer.dataset.scans[number].nodules
        assert (np.linalg.norm(nodules[:, :3] - sphere[:3], axis=1) > nodules[:, 3] / 2 + 3).all()


def test_loader_workers_change_no_weight(dataset, tmp_path):
    weights = []
    for workers in (0, 2):
        trainer = trainer_of("msa", dataset, tmp_path / str(workers), **SHRUNK["msa"], epochs=2, workers=workers)
        trainer.run()
        assert trainer.data_loader.num_workers == workers
        weights.append(trainer.network.state_dict())
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("scans", [1, 6])
def test_a_runs_length_is_in_steps_whatever_the_number_of_scans(scans, dataset):
    data = {"train#dataset#data": read_items(dataset)[:scans]}
    trainer = load_config(shipped_bundle("msa"), "train.json", steps=1000, **data).get_parsed_content("train#trainer")
    assert trainer.state.max_epochs * trainer.state.epoch_length == 1000


def test_scans_without_nodules_train(dataset, tmp_path):
    trainer = trainer_of("msa", dataset, tmp_path, **SHRUNK["msa"], **{"train#dataset#data": read_items(dataset)[-1:]})
    trainer.run()
    assert trainer.state.output["loss"].isfinite()


def test_a_non_finite_loss_stops_training_and_leaves_the_last_good_weights(dataset, tmp_path):
    trainer = trainer_of("msa", dataset, tmp_path, epochs=3, **SHRUNK["msa"])
    trainer.add_event_handler(Events.EPOCH_STARTED(once=2), lambda: trainer.network.head[2].bias.data.fill_(torch.nan))
    with pytest.raises(InputError, match="loss is not finite"):
        trainer.run()
    assert all(tensor.isfinite().all() for tensor in torch.load(tmp_path / "model_last.pt").values())


def test_a_finished_run_is_not_repeated_and_another_recipe_may_not_take_its_folder(dataset, tmp_path):
    for _ in range(2):
        written = (tmp_path / "model_last.pt").exists() and (tmp_path / "model_last.pt").stat().st_mtime_ns
        trainer_of("fpr", dataset, tmp_path, **SHRUNK["fpr"]).run()
    with pytest.raises(InputError, match="differs in seed"):
        trainer_of("fpr", dataset, tmp_path, seed=1, **SHRUNK["fpr"]).run()
    assert (tmp_path / "model_last.pt").stat().st_mtime_ns == written


def test_only_the_fine_tuning_overlay_starts_from_the_shipped_weights(dataset, tmp_path):
    shipped = torch.load(shipped_bundle("msa") / "models/model.pt")["head.0.weight"]
    assert not torch.equal(trainer_of("msa", dataset, tmp_path).network.head[0].weight, shipped)
    trainer = trainer_of("msa", dataset, tmp_path, [CONFIGS / "fine_tune.json"], **{"sampling#crops_per_scan": 1})
    assert torch.equal(trainer.network.head[0].weight, shipped)
    trainer.run()
    assert (
        set(json.loads((tmp_path / "run.json").read_text())["trained_on"])
        > read_trained_on(shipped_bundle("msa"))
        > set()
    )
