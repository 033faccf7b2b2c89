"""Registration and pairing, on findings that are given, so that no network has a say."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from custom_nets import InputError
from custom_nets.ct.alignment import Alignment
from custom_nets.ct.lungs import to_volume
from custom_nets.ct.scans import read_scan
from custom_nets.findings.result import ScanResult
from custom_nets.findings.table import Findings
from custom_nets.measuring.comparison import Comparison
from custom_nets.measuring.following import Following, Visit
from custom_nets.measuring.pairing import covers, pair_up
from tests.support.outlines import ball
from tests.support.phantoms import with_voxels
from tests.support.visits import BEFORE, NOW, PLACES, later, visit

TRUE = {
    "prior": {name: ball(PLACES[name], mm, number, note=name) for number, (name, mm) in enumerate(BEFORE.items(), 1)},
    "current": {
        name: ball(later(PLACES[name]), mm, number, note=name) for number, (name, mm) in enumerate(NOW.items(), 1)
    },
}


def aligned(prior, current):
    return Alignment(*(to_volume(scan, "threshold") for scan in (current, prior)))


@pytest.fixture(scope="module")
def pair():
    prior = replace(read_scan(visit(BEFORE)), seriesuid="prior")
    current = replace(read_scan(visit(NOW, second=True)), seriesuid="current")
    return prior, current, aligned(prior, current)


def true_measure(scan, marks):
    near = [one for one in TRUE[scan.seriesuid].values() if np.linalg.norm(one.centre - marks[0].centre) < 3]
    return Findings(near or marks)


def follow(prior, current, alignment, before=BEFORE, now=NOW, measure=true_measure, candidates=()):
    results = [
        ScanResult(name, Findings(TRUE[name][one] for one in found), Findings(candidates))
        for name, found in (("prior", before), ("current", now))
    ]
    visits = (Visit(scan, result, 1.5) for scan, result in zip((prior, current), results, strict=True))
    return Comparison.of(Following(*visits, alignment, measure, 365).changes(), *results, 365, 1)


def changes(comparison):
    return {one.latest.note: one.change for one in comparison.changes}


def test_places_are_carried_both_ways(pair):
    alignment = pair[2]
    for place in np.array(list(PLACES.values()), float):
        there = alignment.match(place, from_prior=True, diameter_mm=8, lesions=np.array([[*later(place), 11]]))
        back = alignment.match(later(place), from_prior=False, diameter_mm=8, lesions=np.array([[*later(place), 11]]))
        assert there.current == pytest.approx(later(place), abs=1.5)
        assert back.prior == pytest.approx(place, abs=1.5)


def test_every_fate_is_told_and_the_worst_comes_first(pair):
    comparison = follow(*pair)
    assert changes(comparison) == {name: name for name in PLACES}
    assert [one.change for one in comparison.changes] == ["grown", "new", "shrunk", "stable", "gone"]
    assert comparison.current.findings.column("lung_rads").tolist() == ["4B", "2", "4A", "3"]
    assert comparison.lung_rads == ("4B", "grown, solid, 10.0 mm")


def test_what_one_search_missed_is_measured_there_and_is_neither_new_nor_gone(pair):
    comparison = follow(*pair, before=["shrunk", "gone"], now=["grown", "stable", "new"])
    assert changes(comparison) == {name: name for name in PLACES}
    assert comparison.prior.findings.column("finding").tolist() == [3, 4, 5, 6]


def test_something_that_is_there_but_cannot_be_measured_is_not_new(pair):
    assert changes(follow(*pair, [], ["stable"], lambda _, marks: marks)) == {"stable": "not comparable"}


def test_an_outline_round_bare_lung_does_not_make_a_new_nodule_stable(pair):
    false = ball(PLACES["new"], 7)
    assert changes(follow(*pair, [], ["new"], lambda *_: Findings([false]), [false])) == {"new": "new"}


def test_a_place_that_the_other_scan_lacks_is_not_comparable(pair):
    prior, current, _ = pair
    upper = replace(prior, image=prior.image[:, :, 76:])
    told = changes(follow(upper, current, aligned(upper, current), before=["grown", "gone"]))
    assert told == {"grown": "grown", "gone": "gone"} | dict.fromkeys(("stable", "new", "shrunk"), "not comparable")

    upper = replace(current, image=current.image[:, :, :50])
    comparison = follow(prior, upper, aligned(prior, upper), before=["stable"], now=[])
    assert changes(comparison) == {"stable": "not comparable"}
    assert comparison.lung_rads.value == "0"


def test_a_slab_is_registered_unless_it_is_too_thin(pair):
    prior, current, _ = pair
    slab = aligned(prior, replace(current, image=current.image[:, :, 25:54]))
    assert slab.to_prior(later(PLACES["grown"])) == pytest.approx(PLACES["grown"], abs=4)
    with pytest.raises(InputError, match="40 mm"):
        aligned(prior, replace(current, image=current.image[:, :, 28:48]))


def test_where_the_lungs_do_not_match_nothing_is_new(pair):
    prior, current, _ = pair
    hu = sitk.GetArrayFromImage(prior.image)
    hu[:, :, :90] = sitk.GetArrayFromImage(visit({}, seed=3))[:, :, :90]  # another right lung
    changed = replace(prior, image=with_voxels(prior.image, hu))
    assert changes(follow(changed, current, aligned(changed, current), ["gone"], ["new"])) == {
        "new": "not comparable",
        "gone": "gone",
    }


def test_padding_was_not_scanned(pair):
    hu = sitk.GetArrayFromImage(pair[0].image)
    hu[:, :, :60] = -1000
    padded = with_voxels(pair[0].image, hu)
    assert [covers(padded, np.array(PLACES[name], float), 7) for name in ("new", "stable")] == [False, True]


def test_pairs_are_one_to_one_even_where_the_nearest_is_another():
    first = np.array([[0, 0, 0, 6], [4, 0, 0, 6], [50, 0, 0, 6]])
    second = np.array([[7, 0, 0, 6], [3, 0, 0, 6], [50, 9, 0, 6]])
    assert pair_up(first, second) == [(0, 1), (1, 0)]
    assert pair_up(first, np.zeros((0, 4))) == []
    assert pair_up(np.array([[0, 0, 0, 60]]), np.array([[22, 0, 0, 7.5]])) == []
