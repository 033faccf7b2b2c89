import pytest

from custom_nets.findings.result import ScanResult
from custom_nets.findings.table import Findings, Nodule
from custom_nets.measuring.categories import fleischner, lung_rads, scan_lung_rads, with_density
from custom_nets.measuring.guidelines import ADVICE

UNMEASURED = Nodule(0, 0, 0, 4, 0.9)
MASS = UNMEASURED.with_fields(kind="mass")


def nodule(density, mean_mm, solid_mm=None, **others):
    return UNMEASURED.with_fields(density=density, mean_mm=mean_mm, solid_mm=solid_mm, **others)


def scan(*findings, **others):
    return ScanResult("scan", Findings(findings), **others)


@pytest.mark.parametrize(
    ("under", "at", "milder", "worse"),
    [
        (("solid", 5.9), ("solid", 6), "2", "3"),
        (("solid", 5.94), ("solid", 5.95), "2", "3"),
        (("solid", 7.9), ("solid", 8), "3", "4A"),
        (("solid", 14.9), ("solid", 15), "4A", "4B"),
        (("part-solid", 5.9, 3), ("part-solid", 6, 3), "2", "3"),
        (("part-solid", 20, 5.9), ("part-solid", 20, 6), "3", "4A"),
        (("part-solid", 20, 7.9), ("part-solid", 20, 8), "4A", "4B"),
        (("non-solid", 29.9), ("non-solid", 30), "2", "3"),
    ],
)
def test_both_sides_of_each_lung_rads_limit(under, at, milder, worse):
    assert (lung_rads(nodule(*under)).value, lung_rads(nodule(*at)).value) == (milder, worse)


@pytest.mark.parametrize(
    ("count", "under", "at", "milder", "worse"),
    [
        (1, ("solid", 5.4), ("solid", 5.5), "optional", "solid"),
        (1, ("solid", 8.4), ("solid", 8.5), "solid", "large solid"),
        (1, ("solid", 30.4), ("solid", 30.5), "large solid", "work-up"),
        (1, ("non-solid", 5.4), ("non-solid", 5.5), "none", "haze"),
        (1, ("part-solid", 5.4, 2), ("part-solid", 5.5, 2), "none", "part-solid"),
        (1, ("part-solid", 12, 5.4), ("part-solid", 12, 5.5), "part-solid", "core"),
        (1, ("part-solid", 40, 30.4), ("part-solid", 40, 30.5), "core", "work-up"),
        (2, ("solid", 5.4), ("solid", 5.5), "optional", "solids"),
        (2, ("solid", 8.4), ("solid", 8.5), "solids", "large solids"),
        (2, ("solid", 30.4), ("solid", 30.5), "large solids", "work-up"),
        (2, ("non-solid", 5.4), ("non-solid", 5.5), "small subsolids", "subsolids"),
        (2, ("part-solid", 5.4, 2), ("part-solid", 5.5, 2), "small subsolids", "subsolids"),
        (2, ("part-solid", 12, 5.4), ("part-solid", 12, 5.5), "subsolids", "core"),
        (2, ("part-solid", 40, 30.4), ("part-solid", 40, 30.5), "core", "work-up"),
    ],
)
def test_both_sides_of_each_fleischner_limit(count, under, at, milder, worse):
    advice = [fleischner(scan(*[nodule(*one)] * count)).value for one in (under, at)]
    assert advice == [ADVICE[milder], ADVICE[worse]]


def test_the_worst_finding_gives_the_rule():
    result = scan(nodule("non-solid", 20), nodule("solid", 8.0), nodule("solid", 8.4), nodule("part-solid", 9, 3))
    assert scan_lung_rads(result) == ("4A", "solid, 8.4 mm")
    assert fleischner(result) == (ADVICE["subsolids"], "non-solid, 20 mm, one of 2")
    assert lung_rads(result.findings[3]) == ("3", "part-solid, 9.0 mm, core 3.0 mm")


def test_calcified_and_rejected_nodules_call_for_nothing():
    harmless = [nodule("solid", 12, calcified=True), nodule("solid", 20, review="rejected")]
    assert scan_lung_rads(scan(*harmless)) == ("1", "calcified, 12.0 mm")
    assert fleischner(scan(*harmless)).value == fleischner(scan()).value == ADVICE["none"]
    assert fleischner(scan(*harmless, nodule("solid", 7))) == (ADVICE["solid"], "solid, 7 mm")


def test_findings_under_min_mm_still_count():
    result = scan(too_small=Findings([nodule("solid", 7)]))
    assert (scan_lung_rads(result).value, fleischner(result).value) == ("3", ADVICE["solid"])


@pytest.mark.parametrize(("findings", "incomplete"), [([], ("A lung is cut off.",)), ([UNMEASURED], ())])
def test_what_was_not_assessed_is_never_reassuring(findings, incomplete):
    for mild in ([], [nodule("solid", 7.9)]):
        result = scan(*findings, *mild, incomplete=incomplete)
        assert (scan_lung_rads(result).value, fleischner(result).value) == ("0", ADVICE["unassessed"])
    result = scan(*findings, nodule("solid", 9), incomplete=incomplete)
    assert (scan_lung_rads(result).value, fleischner(result).value) == ("4A", ADVICE["large solid"])


def test_a_mass_calls_for_work_up():
    result = scan(MASS.with_fields(calcified=True), incomplete=("A lung is cut off.",))
    assert (scan_lung_rads(result).value, fleischner(result).value) == ("4B", "Work-up.")


def test_a_readers_density_brings_its_core_and_category():
    hazy = nodule("non-solid", 14, core_mm=6.5)
    changed = with_density(hazy, "part-solid")
    assert (changed.solid_mm, changed.lung_rads) == (6.5, "4A")
    assert (with_density(changed, "non-solid").solid_mm, with_density(changed, "non-solid").lung_rads) == (None, "2")
    assert lung_rads(nodule("part-solid", 14)) == ("4B", "part-solid, 14.0 mm, core not measured")
