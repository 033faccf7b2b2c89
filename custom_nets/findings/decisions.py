"""A reader's decisions. They are stored in the order in which they were made, beside the model's own findings."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from custom_nets.errors import InputError
from custom_nets.findings.table import Findings, Nodule

Decision = Mapping[str, Any]
"""`finding`, its centre `at`, and any of `review`, `density` and `note`."""

CHOICES = {"review": ("kept", "rejected"), "density": ("solid", "part-solid", "non-solid")}
LONGEST_NOTE = 2000


def decision(findings: Findings, number: Any, changes: Mapping[str, Any]) -> Decision:
    """The checked decision on the finding with this number."""
    finding = next((one for one in findings if one.finding == number), None)
    if finding is None:
        raise InputError(f"The scan has no finding {number!r}.")
    if not changes or changes.keys() - {*CHOICES, "note"}:
        raise InputError(f"A decision sets review, density or note, and this one sets {sorted(changes)}.")
    checked = {"finding": finding.finding, "at": finding.centre.tolist(), **changes}
    for name in CHOICES.keys() & changes.keys():
        if changes[name] not in CHOICES[name]:
            raise InputError(f"{name} is {changes[name]!r}, and must be one of {', '.join(CHOICES[name])}.")
    if "note" in changes:
        if not isinstance(changes["note"], str) or len(changes["note"]) > LONGEST_NOTE:
            raise InputError(f"A note is text of at most {LONGEST_NOTE} characters.")
        checked["note"] = " ".join(changes["note"].split()) or None  # one line, so that a finding is one line of CSV
    return checked


def decided(findings: Findings, decisions: Iterable[Decision]) -> Findings:
    """The findings as the reader left them. Rejected ones stay, with `review` set."""
    latest: dict[int | None, dict[str, Any]] = {one.finding: {} for one in findings}
    for one in decisions:
        latest[one["finding"]] |= {name: one[name] for name in (*CHOICES, "note") if name in one}
    return Findings(_changed(one, latest[one.finding]) for one in findings)


def _changed(finding: Nodule, changes: dict[str, Any]) -> Nodule:
    if changes.get("density", finding.density) != finding.density:
        changes = changes | {"solid_mm": None, "lung_rads": None}  # both went with the model's density
    return replace(finding, **changes) if changes else finding
