"""What the stages make of one scan."""

from dataclasses import dataclass, field
from typing import Any

from custom_nets.findings.table import Findings

Data = dict[str, Any]
"""What each stage takes and returns. docs/extending.md lists its keys."""
MAX_CANDIDATES = 100
"""The most marks a scan that LUNA16 scores."""


@dataclass(frozen=True)
class ScanResult:
    """One scan's findings, and what was not searched.

    Attributes:
        findings: those that are reported, in the order of their numbers.
        candidates: the best marks whatever the threshold, as a LUNA16 submission has them.
        incomplete: a sentence for each reason why a lesion could have gone unseen.
        too_small: findings that `min_mm` left out. They still count for the scan's categories.
    """

    seriesuid: str
    findings: Findings
    candidates: Findings = field(default_factory=Findings)
    incomplete: tuple[str, ...] = ()
    too_small: Findings = field(default_factory=Findings)

    @classmethod
    def of(cls, data: Data) -> "ScanResult":
        """From the dictionary that the last stage returns."""
        tables = {key: data.get(key, Findings()) for key in ("findings", "candidates", "too_small")}
        return cls(data["scan"].seriesuid, incomplete=tuple(data["incomplete"]), **tables)

    @property
    def status(self) -> str:
        return "incomplete" if self.incomplete else "done"
