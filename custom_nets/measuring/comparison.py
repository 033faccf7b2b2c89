"""Two scans of one patient, compared."""

from dataclasses import dataclass, replace

from custom_nets.findings.result import ScanResult
from custom_nets.findings.table import Findings, Nodule
from custom_nets.measuring.categories import Verdict, scan_lung_rads
from custom_nets.measuring.change import CHANGES, NOT_COMPARABLE, Change, follow_up_lung_rads
from custom_nets.measuring.guidelines import SEVERITY


@dataclass(frozen=True)
class Comparison:
    """What became of each finding.

    Attributes:
        changes: the worst first. A current finding's `lung_rads` is its follow-up category.
        prior, current: each scan's findings as they stand in `changes`, by number.
        days: between the scans, if known.
        lung_rads: the current scan's follow-up category, and the rule that decided it.
        fit: how well the lungs match, from 0 to 1.
    """

    changes: tuple[Change, ...]
    prior: ScanResult
    current: ScanResult
    days: float | None
    lung_rads: Verdict
    fit: float

    @classmethod
    def of(
        cls, changes: list[Change], prior: ScanResult, current: ScanResult, days: float | None, fit: float
    ) -> "Comparison":
        changes = sorted((_labelled(one, prior.seriesuid, days) for one in changes), key=_worry, reverse=True)
        lost = [
            f"{one.prior.name} of the prior scan could not be followed: {one.reason}."
            for one in changes
            if one.prior and not one.current and one.change == NOT_COMPARABLE
        ]
        prior = replace(prior, findings=_followed(prior, [one.prior for one in changes]))
        findings = _followed(current, [one.current for one in changes])
        current = replace(current, findings=findings, incomplete=(*current.incomplete, *lost))
        verdicts = {one.current.finding: follow_up_lung_rads(one, days) for one in changes if one.current}
        verdict = scan_lung_rads(current, lambda one: verdicts[one.finding])
        return cls(tuple(changes), prior, current, days, verdict, fit)


def _labelled(one: Change, prior_seriesuid: str, days: float | None) -> Change:
    if not one.current:
        return one
    category = None if one.current.review == "rejected" else follow_up_lung_rads(one, days).value
    tracking_uid = one.prior.tracked_as(prior_seriesuid) if one.prior else one.current.tracking_uid
    return replace(
        one, current=one.current.with_fields(lung_rads=category, change=one.change, tracking_uid=tracking_uid)
    )


def _worry(one: Change) -> tuple[int, int, float]:
    """A prior finding that could not be followed ranks as unassessed."""
    category = (one.current.lung_rads if one.current else "0" if one.change == NOT_COMPARABLE else None) or SEVERITY[0]
    return SEVERITY.index(category), -CHANGES.index(one.change), one.latest.diameter_mm


def _followed(result: ScanResult, followed: list[Nodule | None]) -> Findings:
    """By number. Rejected findings that were not followed stay, or the search would seem to have found nothing."""
    by_number = {one.finding or 0: one for one in (*result.findings, *followed) if one}
    return Findings(by_number[number] for number in sorted(by_number))
