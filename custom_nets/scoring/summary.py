"""The figures of score.json."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from custom_nets.errors import InputError
from custom_nets.scoring.froc import CURVE_RATES, RATES, Froc
from custom_nets.scoring.intervals import difference_interval, share_interval, trials
from custom_nets.scoring.matching import Outcome

FORMAT_VERSION = 1
SIZE_CLASSES = ["under 5 mm", "5 to 20 mm", "over 20 mm"]


def size_classes(diameters_mm: np.ndarray) -> np.ndarray:
    return np.array(SIZE_CLASSES)[(diameters_mm >= 5).astype(int) + (diameters_mm > 20)]


def summarise(outcome: Outcome, by: str | None = None, resamples: int = 1000, seed: int = 0) -> dict[str, Any]:
    """Sensitivities, CPM and counts, with 95% intervals, and CPM by size and by the column `by`."""
    nodules, scans = outcome.nodules, len(outcome.seriesuids)
    if not len(nodules):
        raise InputError("The listed scans hold no reference nodule, so sensitivity is undefined. Check the tables.")
    froc = Froc(outcome)
    curve, resampled = froc.sensitivities(CURVE_RATES), froc.bootstrap(np.append(CURVE_RATES, np.inf), resamples, seed)
    curves, overall = resampled[:, :-1], resampled[:, -1]
    at_rates = np.isin(CURVE_RATES, RATES)
    cpm, hits, count = float(curve[at_rates].mean()), int(nodules.probability.notna().sum()), trials(outcome)
    band = share_interval(curve, curves, count)
    groupings = {"size": pd.Categorical(size_classes(nodules.diameter_mm.to_numpy()), SIZE_CLASSES)} | (
        {by: nodules[by]} if by else {}
    )
    return {
        "format_version": FORMAT_VERSION,
        "cpm": cpm,
        "cpm_interval": share_interval(cpm, curves[:, at_rates].mean(1), count).tolist(),
        "false_positives_per_scan": RATES.tolist(),
        "sensitivities": curve[at_rates].tolist(),
        "sensitivity_intervals": band[:, at_rates].T.tolist(),
        "thresholds": [None if np.isnan(one) else one for one in froc.thresholds().tolist()],
        "overall_sensitivity": hits / len(nodules),
        "overall_sensitivity_interval": share_interval(hits / len(nodules), overall, count).tolist(),
        "candidates_per_scan": outcome.counts["marks"] / scans,
        "scans": scans,
        "nodules": len(nodules),
        "hits": hits,
        "misses": len(nodules) - hits,
        "false_positives": len(outcome.false_marks),
        **outcome.counts,
        "resamples": resamples,
        "seed": seed,
        "by": {name: _by_group(outcome, groups) for name, groups in groupings.items()},
        "curve": {"rates": CURVE_RATES.tolist(), "sensitivity": curve.tolist(), "band": band.tolist()},
    }


def cpm_difference(outcome: Outcome, baseline: Outcome, resamples: int = 1000, seed: int = 0) -> dict[str, Any]:
    """The CPM of `outcome` less that of `baseline` on the same scans, which both draw alike for the interval."""
    own, other = Froc(outcome), Froc(baseline)
    difference = float(np.mean(own.sensitivities() - other.sensitivities()))
    resampled = np.mean(own.bootstrap(RATES, resamples, seed) - other.bootstrap(RATES, resamples, seed), axis=1)
    return {"cpm": difference, "cpm_interval": difference_interval(difference, resampled, trials(outcome)).tolist()}


def _by_group(outcome: Outcome, groups: Any) -> dict[str, dict[str, float]]:
    """Each group's nodules against all false positives. Marks on the other nodules are neither hits nor false."""
    return {
        str(name): {"nodules": len(group), "cpm": float(Froc(replace(outcome, nodules=group)).sensitivities().mean())}
        for name, group in outcome.nodules.groupby(groups, observed=True)
    }
