import pytest
import torch

from custom_nets import InputError
from custom_nets.detection.imitation import Imitation
from custom_nets.engines.run_record import read_trained_on
from custom_nets.errors import plain_errors
from custom_nets.losses.multitask import MultiTaskLoss
from custom_nets.workflows.export import export
from custom_nets.workflows.shipped import shipped_bundle
from tests.support.running import CONFIGS, trainer_of

OVERLAYS = [CONFIGS / "light.json", CONFIGS / "distil.json"]


def test_a_pupil_is_drawn_to_its_teachers_where_either_sees_something_but_not_at_a_crops_edge():
    output, taught = torch.full((1, 5, 6, 1, 1), -6.0), torch.full((1, 5, 6, 1, 1), -5.0)
    false, missed, at_edge = 0, 1, 2
    output[0, 0, false] = taught[0, 0, missed] = taught[0, 0, at_edge] = 3
    targets = {"positive": torch.zeros(1, 6, dtype=bool), "counted": torch.arange(6)[None] != at_edge}
    Imitation(MultiTaskLoss(), anchors=2)(output.requires_grad_(), taught, targets).backward()
    pull = -output.grad[0, :, :, 0, 0].sign()
    assert pull[0].tolist() == [-1, 1, 0, 0, 0, 0]
    assert pull[1:].tolist() == [[0, 1, 0, 0, 0, 0]] * 4


def test_teachers_change_what_is_learnt_and_the_export_trains_on_without_them(dataset, tmp_path):
    plain = trainer_of("msa", dataset, tmp_path / "plain", OVERLAYS[:1], batch_size=1)
    taught = trainer_of("msa", dataset, tmp_path / "taught", OVERLAYS, batch_size=1, teachers=["msa", "cann"])
    assert torch.equal(plain.network.head[0].weight, taught.network.head[0].weight)
    plain.run()
    taught.run()
    assert not torch.equal(plain.network.head[0].weight, taught.network.head[0].weight)
    export(tmp_path / "taught", tmp_path / "pupil")
    assert "teachers" not in (tmp_path / "pupil/configs/train.json").read_text()
    assert read_trained_on(shipped_bundle("cann")) < read_trained_on(tmp_path / "pupil")
    trainer_of(tmp_path / "pupil", dataset, tmp_path / "on", batch_size=1).run()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "Name the detectors"),
        ({"teachers": "nobody"}, "nobody is not a model"),
        ({"teachers": "msa", "intensity#high_hu": 600}, "msa cannot teach"),
        ({"teachers": "cann", "network_def#anchor_diameters": [5]}, "cann cannot teach"),
    ],
)
def test_teachers_that_cannot_teach_are_refused(settings, cause, dataset, tmp_path):
    with pytest.raises(InputError, match=cause), plain_errors():
        trainer_of("msa", dataset, tmp_path, OVERLAYS, **settings)
