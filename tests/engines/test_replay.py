import numpy as np
import pytest

from custom_nets.datasets.places import Spots
from tests.support.running import SHRUNK, trainer_of


def stuck_at(logit, name, dataset, out):
    """A trainer whose network gives one answer everywhere, after an epoch."""
    trainer = trainer_of(name, dataset, out, **SHRUNK[name] | {"learning_rate": 0, "sampling#crops_per_scan": 32})
    last = trainer.network.head[-1]
    last.weight.data.zero_()
    last.bias.data[0] = logit
    trainer.run()
    return trainer.dataset.places


@pytest.mark.parametrize("name", ["msa", "fpr"])
def test_a_network_that_marks_nothing_has_nothing_replayed(name, dataset, tmp_path):
    (false,) = stuck_at(-9, name, dataset, tmp_path).rounds["replayed"]
    assert not len(false)


@pytest.mark.parametrize("name", ["msa", "fpr"])
def test_no_finding_is_replayed_as_a_false_mark(name, dataset, tmp_path):
    places = stuck_at(9, name, dataset, tmp_path)
    (false,) = places.rounds["replayed"]
    assert len(false) > 10
    for number, centre in zip(false.numbers, false.spheres[:, :3], strict=True):
        scan = places.scans[int(number)]
        findings = np.concatenate([scan.nodules, scan.excluded])
        assert (np.linalg.norm(findings[:, :3] - centre, axis=1) > findings[:, 3] / 2 + 3).all()

    places.rounds["replayed"][0], rng = Spots(false.numbers[:1], false.spheres[:1]), np.random.default_rng(0)
    assert np.mean([np.allclose(places.draw(rng).centre, false.spheres[0, :3]) for _ in range(600)]) > 0.1
