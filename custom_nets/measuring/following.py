"""From the findings of two scans of one chest to what became of each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from custom_nets.ct.alignment import GOOD_FIT, Alignment, Match
from custom_nets.ct.location import slice_numbers
from custom_nets.ct.scans import Scan
from custom_nets.findings.result import ScanResult
from custom_nets.findings.table import Findings, Nodule
from custom_nets.measuring.change import GONE, NEW, NOT_COMPARABLE, Change, change_between
from custom_nets.measuring.pairing import covers, pair_up, reach_mm, share_present

Measure = Callable[[Scan, Findings], Findings]

# Shares of a finding that are present in the other scan: enough to believe an outline that no mark backs, and too
# much to say that nothing is there.
SOME, MUCH = 0.1, 0.5


@dataclass(frozen=True)
class Visit:
    """A scan, what was found in it, and the thickness of its slices."""

    scan: Scan
    result: ScanResult
    slice_mm: float


class Following:
    """Pairs the findings, and looks for each of the rest at its place in the other scan.

    What is found only then is numbered after that scan's own findings.
    """

    def __init__(
        self, prior: Visit, current: Visit, alignment: Alignment, measure: Measure, days: float | None
    ) -> None:
        self.prior, self.current, self.alignment, self.measure, self.days = prior, current, alignment, measure, days
        self.known = {"prior": list(prior.result.findings), "current": list(current.result.findings)}

    def changes(self) -> list[Change]:
        before, now = self.prior.result.findings, self.current.result.findings
        carried = before.spheres
        carried[:, :3] = np.reshape([self.alignment.to_current(one) for one in before.centres], (-1, 3))
        lesions = np.vstack([carried, now.spheres])

        def match(one: Nodule, from_prior: bool) -> Match:
            return self.alignment.match(one.centre, from_prior=from_prior, diameter_mm=one.diameter_mm, lesions=lesions)

        forward = [match(one, True) for one in before]
        carried[:, :3] = np.reshape([one.current for one in forward], (-1, 3))
        pairs = dict(pair_up(carried, now.spheres))
        changes = [
            self._compared(before[row], now[column])
            for row, column in pairs.items()
            if {before[row].review, now[column].review} != {"rejected"}
        ]
        for column, one in enumerate(now):
            if column not in pairs.values() and one.review != "rejected":
                changes.append(self._looked_for(one, match(one, False), "prior"))
        for row, one in enumerate(before):
            if row not in pairs and one.review != "rejected":
                changes.append(self._looked_for(one, forward[row], "current"))
        return changes

    def _compared(self, prior: Nodule, current: Nodule) -> Change:
        diameter_mm = max(prior.diameter_mm, current.diameter_mm)
        for name, visit, one in (("prior", self.prior, prior), ("current", self.current, current)):
            if not covers(visit.scan.image, one.centre, diameter_mm):
                return Change(prior, current, NOT_COMPARABLE, f"it is at the edge of the {name} scan")
        slices_mm = self.prior.slice_mm, self.current.slice_mm
        return change_between(prior, current, slices_mm, self.days)

    def _looked_for(self, one: Nodule, match: Match, name: str) -> Change:
        """Look for a finding with no partner in the scan that is called `name`."""
        own, other = (self.current, self.prior) if name == "prior" else (self.prior, self.current)
        place = getattr(match, name)

        def alone(change: str, reason: str) -> Change:
            prior, current = (None, one) if name == "prior" else (one, None)
            return Change(prior, current, change, reason, looked_at=tuple(place.tolist()))

        if not covers(other.scan.image, place, one.diameter_mm):
            return alone(NOT_COMPARABLE, f"the {name} scan does not cover its place")
        if match.fit < GOOD_FIT:
            return alone(NOT_COMPARABLE, "the scans could not be matched round it")
        share = share_present(one, own.scan.image, other.scan.image, place)
        if partner := self._partner(one, other, place, share, self.known[name]):
            self.known[name].append(partner)
            return self._compared(partner, one) if name == "prior" else self._compared(one, partner)
        if share >= MUCH:
            return alone(NOT_COMPARABLE, f"the {name} scan shows something there that could not be measured by itself")
        return alone(NEW if name == "prior" else GONE, f"nothing like it is at its place in the {name} scan")

    def _partner(
        self, one: Nodule, other: Visit, place: np.ndarray, share: float, known: list[Nodule]
    ) -> Nodule | None:
        """What is measured at a place, unless that is another finding, or a vessel or the wall beside the place."""
        marks = other.result.candidates
        marks = marks.where(np.linalg.norm(marks.centres - place, axis=1) < max(2, one.diameter_mm / 2)).best_first(1)
        if not marks and share < SOME:
            return None
        (found,) = self.measure(other.scan, marks or Findings.at(place, one.diameter_mm, 0))
        taken = Findings(known)
        if (
            found.volume_mm3 is None
            or np.linalg.norm(found.centre - place) > reach_mm(one.diameter_mm, found.diameter_mm)
            or (np.linalg.norm(taken.centres - found.centre, axis=1) < taken.column("diameter_mm") / 2).any()
            or share < MUCH * min(1, found.diameter_mm / one.diameter_mm) ** 3
        ):
            return None
        number = max(taken.column("finding"), default=0) + 1
        return found.with_fields(finding=number, side=one.side, slice=slice_numbers(other.scan, found.centre[None])[0])
