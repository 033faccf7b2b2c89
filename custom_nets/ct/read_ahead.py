"""Reading a batch's first scan before its turn, while the model is still loading."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from custom_nets.ct.scans import Scan, ScanSource, find_scans


class ReadAhead:
    """The `sources` at or under `paths`, of which the first is read at once."""

    def __init__(self, paths: Iterable[str | Path]) -> None:
        self.sources, self._held = find_scans(paths), dict[tuple, Scan]()
        with suppress(Exception):  # it fails again in its turn, and is then reported as any other scan is
            state = _state(self.sources[0])
            self._held[state] = self.sources[0].read()

    def read(self, source: ScanSource) -> Scan:
        """The first call lets go of the held scan. It is of no use if it was skipped, or its files have changed."""
        held, self._held = self._held, {}
        with suppress(OSError, KeyError):
            return held[_state(source)]
        held.clear()
        return source.read()


def _state(source: ScanSource) -> tuple:
    return source.seriesuid, *((status.st_size, status.st_mtime_ns) for status in map(Path.stat, source.files))
