"""What the guidelines say of a nodule and of a scan, with the rule that decided."""

from collections.abc import Callable, Sequence
from decimal import ROUND_HALF_UP, Decimal
from typing import NamedTuple

from custom_nets.findings.result import ScanResult
from custom_nets.findings.table import Nodule
from custom_nets.measuring import guidelines
from custom_nets.measuring.guidelines import ADVICE, PART_SOLID, SEVERITY, SOLID, Table


class Verdict(NamedTuple):
    """A category such as "4A", or a sentence of advice, and its `rule`, such as "solid, 8.4 mm"."""

    value: str
    rule: str


def lung_rads(nodule: Nodule, table: Table = guidelines.LUNG_RADS_BASELINE) -> Verdict:
    """One finding's category. It is 0 for a nodule that was not measured."""
    return _judged(nodule, table, "0.1", mass="4B", unmeasured="0", calcified="1")


def scan_lung_rads(result: ScanResult, category: Callable[[Nodule], Verdict] = lung_rads) -> Verdict:
    """The most severe `category` of the findings that no reader rejected. An incomplete scan's is 0, 4A or 4B."""
    return _worst(result, [category(one) for one in _counted(result)], SEVERITY, clean="1", unassessed="0")


def fleischner(result: ScanResult) -> Verdict:
    """The most urgent advice that any finding calls for. It is never reassuring for an incomplete scan."""
    findings = _counted(result)
    nodules = [one for one in findings if one.density and not _is_calcified(one)]
    subsolid = [one for one in nodules if one.density != SOLID]
    verdicts = []
    for one in findings:
        alike = nodules if one.density == SOLID else subsolid
        multiple = one in alike and len(alike) > 1
        table = guidelines.FLEISCHNER_MULTIPLE if multiple else guidelines.FLEISCHNER_SINGLE
        advice, rule = _judged(one, table, "1", mass="work-up", unmeasured="unassessed", calcified="none")
        verdicts.append(Verdict(advice, f"{rule}, one of {len(alike)}" if multiple else rule))
    advice, rule = _worst(result, verdicts, list(ADVICE), clean="none", unassessed="unassessed")
    return Verdict(ADVICE[advice], rule)


def with_density(nodule: Nodule, density: str | None) -> Nodule:
    """A copy of this density, be it the network's or a reader's, with the solid core and category that follow."""
    changed = nodule.with_fields(density=density, solid_mm=nodule.core_mm if density == PART_SOLID else None)
    return changed.with_fields(lung_rads=lung_rads(changed).value)


def _judged(nodule: Nodule, table: Table, precision: str, *, mass: str, unmeasured: str, calcified: str) -> Verdict:
    if nodule.kind == "mass":
        return Verdict(mass, "a mass or airless lung")
    if nodule.mean_mm is None or nodule.density is None:
        return Verdict(unmeasured, "a finding was not measured")
    mean = _rounded(nodule.mean_mm, precision)
    if _is_calcified(nodule):
        return Verdict(calcified, f"calcified, {mean} mm")
    # A core that nobody measured could be the whole nodule.
    core = mean if nodule.solid_mm is None else _rounded(nodule.solid_mm, precision)
    rule = f"{nodule.density}, {mean} mm"
    if nodule.density == PART_SOLID:
        rule += ", core not measured" if nodule.solid_mm is None else f", core {core} mm"
    return Verdict(guidelines.look_up(table, nodule.density, float(mean), float(core)), rule)


def _worst(result: ScanResult, verdicts: list[Verdict], order: Sequence[str], clean: str, unassessed: str) -> Verdict:
    if result.incomplete:
        verdicts = [Verdict(unassessed, "the lungs were not fully searched"), *verdicts]
    return max(verdicts, key=lambda verdict: order.index(verdict.value), default=Verdict(clean, "no nodule found"))


def _counted(result: ScanResult) -> list[Nodule]:
    """Largest first, so that of equal verdicts the largest finding gives the rule."""
    kept = [one for one in (*result.findings, *result.too_small) if one.review != "rejected"]
    return sorted(kept, key=lambda one: -(one.mean_mm or 0))


def _is_calcified(nodule: Nodule) -> bool:
    return bool(nodule.calcified) and nodule.density == SOLID


def _rounded(mm: float, precision: str) -> Decimal:
    """Halves go up, as a reader rounds them. Python's own `round` would make 8 of 8.5."""
    return Decimal(str(mm)).quantize(Decimal(precision), ROUND_HALF_UP)
