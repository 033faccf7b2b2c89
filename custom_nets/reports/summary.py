"""What the tables, the pages and the terminal say of a scan."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from custom_nets.findings.result import ScanResult
from custom_nets.findings.saved import SavedScan
from custom_nets.findings.table import Findings, Nodule
from custom_nets.measuring.categories import Verdict, fleischner, lung_rads, scan_lung_rads, with_density
from custom_nets.measuring.guidelines import SEVERITY

UNASSESSED = "0"
EARLIER_VERSION = "Version 0.1.0 searched this scan. It measured nothing, and could miss a mass or an airless lung."
NO_VERDICT = Verdict("", "")
_CONSONANTS = "BCDFGHJKLMNPRSTVWXZ"


@dataclass(frozen=True)
class Summary:
    """A scan as the reader left it, or one that could not be searched because of `failure`."""

    result: ScanResult
    about: Mapping[str, Any] = field(default_factory=dict)
    failure: str | None = None

    @classmethod
    def of(cls, saved: SavedScan) -> "Summary":
        findings = saved.reviewed.findings
        if not saved.about.get("earlier_version"):
            findings = Findings(map(_categorised, findings, saved.result.findings))
        return cls(replace(saved.reviewed, findings=findings), saved.about)

    @classmethod
    def failed(cls, seriesuid: str, why: str, identity: Mapping[str, str] | None = None) -> "Summary":
        return cls(ScanResult(seriesuid, Findings()), {"identity": identity or {}}, why)

    @property
    def seriesuid(self) -> str:
        return self.result.seriesuid

    @cached_property
    def label(self) -> str:
        """A short name, such as BKTR-482, which is a digest of the id. No spreadsheet takes it for a number or date."""
        digest = hashlib.sha256(self.seriesuid.encode(errors="backslashreplace")).digest()
        letters = "".join(_CONSONANTS[byte % len(_CONSONANTS)] for byte in digest[:4])
        return f"{letters}-{int.from_bytes(digest[4:]) % 1000:03}"

    @property
    def status(self) -> str:
        return "failed" if self.failure else self.result.status

    @property
    def reason(self) -> str:
        return self.failure or " ".join(self.result.incomplete)

    @property
    def searched(self) -> bool:
        """False where the user gave the places, whose probability then means nothing."""
        return self.about.get("threshold", 0) is not None

    @property
    def remarks(self) -> list[str]:
        """What a reader should know, although the search was not cut short by it."""
        earlier = [EARLIER_VERSION] if self.about.get("earlier_version") else []
        return [*earlier, *self.about.get("not_written", ()), *self.about.get("not_rewritten", ())]

    @cached_property
    def standing(self) -> Findings:
        return self.result.findings.not_rejected()

    @cached_property
    def undecided(self) -> int:
        return sum(one.review is None for one in self.result.findings)

    @cached_property
    def lung_rads(self) -> Verdict:
        return scan_lung_rads(self.result) if self._is_categorised else NO_VERDICT

    @cached_property
    def fleischner(self) -> Verdict:
        return fleischner(self.result) if self._is_categorised else NO_VERDICT

    @cached_property
    def worst(self) -> Nodule | None:
        """The one finding that stands for the scan."""
        return max(self.standing, key=severity, default=None)

    @property
    def worst_index(self) -> int | None:
        return self.result.findings.index(self.worst) if self.worst else None

    @cached_property
    def severity(self) -> tuple[int, bool, float]:
        size = size_mm(self.worst) if self.worst else 0
        return SEVERITY.index(self.lung_rads.value or UNASSESSED), self.status != "done", size

    @property
    def _is_categorised(self) -> bool:
        return not self.failure and not self.about.get("earlier_version")


def _categorised(finding: Nodule, original: Nodule) -> Nodule:
    if finding.density != original.density:
        return with_density(finding, finding.density)
    return finding if finding.lung_rads else replace(finding, lung_rads=lung_rads(finding).value)


def worst_first(scans: Iterable[Summary]) -> list[Summary]:
    return sorted(scans, key=lambda scan: scan.severity, reverse=True)


def severity(finding: Nodule) -> tuple[int, float]:
    return SEVERITY.index(lung_rads(finding).value), size_mm(finding)


def size_mm(finding: Nodule) -> float:
    """The mean of the axes, which the guidelines use, or without an outline the detector's diameter."""
    return finding.mean_mm or finding.diameter_mm


def description(finding: Nodule) -> str:
    """Such as "solid, 8.4 mm, right"."""
    kind = "mass" if finding.kind == "mass" else finding.density
    return ", ".join(filter(None, [kind, f"{size_mm(finding):.1f} mm", finding.side]))


def probability_text(probability: float) -> str:
    """Two decimals, which never claim certainty."""
    return ">0.99" if probability >= 0.995 else f"{probability:.2f}"
