"""Choosing where training crops are cut."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from custom_nets.ct.frames import Volume
from custom_nets.datasets.labelled_scan import LabelledScan

LARGE_NODULE_MM = 16
DENSE_HU = -600
DECOY_SURROUNDINGS = 5 * np.r_[np.eye(3, dtype=int), -np.eye(3, dtype=int)]
ROUNDS_KEPT = 4


@dataclass(frozen=True)
class Shares:
    """How often a crop is cut at each kind of place.

    Attributes:
        nodules: at a reference nodule.
        hard_negatives: at a false mark: given, mined or replayed. With none, this share goes to `by_volume`.
        by_scan: anywhere in any scan, however small.
        by_volume: anywhere in a scan chosen by its size, so mostly in whole scans.
    """

    nodules: float
    hard_negatives: float = 0
    by_scan: float = 0
    by_volume: float = 0


@dataclass(frozen=True)
class Place:
    """`centre` is an index of the volume of scan `number`. `diameter` is not positive where it is unknown.

    `soft_label` is that of the nodule there, and 0 where there is none.
    """

    number: int
    centre: np.ndarray
    diameter: float
    soft_label: float = 0


def stack_by_scan(spheres: Sequence[np.ndarray]) -> np.ndarray:
    """Each scan's (N, 4+) spheres as rows of the scan's number, x, y, z and diameter."""
    return np.concatenate([np.empty((0, 5)), *(np.insert(rows[:, :4], 0, at, 1) for at, rows in enumerate(spheres))])


def _searched_points(volume: Volume, count: int, rng: np.random.Generator) -> np.ndarray:
    """Of `count` random indices, those in the searched region."""
    points = (rng.random((count, 3)) * volume.hu.shape).astype(int)
    return points if volume.searched is None else points[volume.searched[tuple(points.T)]]


def _best_negative(scan: LabelledScan, points: np.ndarray, merit: np.ndarray) -> np.ndarray | None:
    best = points[np.argsort(-merit, kind="stable")[:48]]
    return next(iter(best[scan.is_negative(best)].astype(float)), None)


def random_tissue(scan: LabelledScan, rng: np.random.Generator) -> np.ndarray | None:
    """The index of a negative place, on tissue if possible, since a detector learns little from a crop of air."""
    volume = scan.volume()
    points = _searched_points(volume, 48, rng)
    return _best_negative(scan, points, (volume.hu[tuple(points.T)] > DENSE_HU).astype(int))


def random_decoy(scan: LabelledScan, rng: np.random.Generator) -> np.ndarray | None:
    """The index of a negative place for the classifier: half the time any, else what stands out most, as vessels do."""
    volume = scan.volume()
    if rng.random() < 0.5:
        points = _searched_points(volume, 48, rng)
        return _best_negative(scan, points, np.zeros(len(points)))
    points = _searched_points(volume, 1000, rng)
    around = (points[:, None] + DECOY_SURROUNDINGS).T
    surroundings = volume.hu.ravel()[np.ravel_multi_index(tuple(around), volume.hu.shape, "clip")].mean(0)
    return _best_negative(scan, points, volume.hu[tuple(points.T)] - surroundings)


class PlaceSampler:
    """Draws places by their `Shares`. `negative` chooses a random one within a scan.

    Attributes:
        rounds: the last rounds of false marks, `mined` from whole scans and `replayed` from the training steps.
            Each round is as `stack_by_scan` gives it.
    """

    def __init__(self, scans: list[LabelledScan], shares: Shares, negative: Callable = random_tissue) -> None:
        self.scans, self._negative = scans, negative
        self.rounds: dict[str, deque[np.ndarray]] = {name: deque(maxlen=ROUNDS_KEPT) for name in ("mined", "replayed")}
        self._nodules = stack_by_scan([scan.nodules for scan in scans])
        self._nodules = np.concatenate([self._nodules, self._nodules[self._nodules[:, 4] > LARGE_NODULE_MM]])  # rare
        self._given = stack_by_scan([scan.candidates[scan.is_negative(scan.candidates)] for scan in scans])
        self._kinds = np.cumsum([shares.nodules, shares.hard_negatives, shares.by_scan, shares.by_volume])
        # Squared, so that a few whole scans outweigh a thousand cubes.
        self._sizes = np.cumsum([float(scan.shape.prod()) ** 2 for scan in scans])

    def draw(self, rng: np.random.Generator) -> Place:
        while True:
            kind = np.searchsorted(self._kinds, rng.uniform(0, self._kinds[-1]), "right")
            groups: list[Sequence[np.ndarray]] = [[self._given], *self.rounds.values()] if kind else [[self._nodules]]
            groups = [filled for group in groups if (filled := [rows for rows in group if len(rows)])]
            if kind < 2 and groups:
                number, *centre, diameter = _any_of(_any_of(_any_of(groups, rng), rng), rng)
                scan = self.scans[int(number)]
                soft_label = 0 if kind else scan.soft_label[np.abs(scan.nodules[:, :3] - centre).sum(1).argmin()]
                return Place(int(number), np.array(centre), diameter, soft_label)
            by_size = np.searchsorted(self._sizes, rng.uniform(0, self._sizes[-1]))
            number = int(rng.integers(len(self.scans)) if kind == 2 else by_size)
            if (point := self._negative(self.scans[number], rng)) is not None:
                return Place(number, point, -1)


def _any_of(choices: Any, rng: np.random.Generator) -> Any:
    return choices[rng.integers(len(choices))]
