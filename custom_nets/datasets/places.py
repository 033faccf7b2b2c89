"""Choosing where training crops are cut."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from custom_nets.ct.frames import Volume
from custom_nets.datasets.labelled_scan import LabelledScan
from custom_nets.errors import InputError

LARGE_NODULE_MM = 16
DENSE_HU = -600
DECOY_SURROUNDINGS = 5 * np.r_[np.eye(3, dtype=int), -np.eye(3, dtype=int)]
ROUNDS_KEPT = 4
MAX_TRIES = 10_000

T = TypeVar("T")
Negative = Callable[[LabelledScan, np.random.Generator], np.ndarray | None]


@dataclass(frozen=True)
class Shares:
    """How often a crop is cut at each kind of place.

    Attributes:
        nodules: at a reference nodule.
        hard_negatives: at a false mark: given, mined or replayed. With none, this share goes to `by_whole_scan`.
        by_scan: anywhere in any scan, however small.
        by_whole_scan: anywhere in a whole scan, each as often as another. With none, in any scan.
    """

    nodules: float
    hard_negatives: float = 0
    by_scan: float = 0
    by_whole_scan: float = 0


@dataclass(frozen=True)
class Place:
    """`centre` is an index of the volume of `scan`, which is the data set's `number`th.

    `diameter` is not positive where it is unknown. `soft_label` is that of the nodule there, and 0 where there is none.
    """

    scan: LabelledScan
    number: int
    centre: np.ndarray
    diameter: float
    soft_label: float = 0


@dataclass(frozen=True)
class Spots:
    """(N, 4) `spheres` in many scans, each in the index frame of the scan that its entry of `numbers` names."""

    numbers: np.ndarray
    spheres: np.ndarray

    @classmethod
    def by_scan(cls, spheres: Sequence[np.ndarray]) -> "Spots":
        numbers = np.repeat(np.arange(len(spheres)), [len(own) for own in spheres]).astype(int)
        return cls(numbers, np.concatenate([np.empty((0, 4)), *spheres]))

    def __len__(self) -> int:
        return len(self.numbers)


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
    """

    def __init__(self, scans: list[LabelledScan], shares: Shares, negative: Negative = random_tissue) -> None:
        self.scans, self._negative = scans, negative
        self.rounds: dict[str, deque[Spots]] = {name: deque(maxlen=ROUNDS_KEPT) for name in ("mined", "replayed")}
        self._nodules = [
            Place(scan, number, np.array(centre), diameter, soft_label)
            for number, scan in enumerate(scans)
            for (*centre, diameter), soft_label in zip(scan.nodules, scan.soft_label, strict=True)
        ]
        self._nodules += [place for place in self._nodules if place.diameter > LARGE_NODULE_MM]  # they are rare
        self._given = Spots.by_scan([scan.candidates[scan.is_negative(scan.candidates)] for scan in scans])
        self._whole = [number for number, scan in enumerate(scans) if scan.is_whole] or range(len(scans))
        self._kinds = list(vars(shares))
        self._limits = np.cumsum(list(vars(shares).values()))

    def draw(self, rng: np.random.Generator) -> Place:
        for _ in range(MAX_TRIES):
            kind = self._kinds[np.searchsorted(self._limits, rng.uniform(0, self._limits[-1]), "right")]
            if kind == "nodules" and self._nodules:
                return _any_of(self._nodules, rng)
            if kind == "hard_negatives" and (place := self._false_mark(rng)):
                return place
            number = _any_of(range(len(self.scans)) if kind == "by_scan" else self._whole, rng)
            if (point := self._negative(self.scans[number], rng)) is not None:
                return Place(self.scans[number], number, point, -1)
        raise InputError("The training scans have no place that is clear of their findings. Check the diameters.")

    def _false_mark(self, rng: np.random.Generator) -> Place | None:
        """Each origin is as likely as another, and each of its rounds."""
        origins: list[Sequence[Spots]] = [[self._given], *self.rounds.values()]
        if not (origins := [filled for rounds in origins if (filled := [spots for spots in rounds if len(spots)])]):
            return None
        spots = _any_of(_any_of(origins, rng), rng)
        at = rng.integers(len(spots))
        number, (*centre, diameter) = spots.numbers[at], spots.spheres[at]
        return Place(self.scans[number], number, np.array(centre), diameter)


def _any_of(choices: Sequence[T], rng: np.random.Generator) -> T:
    return choices[int(rng.integers(len(choices)))]
