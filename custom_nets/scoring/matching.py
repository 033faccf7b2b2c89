"""Hits, misses and false positives, by LUNA16's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from custom_nets.ct.spheres import contains
from custom_nets.findings.csv_tables import SPHERE, XYZ, by_scan

MAX_MARKS = 100


@dataclass(frozen=True)
class Outcome:
    """What became of every nodule and mark in the listed scans.

    Attributes:
        nodules: the annotations, with `scan` (a place in the list) and the best mark's `probability` (NaN: missed).
        false_marks: `scan`, coordinates and `probability` of each false positive.
        counts: marks after the cap, marks ignored on excluded findings, repeated hits, and scans with no mark.
    """

    seriesuids: Sequence[str]
    nodules: pd.DataFrame
    false_marks: pd.DataFrame
    counts: Mapping[str, int]


def match(marks: pd.DataFrame, annotations: pd.DataFrame, excluded: pd.DataFrame, seriesuids: Sequence[str]) -> Outcome:
    """Compare tables in world millimetres. Rows of scans that are not listed play no part."""
    nodules = annotations[annotations.seriesuid.isin(seriesuids)].reset_index(drop=True)
    nodule_rows, spheres = nodules.groupby("seriesuid").indices, nodules[SPHERE].to_numpy(float)
    marks_of, excluded_of = by_scan(marks, [*XYZ, "probability"]), by_scan(excluded, SPHERE)
    best, scans, false_marks = np.full(len(nodules), -np.inf), np.zeros(len(nodules), int), [np.empty((0, 5))]
    counts = {"marks": 0, "ignored": 0, "duplicates": 0, "unmarked_scans": len(set(seriesuids) - marks_of.keys())}
    for scan, seriesuid in enumerate(seriesuids):
        own, rows = marks_of.get(seriesuid, np.empty((0, 4))), nodule_rows.get(seriesuid, np.empty(0, int))
        if len(own) > MAX_MARKS:
            own = own[own[:, 3] > np.sort(own[:, 3])[-MAX_MARKS - 1]]
        hits = contains(spheres[rows], own)
        best[rows], scans[rows] = np.where(hits, own[:, 3:], -np.inf).max(0, initial=-np.inf), scan
        rest = own[~hits.any(1)]
        ignored = contains(excluded_of.get(seriesuid, np.empty((0, 4))), rest).any(1)
        false_marks.append(np.insert(rest[~ignored], 0, scan, 1))
        counts["marks"] += len(own)
        counts["ignored"] += int(ignored.sum())
        counts["duplicates"] += int(hits.sum() - hits.any(0).sum())
    false_table = pd.DataFrame(np.concatenate(false_marks), columns=["scan", *XYZ, "probability"]).astype({"scan": int})
    nodules = nodules.assign(scan=scans, probability=np.where(np.isfinite(best), best, np.nan))
    return Outcome(seriesuids, nodules, false_table, counts)
