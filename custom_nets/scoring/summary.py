"""The figures of score.json."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from custom_nets.errors import InputError
from custom_nets.scoring.froc import CURVE_RATES, RATES, Froc
from custom_nets.scoring.matching import Outcome

FORMAT_VERSION = 1
SIZE_CLASSES = ["under 5 mm", "5 to 20 mm", "over 20 mm"]


def summarise(outcome: Outcome, by: str | None = None, resamples: int = 1000, seed: int = 0) -> dict[str, Any]:
    """Sensitivities, CPM and counts, with 95% bootstrap intervals, and CPM by size and by the column `by`."""
    nodules, scans = outcome.nodules, len(outcome.seriesuids)
    if not len(nodules):
        raise InputError("The listed scans hold no reference nodule, so sensitivity is undefined. Check the tables.")
    froc = Froc(outcome)
    curve, resampled = froc.sensitivities(CURVE_RATES), froc.bootstrap(np.append(CURVE_RATES, np.inf), resamples, seed)
    curves, overall = resampled[:, :-1], resampled[:, -1]
    at_rates = np.isin(CURVE_RATES, RATES)
    band = np.percentile(curves, [2.5, 97.5], axis=0)
    hits = int(nodules.probability.notna().sum())
    sizes = np.array(SIZE_CLASSES)[(nodules.diameter_mm >= 5).astype(int) + (nodules.diameter_mm > 20)]
    groupings = {"size": pd.Categorical(sizes, SIZE_CLASSES)} | ({by: nodules[by]} if by else {})
    return {
        "format_version": FORMAT_VERSION,
        "cpm": float(curve[at_rates].mean()),
        "cpm_interval": np.percentile(curves[:, at_rates].mean(1), [2.5, 97.5]).tolist(),
        "false_positives_per_scan": RATES.tolist(),
        "sensitivities": curve[at_rates].tolist(),
        "sensitivity_intervals": band[:, at_rates].T.tolist(),
        "overall_sensitivity": hits / len(nodules),
        "overall_sensitivity_interval": np.percentile(overall, [2.5, 97.5]).tolist(),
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


def _by_group(outcome: Outcome, groups: Any) -> dict[str, dict[str, float]]:
    """Each group's nodules against all false positives. Marks on the other nodules are neither hits nor false."""
    return {
        str(name): {"nodules": len(group), "cpm": float(Froc(replace(outcome, nodules=group)).sensitivities().mean())}
        for name, group in outcome.nodules.groupby(groups, observed=True)
    }
