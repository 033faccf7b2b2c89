"""Findings with outlines of known shape, which need no network."""

import numpy as np

from custom_nets.ct.frames import grid_image
from custom_nets.findings.table import Nodule


def ball(centre, diameter_mm, finding=1, step=0.4, **fields):
    """A solid, measured sphere."""
    along = np.arange(-diameter_mm / 2 - 1, diameter_mm / 2 + 1, step)
    inside = sum(one**2 for one in np.ix_(along, along, along)) <= diameter_mm**2 / 4
    measured = dict.fromkeys(("long_mm", "short_mm", "mean_mm"), diameter_mm) | {
        "density": "solid",
        "volume_mm3": np.pi / 6 * diameter_mm**3,
        "outline": grid_image(inside.astype(np.uint8), np.add(centre, along[0]), step),
    }
    return Nodule(*map(float, centre), diameter_mm, 0.9, finding).with_fields(**measured | fields)
