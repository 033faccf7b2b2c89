"""Telling a few nodules outside the lungs from coordinates in the wrong frame."""

import logging

from custom_nets.errors import InputError

logger = logging.getLogger(__name__)

SCANS_FOR_AN_EARLY_REFUSAL = 8


class Strays:
    """Counts scan by scan. The lungs are near symmetric, so even in RAS a good share of the nodules lands in them."""

    def __init__(self) -> None:
        self._outside: dict[str, list[str]] = {}
        self._strays = self._inside = 0

    def add(self, seriesuid: str, outside: list[str], inside: int) -> None:
        """Refuse as soon as the rest of the scans could hardly mend the share."""
        if outside:
            self._outside[seriesuid] = outside
        self._strays, self._inside = self._strays + len(outside), self._inside + inside
        if len(self._outside) >= SCANS_FOR_AN_EARLY_REFUSAL and self._strays > self._inside / 2:
            raise self._refusal()

    def finish(self) -> None:
        """Refuse many, and name a few."""
        if self._strays > self._inside or self._strays > max(3, self._inside / 5):
            raise self._refusal()
        for seriesuid, names in self._outside.items():
            for name in names:
                logger.warning("%s: left out of training, as it lies outside the lungs of %s.", name, seriesuid)

    def _refusal(self) -> InputError:
        return InputError(
            f"{self._strays} of {self._strays + self._inside} nodules fall outside their scan or its lungs, such as "
            f"{next(iter(self._outside.values()))[0]}. A table's coordinates must be LPS world millimetres: convert "
            "voxel indices, or negate x and y of RAS. A mask must keep its scan's origin and orientation."
        )
