"""What `detect` and `review` share of a results folder: its lock, its manifest, and the tables over all its scans."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from custom_nets.errors import InputError
from custom_nets.files import remove_partials, write_json
from custom_nets.findings.csv_tables import marks_table, write_table
from custom_nets.findings.saved import FORMAT_VERSION, MANIFEST, DamagedError, SavedScan, scan_folders
from custom_nets.reports.page import write_page
from custom_nets.reports.summary import Summary, worst_first
from custom_nets.reports.tables import nodules_table, scans_table
from custom_nets.workflows.scan_files import OUTDATED, migrate, rewrite_scan

LOCK = ".lock"
SUMMARIES = ("nodules.csv", "candidates.csv", "scans.csv", "index.html")


class LockedFolder:
    """A results folder, which one command at a time may change. Leaving a `with` block frees it, and so does a kill.

    Attributes:
        manifest: `settings`; the `model`'s name; whether the folder may `identify` patients; and by seriesuid, the
            reasons for `failures` and the `identities` of those scans.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.manifest: dict[str, Any] = {"model": "", "identify": False, "failures": {}, "identities": {}}
        self._lock = FileLock(path / LOCK, blocking=False, thread_local=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.release(force=True)

    def lock(self) -> None:
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(
                f"{self.path} is in use by another run or by `nodules review`. End that, or choose another folder."
            ) from None

    def read_scans(self) -> tuple[dict[str, SavedScan], dict[str, str]]:
        """The scans that can be read, by seriesuid, and why the others cannot, by their folder's name."""
        scans, damaged = {}, {}
        for folder in scan_folders(self.path):
            try:
                saved = SavedScan.read(folder)
                scans[saved.result.seriesuid] = saved
            except DamagedError as error:
                damaged[folder.name] = str(error)
        return scans, damaged

    def bring_up_to_date(self) -> tuple[dict[str, SavedScan], list[Summary]]:
        """Migrate what is old and finish what a kill cut short. Returns the scans, and a summary of each failure."""
        scans, damaged = self.read_scans()
        remove_partials(self.path)
        for seriesuid, saved in scans.items():
            if not saved.about:
                scans[seriesuid] = migrate(saved)
            elif (saved.path / OUTDATED).exists():
                remove_partials(saved.path)
                scans[seriesuid] = replace(saved, about=rewrite_scan(saved))
                (saved.path / OUTDATED).unlink()
        failures = {key: why for key, why in self.manifest["failures"].items() if key not in scans}
        identities = {key: identity for key, identity in self.manifest["identities"].items() if key in failures}
        model = self.manifest["model"] or next(
            (one.about["model"] for one in scans.values() if "model" in one.about), ""
        )
        self.write_manifest(model=model, failures=failures, identities=identities)
        write_table(
            marks_table({key: one.result.candidates for key, one in scans.items()}), self.path / "candidates.csv"
        )
        return scans, [Summary.failed(key, why, identities.get(key, {})) for key, why in (damaged | failures).items()]

    def write_manifest(self, **changes: Any) -> None:
        self.manifest |= changes | {"format_version": FORMAT_VERSION}
        write_json(self.path / MANIFEST, self.manifest)

    def write_summaries(self, summaries: Iterable[Summary]) -> None:
        """The tables and the worklist that follow a review."""
        scans = list(summaries)
        write_table(nodules_table(scans), self.path / "nodules.csv")
        write_table(scans_table(scans), self.path / "scans.csv")
        write_page(self.path / "index.html", "index.html", scans=worst_first(scans), model=self.manifest["model"])
