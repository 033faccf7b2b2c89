"""The limits of Lung-RADS v2022 and of Fleischner 2017, as data. The wording is our own.

Lung-RADS is a mark of the American College of Radiology, which has not endorsed this project.
"""

from collections.abc import Mapping
from typing import NamedTuple

SOLID, PART_SOLID, NON_SOLID = DENSITIES = ("solid", "part-solid", "non-solid")
BASIS = "Categories and advice rest on size, density and calcium alone."


class Limit(NamedTuple):
    """`verdict` holds for a nodule whose mean diameter, and whose solid core's, reach these millimetres."""

    verdict: str
    mean_mm: float = 0
    solid_mm: float = 0


Table = Mapping[str, tuple[Limit, ...]]
"""For each density its limits, of which the first that is reached decides."""

SEVERITY = ("1", "2", "3", "0", "4A", "4B")
"""Lung-RADS categories from the mildest. What could not be assessed (0) outranks whatever is probably benign."""

NEXT_STEP = {
    "0": "Not fully assessed: a reader must look.",
    "1": "Screen again in 12 months.",
    "2": "Screen again in 12 months.",
    "3": "CT in 6 months.",
    "4A": "CT in 3 months.",
    "4B": "Work-up.",
}

LUNG_RADS_BASELINE: Table = {
    SOLID: (Limit("4B", 15), Limit("4A", 8), Limit("3", 6), Limit("2")),
    PART_SOLID: (Limit("4B", solid_mm=8), Limit("4A", solid_mm=6), Limit("3", 6), Limit("2")),
    NON_SOLID: (Limit("3", 30), Limit("2")),
}
LUNG_RADS_NEW: Table = {
    SOLID: (Limit("4B", 8), Limit("4A", 6), Limit("3", 4), Limit("2")),
    PART_SOLID: (Limit("4B", solid_mm=4), Limit("4A", 6), Limit("3")),
    NON_SOLID: (Limit("3", 30), Limit("2")),
}
LUNG_RADS_GROWING: Table = {
    SOLID: (Limit("4B", 8), Limit("4A")),
    PART_SOLID: (Limit("4B", solid_mm=4), Limit("4A")),
    NON_SOLID: (Limit("3", 30), Limit("2")),
}
LUNG_RADS_SLOW_GROWING: Table = {SOLID: (Limit("4B"),), PART_SOLID: (Limit("4B"),), NON_SOLID: (Limit("2"),)}
STEP_DOWN = {"3": (180, "2"), "4A": (90, "3")}
"""After how many days without growth a category falls, and to what."""

GROWTH_MM, GROWTH_IN_VOLUME = 1.5, 0.25
"""Growth is more than this in mean diameter (Lung-RADS), or at least this share of the volume (NELSON, BTS)."""

ADVICE = {
    "none": "No follow-up.",
    "optional": "No routine follow-up; at high risk, CT at 12 months is an option.",
    "haze": "CT at 6 to 12 months, then every two years until the fifth.",
    "solid": "CT at 6 to 12 months, then at 18 to 24 (optional at low risk).",
    "small subsolids": "CT at 3 to 6 months; if stable, consider CT at 2 and 4 years.",
    "solids": "CT at 3 to 6 months, then at 18 to 24 (optional at low risk).",
    "part-solid": "CT at 3 to 6 months; if it persists with a core under 6 mm, yearly for five years.",
    "subsolids": "CT at 3 to 6 months, then as the most suspicious nodule requires.",
    "unassessed": "No advice: not fully assessed, so a reader must look.",
    "core": "CT at 3 to 6 months; a core of 6 mm or more that persists is highly suspicious.",
    "large solids": "CT at 3 to 6 months, then at 18 to 24; for the largest, consider PET/CT or biopsy.",
    "large solid": "Consider CT at 3 months, PET/CT or biopsy.",
    "work-up": "Work-up.",
}
"""Fleischner's advice, from the least urgent. Its limits are in whole millimetres, and end where a mass begins."""

FLEISCHNER_SINGLE: Table = {
    SOLID: (Limit("work-up", 31), Limit("large solid", 9), Limit("solid", 6), Limit("optional")),
    PART_SOLID: (Limit("work-up", solid_mm=31), Limit("core", 6, 6), Limit("part-solid", 6), Limit("none")),
    NON_SOLID: (Limit("haze", 6), Limit("none")),
}
FLEISCHNER_MULTIPLE: Table = {
    SOLID: (Limit("work-up", 31), Limit("large solids", 9), Limit("solids", 6), Limit("optional")),
    PART_SOLID: (Limit("work-up", solid_mm=31), Limit("core", 6, 6), Limit("subsolids", 6), Limit("small subsolids")),
    NON_SOLID: (Limit("subsolids", 6), Limit("small subsolids")),
}


def look_up(table: Table, density: str, mean_mm: float, solid_mm: float) -> str:
    return next(limit.verdict for limit in table[density] if mean_mm >= limit.mean_mm and solid_mm >= limit.solid_mm)
