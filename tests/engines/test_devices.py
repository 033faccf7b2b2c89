"""Every forward pass and loss on PyTorch's meta device, which refuses any tensor that was left on the CPU."""

import pytest
import torch

from custom_nets.datasets.generated_lesions import with_generated_lesions
from custom_nets.engines.fine_tuning import drift_between
from custom_nets.networks.fast import folded
from tests.support.datasets import dataset_for
from tests.support.running import CONFIGS, trainer_of, training_config

META = torch.device("meta")
RECIPES = [(name, []) for name in ("msa", "cann", "fpr")]
RECIPES += [(name, [f"{name}_paper.json"]) for name in ("msa", "cann", "fpr")]
RECIPES += [(name, ["large.json"]) for name in ("msa", "cann")] + [("msa", ["ablations/msa_se.json"])]


@pytest.mark.parametrize(("name", "overlays"), RECIPES)
def test_a_step_needs_no_tensor_on_the_cpu(name, overlays, dataset, tmp_path):
    config = training_config(name, dataset, tmp_path, [CONFIGS / one for one in overlays], batch_size=2)
    trainer = config.get_parsed_content("train#trainer")
    images, targets = trainer.prepare_batch(next(iter(trainer.data_loader)), META, False)
    network = trainer.network.to(META)
    output = network(images)
    loss = trainer.loss_function(output, targets) + drift_between(
        folded(network)(with_generated_lesions(images)), output
    )
    loss.backward()
    assert {parameter.grad.device for parameter in network.parameters()} == {META}


@pytest.mark.parametrize("name", ["lung_field", "outline"])
def test_a_segmentation_step_needs_no_tensor_on_the_cpu(name, tmp_path):
    trainer = trainer_of(name, dataset_for(name, tmp_path), tmp_path / "run", batch_size=2)
    images, targets = trainer.prepare_batch(next(iter(trainer.data_loader)), META, False)
    network = trainer.network.to(META)
    assert folded(network)(images).device == META
    trainer.loss_function(network(images), targets).backward()
    assert {parameter.grad.device for parameter in network.parameters()} == {META}


def test_the_meta_device_does_catch_a_stray_tensor(dataset, tmp_path):
    trainer = training_config("msa", dataset, tmp_path).get_parsed_content("train#trainer")
    batch = next(iter(trainer.data_loader))
    with pytest.raises(RuntimeError, match="device"):
        trainer.loss_function(trainer.network.to(META)(batch["image"].to(META)), batch["label"])
