"""Reading what `detect` and `review` stored in a results folder. docs/detect.md describes the format."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from custom_nets.errors import InputError
from custom_nets.files import read_json, write_json
from custom_nets.findings.decisions import Decision, decided
from custom_nets.findings.result import ScanResult
from custom_nets.findings.table import Findings

FORMAT_VERSION = 2
MANIFEST, RESULT, REVIEW = "detection.json", "result.json", "review.json"


class DamagedError(InputError):
    """A stored file cannot be understood, as when a crash has emptied it."""


@dataclass(frozen=True)
class SavedScan:
    """One scan's folder.

    Attributes:
        result: the model's own, which no decision changes.
        fingerprint: digests of the scan's `place` and `content`.
        about: what the page says of the scan and of the search. It is empty until a folder of version 1 is migrated.
    """

    path: Path
    result: ScanResult
    fingerprint: dict[str, str]
    about: dict[str, Any]
    decisions: tuple[Decision, ...] = ()

    @classmethod
    def read(cls, path: Path) -> "SavedScan":
        file = path / RESULT
        try:
            stored = _read(file)
            if "format_version" not in stored:
                found = _from_marks(stored["nodules"])
                rows = found.with_fields(finding=range(1, len(found) + 1)).rows()
                stored |= {"findings": rows, "too_small": [], "incomplete": [], "about": {}}
            findings, too_small = (Findings.from_rows(stored[key]) for key in ("findings", "too_small"))
            candidates, incomplete = _from_marks(stored["candidates"]), tuple(stored["incomplete"])
            result = ScanResult(stored["seriesuid"], findings, candidates, incomplete, too_small)
            saved = cls(path, result, stored["input"], stored["about"])
            if (file := path / REVIEW).exists():
                saved = replace(saved, decisions=tuple(_read(file)["decisions"]))
                decided(findings, saved.decisions)  # refuses a review of other findings
            return saved
        except (KeyError, TypeError) as error:
            raise _damaged(file) from error

    @property
    def is_earlier(self) -> bool:
        """Whether version 0.1.0 searched it."""
        return not self.about or self.about.get("earlier_version", False)

    @cached_property
    def reviewed(self) -> ScanResult:
        """The result with the reader's decisions. Rejected findings stay in it, with `review` set."""
        return replace(self.result, findings=decided(self.result.findings, self.decisions))

    def write_result(self) -> None:
        result = self.result
        stored = {"format_version": FORMAT_VERSION, "seriesuid": result.seriesuid, "input": self.fingerprint}
        stored |= {"about": self.about, "incomplete": result.incomplete}
        stored |= {"findings": result.findings.rows(), "too_small": result.too_small.rows()}
        write_json(self.path / RESULT, stored | {"candidates": marks_of(result.candidates).tolist()})

    def write_review(self) -> None:
        write_json(self.path / REVIEW, {"format_version": FORMAT_VERSION, "decisions": self.decisions})


def is_results_folder(path: str | Path) -> bool:
    return (Path(path) / MANIFEST).is_file()


def read_manifest(folder: Path) -> dict[str, Any]:
    if not is_results_folder(folder):
        raise InputError(f"{folder} holds no results. Give the folder that `nodules detect --out` wrote.")
    return _read(folder / MANIFEST)


def scan_folders(folder: Path) -> list[Path]:
    return sorted(path.parent for path in folder.glob(f"[!.]*/{RESULT}"))


def read_saved(folder: str | Path) -> dict[str, SavedScan]:
    """Each finished scan of a results folder of any version, by seriesuid. Nothing is written."""
    read_manifest(Path(folder))
    return {saved.result.seriesuid: saved for saved in map(SavedScan.read, scan_folders(Path(folder)))}


def read_results(folder: str | Path) -> dict[str, ScanResult]:
    """Each finished scan's result with the reader's decisions, by seriesuid."""
    return {seriesuid: saved.reviewed for seriesuid, saved in read_saved(folder).items()}


def marks_of(findings: Findings) -> np.ndarray:
    """(N, 5) centres, diameters and probabilities."""
    return np.column_stack([findings.spheres, findings.column("probability")])


def _from_marks(rows: list[list[float]]) -> Findings:
    marks = np.reshape(rows, (-1, 5))
    return Findings.at(marks[:, :3], marks[:, 3], marks[:, 4])


def _read(file: Path) -> dict[str, Any]:
    try:
        stored = dict(read_json(file))
    except (ValueError, TypeError) as error:
        raise _damaged(file) from error
    if stored.get("format_version", 1) > FORMAT_VERSION:
        raise InputError(f"{file} was written by a later version of Nodule Zoo. Upgrade to open it.")
    return stored


def _damaged(file: Path) -> DamagedError:
    way_out = "choose another folder" if file.name == MANIFEST else "run `nodules detect` on that scan again"
    return DamagedError(f"{file} is damaged. Restore it, or {way_out}.")
