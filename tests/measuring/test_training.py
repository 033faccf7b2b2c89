from copy import deepcopy

import numpy as np
import pytest
import torch

from custom_nets import InputError, NoduleMeasurer
from custom_nets.datasets.datalist import read_items
from custom_nets.datasets.outline_samples import real_sample
from custom_nets.datasets.outlined_nodules import outlined_nodules
from custom_nets.datasets.prepare import prepare
from custom_nets.engines.muon import Muon
from custom_nets.errors import plain_errors
from custom_nets.files import read_json
from custom_nets.workflows.export import export
from custom_nets.workflows.shipped import shipped_bundle
from tests.support.datasets import SPHERE, write_outlined_spheres
from tests.support.running import trainer_of


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_outlined_spheres(tmp_path_factory.mktemp("outlined"))


def prepared(folder, out, *ratings):
    table = out.with_suffix(".csv")
    table.write_text("\n".join(["seriesuid,coordX,coordY,coordZ,texture,malignancy", *ratings]))
    assert not prepare(folder / "images", folder / "masks", out, lungs="none", ratings=table if ratings else None)
    return out


def test_a_nodule_gets_the_mean_of_its_readers_and_a_label_where_it_lies(folder, tmp_path):
    items = read_items(prepared(folder, tmp_path / "set", "a,5,-3,2,5,2", "a,6,-3,2,4,", "a,-15,0,0,1,5"))
    (rated,), (unrated,) = map(outlined_nodules, items[:2])
    assert (rated.ratings, rated.readers, unrated.ratings) == ([0.875, -1, -1, 0.25], 2, [-1] * 4)
    samples = [real_sample(rated, np.random.default_rng(seed)) for seed in range(12)]
    bright, outline = torch.stack(
        [torch.stack([one["image"][0] > -0.05, one["label"][0] > 0.5]) for one in samples]
    ).unbind(1)
    assert (bright & outline).sum() / (bright | outline).sum() > 0.85


@pytest.mark.parametrize(("row", "cause"), [("a,5,-3,2,6,1", "line 2: texture"), ("a,-5,13,2,5,1", "No rating lies")])
def test_wrong_ratings_are_refused(folder, tmp_path, row, cause):
    with pytest.raises(InputError, match=cause):
        prepared(folder, tmp_path / "set", row)


def test_masks_without_ratings_fine_tune_a_bundle_that_measures_and_rates(folder, tmp_path):
    start = str(shipped_bundle("outline") / "models/model.pt")
    settings = {"initial_weights": start, "val_fold": 0, "batch_size": 4}
    trainer = trainer_of("outline", prepared(folder, tmp_path / "set"), tmp_path / "run", **settings)
    assert all(one.ratings[0] > 0.8 and min(one.ratings) >= 0 for one in trainer.dataset.nodules)
    trainer.run()
    assert read_json(tmp_path / "run/run.json")["history"][-1]["val_dice"] > 0.85
    last, first = (torch.load(path)["fine.0.weight"] for path in (tmp_path / "run/model_last.pt", start))
    assert not torch.equal(last, first)
    export(tmp_path / "run", tmp_path / "mine")
    (found,) = NoduleMeasurer(tmp_path / "mine").measure(folder / "images/a.mha", [SPHERE[:3]])
    assert (found.diameter_mm, found.density) == (pytest.approx(10, abs=0.5), "solid")


def test_a_set_without_masks_is_refused(folder, tmp_path):
    (tmp_path / "a.csv").write_text("seriesuid,coordX,coordY,coordZ,diameter_mm\na,5,-3,2,10")
    prepare(folder / "images", tmp_path / "a.csv", tmp_path / "set", lungs="none")
    with pytest.raises(InputError, match="masks as labels"), plain_errors():
        trainer_of("outline", tmp_path / "set", tmp_path / "run")


def test_muon_fits_a_convolution_and_resumes_exactly():
    torch.manual_seed(0)
    image, truth, *pair = torch.randn(4, 2, 6, 6, 6), *(torch.nn.Conv3d(2, 4, 3) for _ in range(3))

    def step(conv, optimizer):
        optimizer.zero_grad()
        (loss := (conv(image) - truth(image).detach()).square().mean()).backward()
        optimizer.step()
        return loss.item()

    first, second = (Muon(conv.parameters(), 0.02) for conv in pair)
    losses = [step(pair[0], first) for _ in range(60)]
    assert losses[-1] < losses[0] / 50
    pair[1].load_state_dict(pair[0].state_dict())
    second.load_state_dict(deepcopy(first.state_dict()))
    assert [step(pair[0], first) for _ in range(3)] == [step(pair[1], second) for _ in range(3)]
