import pytest

from custom_nets.findings.table import Nodule
from custom_nets.measuring.change import Change, change_between, follow_up_lung_rads, repeatability

THIN = (1.0, 1.0)


def nodule(mean_mm, density="solid", core_mm=None, volume=None, **fields):
    sizes = {"mean_mm": mean_mm, "volume_mm3": volume or 0.5236 * mean_mm**3, "core_mm": core_mm}
    solid_mm = core_mm if density == "part-solid" else None
    return Nodule(0, 0, 0, mean_mm, 0.9, density=density, solid_mm=solid_mm, **sizes, **fields)


def test_a_doubled_volume_has_its_interval_for_doubling_time():
    one = change_between(nodule(6, volume=100), nodule(7.6, volume=200), THIN, 365)
    assert (one.change, one.volume_change, one.mean_mm_change, one.doubling_days) == ("grown", 1, 1.6, 365)
    assert change_between(nodule(6, volume=100), nodule(9.5, volume=400), THIN, 100).doubling_days == 50
    assert change_between(nodule(6, volume=100), nodule(7.6, volume=200), THIN, None).doubling_days is None


@pytest.mark.parametrize(
    ("volume", "mean_mm", "expected"),
    [(1249, 21.5, "stable"), (1250, 21.5, "grown"), (1249, 21.6, "grown"), (1010, 23, "stable"), (801, 20, "stable"),
     (799, 20, "shrunk")],
)  # fmt: skip
def test_the_guidelines_limits_decide_for_a_large_nodule(volume, mean_mm, expected):
    one = change_between(nodule(20, volume=1000), nodule(mean_mm, volume=volume), THIN, 365)
    assert (one.change, one.doubling_days is not None) == (expected, expected == "grown")


@pytest.mark.parametrize("slices_mm", [THIN, (2.5, 2.5), (1, 5)])
def test_nothing_within_the_repeatability_is_growth(slices_mm):
    limit = 100 * (1 + repeatability(4, slices_mm))
    assert limit > 125
    verdicts = [change_between(nodule(4, volume=100), nodule(6, volume=limit + by), slices_mm, 90) for by in (-1, 1)]
    assert [one.change for one in verdicts] == ["stable", "grown"]
    assert "measuring alone" in verdicts[0].reason


def test_thick_and_unlike_slices_and_small_nodules_repeat_less_well():
    assert repeatability(10, THIN) < repeatability(5, THIN) < repeatability(5, (3, 3)) < repeatability(5, (1, 3))


@pytest.mark.parametrize(
    ("core_mm", "slices_mm", "expected"), [(4.5, THIN, "stable"), (4.6, THIN, "grown"), (4.6, (3, 1), "stable")]
)
def test_a_core_can_grow_within_a_nodule_that_does_not(core_mm, slices_mm, expected):
    one = change_between(nodule(12, "part-solid", 3), nodule(12, "part-solid", core_mm), slices_mm, 365)
    assert (one.change, one.doubling_days) == (expected, None)


def test_what_was_not_measured_is_not_stable():
    assert change_between(Nodule(0, 0, 0, 8, 0.9), nodule(8), THIN, 365).change == "not comparable"


@pytest.mark.parametrize(
    ("change", "current", "category"),
    [
        *(("new", nodule(mm), one) for mm, one in {3.9: "2", 4: "3", 5.9: "3", 6: "4A", 7.9: "4A", 8: "4B"}.items()),
        ("new", nodule(5.9, "part-solid", 2), "3"),
        ("new", nodule(6, "part-solid", 3.9), "4A"),
        ("new", nodule(6, "part-solid", 4), "4B"),
        ("new", nodule(29.9, "non-solid"), "2"),
        ("new", nodule(30, "non-solid"), "3"),
        ("grown", nodule(7.9), "4A"),
        ("grown", nodule(8), "4B"),
        ("grown", nodule(7, calcified=True), "4A"),
        ("grown", nodule(12, "part-solid", 3.9), "4A"),
        ("grown", nodule(12, "part-solid", 4), "4B"),
        ("grown", nodule(29.9, "non-solid"), "2"),
        ("grown", nodule(30, "non-solid"), "3"),
        ("not comparable", nodule(7), "3"),
    ],
)
def test_categories_of_new_and_growing_nodules(change, current, category):
    assert follow_up_lung_rads(Change(None if change == "new" else current, current, change, ""), 365).value == category


@pytest.mark.parametrize(
    ("before", "now", "days", "category"),
    [
        *((7, 7, days, one) for days, one in {None: "3", 179: "3", 180: "2"}.items()),
        *((9, 9, days, one) for days, one in {None: "4A", 89: "4A", 90: "3"}.items()),
        (20, 20, 400, "4B"),
        (7.9, 8, 365, "4A"),  # it crossed a limit, though it has not grown
        (6, 6.5, 365, "3"),  # 27% more volume, which measuring alone can give, is no reason to step down
        (15, 14.9, 90, "4B"),  # nor does slipping under one count
        (8, 7.9, 180, "3"),
        (20, 9, 365, "4A"),
        (5, 7, 486, "4A"),
        (5, 7, 487, "4B"),  # 1.5 mm a year or less is slow growth
    ],
)
def test_categories_that_depend_on_time(before, now, days, category):
    assert follow_up_lung_rads(change_between(nodule(before), nodule(now), THIN, days), days).value == category


def test_a_longer_nodule_of_the_same_volume_does_not_step_down():
    one = change_between(nodule(10, volume=500), nodule(12, volume=500), THIN, 365)
    assert (one.change, follow_up_lung_rads(one, 365).value) == ("stable", "4A")


def test_a_core_counts_although_the_prior_was_called_solid():
    assert change_between(nodule(9, core_mm=4), nodule(9, "part-solid", 5.9), THIN, 365).change == "grown"
