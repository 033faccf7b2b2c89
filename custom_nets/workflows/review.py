"""A reader's review of a results folder."""

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from threading import RLock
from typing import Any

from custom_nets.findings.decisions import Decision, decision
from custom_nets.findings.saved import SavedScan, read_manifest
from custom_nets.reports.summary import Summary, worst_first
from custom_nets.workflows.locked_folder import LockedFolder
from custom_nets.workflows.scan_files import OUTDATED, rewrite_scan

logger = logging.getLogger(__name__)


class Review(LockedFolder):
    """Use it in a `with` block. A decision is stored before its call returns, and the other files follow in a thread.

    Attributes:
        scans: each finished scan, by seriesuid.
    """

    def __init__(self, path: str | Path) -> None:
        super().__init__(Path(path))
        read_manifest(self.path)  # before a lock is left in a folder that is not ours
        self.lock()
        with ExitStack() as on_failure:
            on_failure.callback(super().__exit__)
            self.manifest |= read_manifest(self.path)
            self.scans, failed = self.bring_up_to_date()
            self._summaries = {one.seriesuid: one for one in (*failed, *map(Summary.of, self.scans.values()))}
            self.write_summaries(self._summaries.values())
            on_failure.pop_all()
        self._order = [one.seriesuid for one in self.worklist()]
        self._outdated: set[str] = set()
        self._changing, self._writer = RLock(), ThreadPoolExecutor(1)

    def __exit__(self, *_: object) -> None:
        self._writer.shutdown()
        super().__exit__()

    def worklist(self) -> list[Summary]:
        return worst_first(self._summaries.values())

    def next_after(self, seriesuid: str) -> str | None:
        """The next scan with an undecided finding, in the order that the worklist had at the start."""
        at = self._order.index(seriesuid)
        return next((key for key in self._order[at + 1 :] + self._order[:at] if self._summaries[key].undecided), None)

    def decide(self, seriesuid: str, finding: Any, changes: Mapping[str, Any]) -> None:
        """`changes` sets any of `review` (kept or rejected), `density` and `note`."""
        with self._changing:
            saved = self.scans[seriesuid]
            self._store(saved, (*saved.decisions, decision(saved.result.findings, finding, changes)))

    def undo(self, seriesuid: str) -> int | None:
        """Take back a scan's last decision, and return the number of the finding that it was on."""
        with self._changing:
            saved = self.scans[seriesuid]
            if not saved.decisions:
                return None
            self._store(saved, saved.decisions[:-1])
            return saved.decisions[-1]["finding"]

    def _store(self, saved: SavedScan, decisions: tuple[Decision, ...]) -> None:
        saved = replace(saved, decisions=decisions)
        (saved.path / OUTDATED).touch()
        saved.write_review()
        self._hold(saved)
        self._outdated.add(saved.result.seriesuid)
        self._writer.submit(self._catch_up)

    def _hold(self, saved: SavedScan) -> None:
        self.scans[saved.result.seriesuid], self._summaries[saved.result.seriesuid] = saved, Summary.of(saved)

    def _catch_up(self) -> None:
        """One pass serves all the decisions that have been made since the last."""
        with self._changing:
            outdated, self._outdated = self._outdated, set()
        try:
            for seriesuid in outdated:
                about = rewrite_scan(self.scans[seriesuid])
                with self._changing:
                    self._hold(saved := replace(self.scans[seriesuid], about=about))
                    if seriesuid not in self._outdated:
                        (saved.path / OUTDATED).unlink()
            if outdated:
                self.write_summaries(self._summaries.values())
        except Exception:  # a thread's error would otherwise go unseen
            logger.exception("The decisions are saved, but the other files lag. Run `nodules review` again.")
