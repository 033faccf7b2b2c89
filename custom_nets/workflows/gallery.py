"""A gallery of hits, false positives and misses."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from custom_nets.datasets.folds import scans_with_folds
from custom_nets.errors import InputError
from custom_nets.findings.csv_tables import XYZ
from custom_nets.reports.plots import plot_patches, probability_text
from custom_nets.reports.views import AXIAL
from custom_nets.scoring.matching import Outcome

PER_ROW = 6
WIDTH_MM = 64


def plot_gallery(outcome: Outcome, images: Path, path: Path) -> None:
    """Hits from small to large, the highest false positives, and the nodules with no mark or the weakest."""
    sources = {source.seriesuid: source for source in scans_with_folds(images)[0]}
    at_hand = [number for number, seriesuid in enumerate(outcome.seriesuids) if seriesuid in sources]
    if not at_hand:
        raise InputError(f"{images} holds none of the listed scans, such as {outcome.seriesuids[0]}.")
    nodules, false_marks = (table[table.scan.isin(at_hand)] for table in (outcome.nodules, outcome.false_marks))
    # A hit must outscore the false positives that come at one a scan.
    bar = outcome.false_marks.probability.nlargest(len(outcome.seriesuids) + 1).iloc[len(outcome.seriesuids) :].sum()
    found = nodules.probability > bar
    hits = nodules[found].sort_values("diameter_mm")
    rows = {
        "Hits": hits.iloc[np.linspace(0, len(hits) - 1, min(PER_ROW, len(hits))).astype(int)],
        "False positives": false_marks.nlargest(PER_ROW, "probability"),
        "Missed at 1 FP a scan": nodules[~found].sort_values("probability", na_position="first")[:PER_ROW],
    }
    patches: dict[str, list[dict[str, Any]]] = {name: [{}] * len(table) for name, table in rows.items()}
    chosen = pd.concat([table.assign(row=name, column=range(len(table))) for name, table in rows.items()])
    for number, findings in chosen.groupby("scan"):
        seriesuid = outcome.seriesuids[int(number)]
        image = sources[seriesuid].read().image
        for finding in findings.to_dict("records"):
            probability, diameter = finding["probability"], finding["diameter_mm"]
            score = "no mark" if np.isnan(probability) else probability_text(probability)
            reference = f"{diameter:.1f} mm" if np.isfinite(diameter) else "no nodule"
            patches[finding["row"]][finding["column"]] = {
                "grey": AXIAL.stack(image, np.array([finding[axis] for axis in XYZ]), WIDTH_MM, 128)[0],
                "title": f"{seriesuid[-22:]}\nModel: {score}\nReference: {reference}",
                "diameter": diameter if np.isfinite(diameter) else 6,
            }
    plot_patches(patches, WIDTH_MM, path)
