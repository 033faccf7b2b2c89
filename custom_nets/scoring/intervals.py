"""95% intervals that stay honest for few nodules.

A bootstrap only redraws what was seen, so five hits of five give 1 to 1. These add what the counts alone leave open.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from custom_nets.scoring.matching import Outcome

TAIL = 0.025
SCANS_FOR_A_BOOTSTRAP = 30


def trials(outcome: Outcome) -> int:
    """The nodules, or their scans if those are too few to show how alike one scan's nodules are."""
    scans = outcome.nodules.scan.nunique()
    return len(outcome.nodules) if scans >= SCANS_FOR_A_BOOTSTRAP else scans


def share_interval(share: ArrayLike, resampled: np.ndarray, count: int) -> np.ndarray:
    """(2, ...) the wider of the percentiles of (draws, ...) `resampled` and Clopper and Pearson's exact interval."""
    hits = np.asarray(share) * count
    misses = count - hits
    low = np.where(hits > 0, betaincinv(hits, misses + 1, TAIL), 0)
    high = np.where(misses > 0, betaincinv(hits + 1, misses, 1 - TAIL), 1)
    drawn = _percentiles(resampled, share)
    return np.stack([np.minimum(low, drawn[0]), np.maximum(high, drawn[1])])


def difference_interval(difference: float, resampled: np.ndarray, count: int) -> np.ndarray:
    """(2,) the percentiles, widened by the share of nodules on which two systems could differ with none seen to."""
    unseen = 1 - TAIL ** (1 / count)
    reach = np.hypot(_percentiles(resampled, difference) - difference, unseen)
    return np.clip(difference + reach * [-1, 1], -1, 1)


def _percentiles(resampled: np.ndarray, estimate: ArrayLike) -> np.ndarray:
    """The estimate counts as a draw, since every other may have held no nodule."""
    return np.quantile(np.concatenate([resampled, [estimate]]), [TAIL, 1 - TAIL], axis=0)
