"""Readers' ratings of the outlined nodules of a prepared set."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from custom_nets.ct.frames import boxes_to_spheres
from custom_nets.ct.spheres import contains
from custom_nets.datasets.datalist import Item
from custom_nets.errors import InputError
from custom_nets.findings.csv_tables import XYZ, read_table

logger = logging.getLogger(__name__)

SCALES = {"texture": (1, 5), "calcified": (0, 1), "spiculation": (1, 5), "malignancy": (1, 5)}
MARGIN_MM = 1


def read_ratings(path: str | Path) -> pd.DataFrame:
    """A row for each reader of each nodule: its place, and any of `SCALES` mapped to 0..1. An empty cell is NaN."""
    table = read_table(path, ["seriesuid", *XYZ], list(SCALES), may_be_empty=list(SCALES))
    if not SCALES.keys() & set(table):
        raise InputError(f"{path} holds no ratings. Add any of the columns {', '.join(SCALES)}.")
    for name in SCALES.keys() & set(table):
        low, high = SCALES[name]
        if (wrong := (table[name] < low) | (table[name] > high)).any():
            raise InputError(f"{path}, line {wrong.idxmax()}: {name} must lie in {low}..{high}.")
        table[name] = (table[name] - low) / (high - low)
    return table


def add_ratings(items: Iterable[Item], ratings: pd.DataFrame) -> None:
    """Give each outline the mean and the count of the rows that lie in its nodule, and nearest to it."""
    rows_of, used = dict(list(ratings.groupby("seriesuid"))), 0
    for item in items:
        if not item["outlines"] or (rows := rows_of.get(item["seriesuid"])) is None:
            continue
        spheres, points = boxes_to_spheres(item["box"]), rows[XYZ].to_numpy()
        nearest = np.linalg.norm(points[:, None] - spheres[:, :3], axis=2).argmin(1)
        inside = contains(spheres, points, MARGIN_MM)
        for entry in item["outlines"]:
            own = rows[(nearest == entry["nodule"]) & inside[:, entry["nodule"]]]
            if len(own):
                entry |= {"readers": len(own), **own.filter(SCALES).mean().dropna()}
                used += len(own)
    if not used:
        raise InputError("No rating lies in an outlined nodule. Ratings need masks as labels, and LPS millimetres.")
    if used < len(ratings):
        logger.warning("Left out %d ratings that lie in no outlined nodule.", len(ratings) - used)
