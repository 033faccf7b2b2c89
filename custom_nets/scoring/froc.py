"""The FROC curve and its mean, the competition performance metric (CPM)."""

import numpy as np
from numpy.typing import ArrayLike

from custom_nets.scoring.matching import Outcome

RATES = np.array([0.125, 0.25, 0.5, 1, 2, 4, 8])
CURVE_RATES = 2 ** np.linspace(-3, 3, 97)
"""False positives a scan at which curves are drawn. Every sixteenth is one of RATES."""


class Froc:
    """All scans pooled into one curve. Equal scores enter together."""

    def __init__(self, outcome: Outcome) -> None:
        self._scans = len(outcome.seriesuids)
        self._nodule_scans = outcome.nodules.scan.to_numpy()
        hits = outcome.nodules.dropna(subset="probability").sort_values("probability", ascending=False)
        false_marks = outcome.false_marks.sort_values("probability", ascending=False)
        self._hit_scans, self._false_scans = hits.scan.to_numpy(), false_marks.scan.to_numpy()
        # The curve bends only just before and at a hit's score, so the false positives between need no points.
        hit_ranks, false_ranks = -hits.probability.to_numpy(), -false_marks.probability.to_numpy()
        steps = np.unique(hit_ranks)
        self._false_scores = -false_ranks
        self._lowest = min([*-hit_ranks[-1:], *-false_ranks[-1:]], default=np.nan)
        self._hits_taken, self._false_taken = (
            np.column_stack([ranks.searchsorted(steps, "left"), ranks.searchsorted(steps, "right")]).ravel()
            for ranks in (hit_ranks, false_ranks)
        )

    def sensitivities(self, rates: np.ndarray = RATES, weights: np.ndarray | None = None) -> np.ndarray:
        """Sensitivity at each number of false positives a scan, with each scan counted `weights` times.

        It is NaN where there are no nodules.
        """
        weights = np.ones(self._scans, int) if weights is None else weights
        nodules = weights[self._nodule_scans].sum()
        if not nodules:
            return np.full(len(rates), np.nan)
        hits = np.append(0, weights[self._hit_scans].cumsum())[self._hits_taken]
        false = np.append(0, weights[self._false_scans].cumsum())[self._false_taken]
        return np.interp(rates, np.append(0, false) / self._scans, np.append(0, hits) / nodules)

    def thresholds(self, rates: ArrayLike = RATES) -> np.ndarray:
        """The lowest threshold at which the marks at or over it give at most each number of false positives a scan.

        Where all marks together give no more, it is the lowest mark's score. It is NaN if there is no mark.
        """
        allowed = np.floor(np.asarray(rates) * self._scans + 1e-9).clip(max=len(self._false_scores)).astype(int)
        return np.append(np.nextafter(self._false_scores, np.inf), self._lowest)[allowed]

    def bootstrap(self, rates: np.ndarray, resamples: int, seed: int) -> np.ndarray:
        """(resamples, rates) curves of the scans drawn with replacement, less draws that hold no nodule."""
        draws = np.random.default_rng(seed).multinomial(self._scans, np.full(self._scans, 1 / self._scans), resamples)
        curves = np.array([self.sensitivities(rates, weights) for weights in draws])
        return curves[np.isfinite(curves[:, 0])]
