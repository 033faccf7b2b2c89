"""Choosing where training crops are cut."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from custom_nets.ct.frames import Volume
from custom_nets.datasets.labelled_scan import LabelledScan

LARGE_NODULE_MM = 16
DENSE_HU = -600
DECOY_REACH = 5
MINING_ROUNDS_KEPT = 4


@dataclass(frozen=True)
class Shares:
    """How often a crop is cut at each kind of place.

    Attributes:
        nodules: at a reference nodule.
        hard_negatives: at a false candidate, given or mined. With none, this share goes to `by_volume`.
        by_scan: anywhere in any scan, however small.
        by_volume: anywhere in a scan chosen by its size, so mostly in whole scans.
    """

    nodules: float
    hard_negatives: float = 0
    by_scan: float = 0
    by_volume: float = 0


@dataclass(frozen=True)
class Place:
    """`centre` is an index of the scan's volume. `diameter` is not positive where it is unknown."""

    scan: LabelledScan
    centre: np.ndarray
    diameter: float
    is_nodule: bool


def stack_by_scan(spheres: Sequence[np.ndarray]) -> np.ndarray:
    """Each scan's (N, 4+) spheres as rows of the scan's number, x, y, z and diameter."""
    return np.concatenate([np.empty((0, 5)), *(np.insert(rows[:, :4], 0, at, 1) for at, rows in enumerate(spheres))])


def _clear_points(scan: LabelledScan, volume: Volume, count: int, rng: np.random.Generator) -> np.ndarray:
    """Of `count` random indices, those in the searched region and clear of all findings."""
    points = rng.integers(0, volume.hu.shape, (count, 3))
    points = points[volume.covers(points)]
    return points[scan.is_negative(points)]


def random_tissue(scan: LabelledScan, rng: np.random.Generator) -> np.ndarray | None:
    """The index of a negative place, on tissue if possible, since a detector learns little from a crop of air."""
    volume = scan.volume()
    points = _clear_points(scan, volume, 48, rng)
    return points[np.argmax(volume.hu[tuple(points.T)] > DENSE_HU)].astype(float) if len(points) else None


def random_decoy(scan: LabelledScan, rng: np.random.Generator) -> np.ndarray | None:
    """The index of a negative place for the classifier: half the time any, else what stands out most, as vessels do."""
    volume = scan.volume()
    points = _clear_points(scan, volume, 1000, rng)
    if not len(points):
        return None
    around = (points[:, None] + DECOY_REACH * np.r_[np.eye(3, dtype=int), -np.eye(3, dtype=int)]).T
    surroundings = volume.hu.ravel()[np.ravel_multi_index(tuple(around), volume.hu.shape, "clip")].mean(0)
    return points[np.argmax(volume.hu[tuple(points.T)] - surroundings) if rng.random() < 0.5 else 0].astype(float)


class PlaceSampler:
    """Draws places by their `Shares`. `negative` chooses a random one within a scan.

    Attributes:
        mined: the last rounds of mined false positives, each as `stack_by_scan` gives them.
    """

    def __init__(self, scans: list[LabelledScan], shares: Shares, negative: Callable = random_tissue) -> None:
        self.scans, self._negative = scans, negative
        self.mined: deque[np.ndarray] = deque(maxlen=MINING_ROUNDS_KEPT)
        self._nodules = stack_by_scan([scan.nodules for scan in scans])
        self._nodules = np.concatenate([self._nodules, self._nodules[self._nodules[:, 4] > LARGE_NODULE_MM]])  # rare
        self._given = stack_by_scan([scan.candidates[scan.is_negative(scan.candidates)] for scan in scans])
        self._kinds = np.cumsum([shares.nodules, shares.hard_negatives, shares.by_scan, shares.by_volume])
        # Squared, so that a few whole scans outweigh a thousand cubes.
        self._sizes = np.cumsum([float(scan.voxels) ** 2 for scan in scans])

    def draw(self, rng: np.random.Generator) -> Place:
        while True:
            kind = np.searchsorted(self._kinds, rng.uniform(0, self._kinds[-1]), "right")
            pools = [rows for rows in ([self._nodules] if kind == 0 else [self._given, *self.mined]) if len(rows)]
            if kind < 2 and pools:
                number, *centre, diameter = rng.choice(pools[rng.integers(len(pools))])
                return Place(self.scans[int(number)], np.array(centre), diameter, is_nodule=bool(kind == 0))
            by_size = np.searchsorted(self._sizes, rng.uniform(0, self._sizes[-1]))
            scan = self.scans[rng.integers(len(self.scans)) if kind == 2 else by_size]
            if (point := self._negative(scan, rng)) is not None:
                return Place(scan, point, -1, is_nodule=False)
