import pytest
import torch
from ignite.engine import Events

from custom_nets.datasets.generated_lesions import with_generated_lesions
from custom_nets.engines.fine_tuning import drift_between
from custom_nets.files import read_json
from custom_nets.workflows.shipped import shipped_bundle
from tests.support.running import CONFIGS, nodules, read_marks, trainer_of

SHIPPED = shipped_bundle("msa") / "models/model.pt"


def fine_tune(dataset, out, **settings):
    short = {
        "sampling#crops_per_scan": 12,
        "sampling#mosaic": 2,
        "sampling#crop_size": 24,
        "batch_size": 1,
        "mining_interval": None,
    }
    return trainer_of("msa", dataset, out, [CONFIGS / "fine_tune.json"], **short | settings)


def test_a_harmful_run_keeps_its_starting_weights_and_says_so(dataset, tmp_path, caplog):
    trainer = fine_tune(dataset, tmp_path / "run", val_fold=0)
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: trainer.network.head[-1].bias.data[0].fill_(-30))
    trainer.run()
    torch.testing.assert_close(torch.load(tmp_path / "run/model_best.pt"), torch.load(SHIPPED), rtol=0, atol=0)
    page = (tmp_path / "run/report.html").read_text()
    assert "No epoch beat the starting weights" in caplog.text
    assert "No epoch beat the starting weights" in page
    assert "<td>12 of 12</td><td>0 of 12</td>" in page
    assert page.count("data:image/png") == 2
    assert read_marks(tmp_path / "run/candidates.csv").probability.max() > 0.9
    assert nodules("export", tmp_path / "run", "--out", tmp_path / "mine") == 0
    card = (tmp_path / "mine/docs/README.md").read_text()
    assert "none of 1 beat the start" in card
    assert "on 12 nodules in 2 scans" in card


def test_an_epoch_that_beats_the_start_is_kept(dataset, tmp_path):
    broken = torch.load(SHIPPED)
    bias, broken["head.2.bias"] = broken["head.2.bias"], broken["head.2.bias"] - 30
    torch.save(broken, tmp_path / "broken.pt")
    trainer = fine_tune(
        dataset, tmp_path / "run", val_fold=0, initial_weights=str(tmp_path / "broken.pt"), hold_to_start=0
    )
    trainer.add_event_handler(Events.ITERATION_STARTED(once=1), lambda: trainer.network.head[-1].bias.data.copy_(bias))
    trainer.run()
    run = read_json(tmp_path / "run/run.json")
    assert (run["start"]["val_cpm"], run["best"]["epoch"]) == (0, 1)


def test_by_default_the_statistics_stay_and_the_scores_of_other_lesions_drift_less(dataset, tmp_path):
    torch.manual_seed(1)
    lesions, drifts = with_generated_lesions(torch.full((1, 1, 96, 96, 96), -0.75)), []
    for settings in ({"hold_to_start": 1e-9}, {}):
        trainer = fine_tune(dataset, tmp_path / str(len(drifts)), epochs=2, **settings)
        before = trainer.network.eval()(lesions).detach()
        trainer.run()
        drifts.append(drift_between(before, trainer.network.eval()(lesions)).item())
        statistics = "encoder.stem.1.running_mean"
        assert trainer.network.state_dict()[statistics] == pytest.approx(torch.load(SHIPPED)[statistics])
    assert drifts[1] < drifts[0] / 2
