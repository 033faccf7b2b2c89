"""Reading a batch's first scan before its turn, while the model is still loading."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from custom_nets.ct.scans import Scan, ScanSource, find_scans


@dataclass(frozen=True)
class _ReadAlready(ScanSource):
    """It gives its scan away, so that the voxels do not stay in memory for the whole batch."""

    held: list[Scan] = field(default_factory=list)

    def read(self) -> Scan:
        return self.held.pop() if self.held else super().read()


def find_and_read_first(paths: Iterable[str | Path]) -> list[ScanSource]:
    sources = find_scans(paths)
    with suppress(Exception):  # it fails again in its turn, and is then reported as any other scan is
        sources[0] = _ReadAlready(**vars(sources[0]), held=[sources[0].read()])
    return sources
