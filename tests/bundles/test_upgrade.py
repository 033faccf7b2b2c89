"""What release 0.1.0 stored still opens."""

import pytest
import torch
from ignite.engine import Events

from custom_nets.networks.weights import save_weights
from custom_nets.workflows.bundle_docs import parameter_count
from custom_nets.workflows.bundles import load_config
from custom_nets.workflows.shipped import shipped_bundle, shipped_root
from tests.support.running import nodules, trainer_of

PARAMETERS = {"cann": 922_470, "fpr": 270_897}


def overlays(name):
    return [shipped_root() / "configs/0.1.0" / f"{name}.json"]


@pytest.mark.parametrize("name", PARAMETERS)
def test_bare_weights_load_with_the_overlay(name, tmp_path):
    stored = load_config(shipped_bundle(name), "train.json", overlays(name)).get_parsed_content("network_def")
    assert parameter_count(stored) == PARAMETERS[name]
    save_weights(stored, tmp_path / "model.pt")
    config = load_config(shipped_bundle(name), "inference.json", overlays(name), weights=str(tmp_path / "model.pt"))
    torch.testing.assert_close(config.get_parsed_content("network").state_dict(), stored.state_dict())


@pytest.mark.parametrize("name", PARAMETERS)
def test_a_run_resumes_with_the_overlay_and_exports_without_it(name, dataset, tmp_path):
    def trainer():
        return trainer_of(name, dataset, tmp_path / "run", overlays(name), epochs=2)

    first = trainer()
    first.add_event_handler(Events.EPOCH_COMPLETED, first.terminate)
    first.run()
    checkpoint = torch.load(tmp_path / "run/checkpoint.pt")
    del checkpoint["record"]["settings"]["replay_mistakes"]
    checkpoint["ranks"] = [{key: own[key] for key in ("loss", "mined", "random")} for own in checkpoint["ranks"]]
    torch.save(checkpoint, tmp_path / "run/checkpoint.pt")

    second, epochs = trainer(), []
    second.add_event_handler(Events.EPOCH_STARTED, lambda: epochs.append(second.state.epoch))
    second.run()
    assert epochs == [2]
    assert nodules("export", tmp_path / "run", "--out", tmp_path / "mine") == 0
    assert (
        parameter_count(load_config(tmp_path / "mine", "inference.json").get_parsed_content("network"))
        == PARAMETERS[name]
    )
