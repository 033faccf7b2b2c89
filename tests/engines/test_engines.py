import json

import pytest
import torch
from ignite.engine import Events

from custom_nets import InputError
from custom_nets.datasets.datalist import read_items
from custom_nets.engines.optimization import Optimization
from custom_nets.engines.run_record import read_trained_on
from custom_nets.workflows.shipped import shipped_bundle
from tests.support.running import CONFIGS, SHRUNK, trainer_of

ABLATIONS = sorted((CONFIGS / "ablations").glob("*.json"))


def test_the_papers_schedules():
    assert [Optimization("sgd", drops=[0.4, 0.8]).factor(done) for done in (0.39, 0.4, 0.9)] == pytest.approx(
        [1, 0.1, 0.01]
    )


@pytest.mark.parametrize("path", [CONFIGS / "fpr_paper.json", *ABLATIONS], ids=lambda path: path.stem)
def test_each_preset_and_ablation_takes_a_training_step(path, dataset, tmp_path):
    name = path.stem.split("_")[0]
    small = {"sampling#crop_size": 32 if name != "fpr" else 48, "sampling#crops_per_scan": 1, "batch_size": 2}
    small["train#dataset#data"] = read_items(dataset)[:2]
    trainer = trainer_of(name, dataset, tmp_path, [CONFIGS / f"{name}_paper.json", path], **small)
    before = [parameter.clone() for parameter in trainer.network.parameters()]
    trainer.run()
    assert trainer.state.iteration == 1
    assert all(parameter.grad is not None for parameter in trainer.network.parameters())
    assert not torch.equal(before[0], next(trainer.network.parameters()))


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
