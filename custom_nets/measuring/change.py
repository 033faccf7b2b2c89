"""How a finding changed between two scans, and the Lung-RADS category that follows."""

import math
from dataclasses import dataclass

from custom_nets.findings.table import Nodule
from custom_nets.measuring import guidelines
from custom_nets.measuring.categories import Verdict, lung_rads
from custom_nets.measuring.guidelines import GROWTH_IN_VOLUME, GROWTH_MM, SEVERITY

NEW, GROWN, NOT_COMPARABLE, STABLE, SHRUNK, GONE = CHANGES = (
    *("new", "grown", "not comparable"),
    *("stable", "shrunk", "gone"),
)
"""From the most worrying."""

YEAR_DAYS = 365
MASS_REPEATABILITY = 0.5


@dataclass(frozen=True)
class Change:
    """A finding in one scan or in both.

    Attributes:
        change: one of `CHANGES`.
        reason: what decided it, in words.
        volume_change: as a share of the prior volume, so 1.0 is a doubling.
        doubling_days: only for a grown finding, and only if the time between the scans is known.
        looked_at: where the finding would lie in the scan that lacks it.
    """

    prior: Nodule | None
    current: Nodule | None
    change: str
    reason: str
    volume_change: float | None = None
    mean_mm_change: float | None = None
    doubling_days: float | None = None
    looked_at: tuple[float, ...] | None = None

    @property
    def latest(self) -> Nodule:
        finding = self.current or self.prior
        assert finding
        return finding


def repeatability(diameter_mm: float, slices_mm: tuple[float, float]) -> float:
    """The share by which the larger of two measured volumes may exceed the smaller, though nothing changed."""
    edge_mm = 0.3 + 0.02 * diameter_mm + 0.1 * max(slices_mm) + 0.1 * abs(slices_mm[0] - slices_mm[1])
    return (1 + edge_mm / diameter_mm) ** 3 - 1


def change_between(prior: Nodule, current: Nodule, slices_mm: tuple[float, float], days: float | None) -> Change:
    """Of one finding that both scans show, with slices of these thicknesses."""
    if not (prior.volume_mm3 and current.volume_mm3 and prior.mean_mm and current.mean_mm):
        return Change(prior, current, NOT_COMPARABLE, "it could not be outlined in both scans")
    ratio, gain_mm = current.volume_mm3 / prior.volume_mm3, round(current.mean_mm - prior.mean_mm, 1)
    noise = repeatability(min(prior.diameter_mm, current.diameter_mm), slices_mm)
    if "mass" in (prior.kind, current.kind):  # its outline is far coarser
        noise = MASS_REPEATABILITY
    change, reason = STABLE, f"volume {ratio - 1:+.0%}, mean diameter {gain_mm:+.1f} mm"
    if _is_growth(ratio, gain_mm, noise):
        change = GROWN
    elif core_mm := _core_gain(prior, current, slices_mm):
        change, reason = GROWN, f"{reason}, solid core {core_mm:+.1f} mm"
    elif _is_growth(1 / ratio, -gain_mm, noise):
        change = SHRUNK
    elif max(ratio, 1 / ratio) - 1 >= GROWTH_IN_VOLUME or abs(gain_mm) > GROWTH_MM:
        reason += f"; measuring alone can change this volume by {noise:.0%}"
    doubling = round(days / math.log2(ratio)) if days and _is_growth(ratio, gain_mm, noise) else None
    return Change(prior, current, change, reason, round(ratio - 1, 3), gain_mm, doubling)


def follow_up_lung_rads(one: Change, days: float | None) -> Verdict:
    """The category of a change's current finding. Without `days`, nothing steps down."""
    baseline = lung_rads(one.latest)
    if one.change == NEW:
        verdict = lung_rads(one.latest, guidelines.LUNG_RADS_NEW)
    elif one.change == GROWN:
        gain_mm = one.mean_mm_change or 0
        slow = days and gain_mm > GROWTH_MM >= gain_mm * YEAR_DAYS / days
        table = guidelines.LUNG_RADS_SLOW_GROWING if slow else guidelines.LUNG_RADS_GROWING
        # Calcium is reassuring only in a nodule that does not grow.
        value, rule = lung_rads(one.latest.with_fields(calcified=False), table)
        return Verdict(value, f"grown slowly, {rule}" if slow else f"grown, {rule}")
    elif one.change == NOT_COMPARABLE or not one.prior:
        verdict = baseline
    elif SEVERITY.index(baseline.value) > SEVERITY.index((earlier := lung_rads(one.prior)).value):
        return Verdict(baseline.value, f"over a limit of size, {baseline.rule}")
    elif (one.volume_change or 0) >= GROWTH_IN_VOLUME or (one.mean_mm_change or 0) > GROWTH_MM:
        return Verdict(earlier.value, f"growth is not ruled out, {earlier.rule}")
    elif one.change == SHRUNK and earlier.value != baseline.value:
        verdict = baseline
    else:  # from the prior category, so that slipping under a limit is not a second step
        wait, lower = guidelines.STEP_DOWN.get(earlier.value, (0, earlier.value))
        rule = baseline.rule if earlier.value == baseline.value else f"earlier {earlier.rule}"
        verdict = Verdict(lower if (days or 0) >= wait else earlier.value, rule)
    return Verdict(verdict.value, f"{one.change}, {verdict.rule}")


def _is_growth(ratio: float, gain_mm: float, noise: float) -> bool:
    return ratio - 1 > noise and (ratio - 1 >= GROWTH_IN_VOLUME or gain_mm > GROWTH_MM)


def _core_gain(prior: Nodule, current: Nodule, slices_mm: tuple[float, float]) -> float:
    """By how much a subsolid nodule's solid core grew, if that is growth and more than thinner slices would show."""
    if prior.density == current.density == guidelines.SOLID or current.density == guidelines.NON_SOLID:
        return 0
    gain_mm = round((current.core_mm or 0) - (prior.core_mm or 0), 1)
    return gain_mm if gain_mm > GROWTH_MM + max(0, slices_mm[0] - slices_mm[1]) else 0
