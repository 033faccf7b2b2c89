"""Three stacks of planes through a finding, which the page steps through."""

import math
from typing import Any

import numpy as np

from custom_nets.ct.frames import world_bounds
from custom_nets.ct.location import counted_as, slice_numbers
from custom_nets.ct.scans import Scan
from custom_nets.findings.table import Nodule
from custom_nets.reports.drawing import jpeg_url, outline_path, stored_levels
from custom_nets.reports.upright import Upright
from custom_nets.reports.views import AXIAL, PLANES

STEPS = 15
"""Planes on each side of the middle one. They are at least 1 mm apart."""
SIDE = 100
"""The width of a plane in the page's SVG units. A stack is one picture, with its planes below each other."""
STACK_BYTES = 56_000


def view_width(finding: Nodule) -> int:
    """Millimetres that hold the finding and its surroundings."""
    size = max(finding.diameter_mm, finding.long_mm or 0)
    if finding.kind == "mass" and finding.outline is not None:  # an airless lung is far taller than its axial axes
        size = max(size, np.ptp(world_bounds(finding.outline), axis=0).max() / 1.2)
    return max(48, 8 * math.ceil((1.4 * size + 24) / 8))


def close_views(scan: Scan, hu: Upright, finding: Nodule, width_mm: int | None = None) -> list[dict[str, Any]]:
    """What the macro `stack` shows of a finding, in each of the three planes. `hu` is the scan's image."""
    width = width_mm or view_width(finding)
    pixels, gap = 96 if width <= 64 else 128, max(1, math.ceil((width - 24) / STEPS) / 2)
    across, through = (np.arange(pixels) - (pixels - 1) / 2) * width / pixels, np.arange(-STEPS, STEPS + 1) * gap
    outline = None if finding.outline is None else Upright.of(finding.outline, 0)
    views = []
    for plane in PLANES:
        offsets = np.empty(3, object)
        offsets[list(plane.axes)] = [through, across * sum(plane.down), across]
        grid = [centre + offset for centre, offset in zip(finding.centre, offsets, strict=True)]
        levels = stored_levels(hu.at(grid)).transpose(plane.axes)
        view = {"plane": plane.name, "width": width, "gap": gap, "steps": STEPS, "start": 0}
        view |= {"radius": finding.diameter_mm / 2, "url": jpeg_url(levels.reshape(-1, pixels), STACK_BYTES)}
        if outline:
            shares = outline.at(grid).transpose(plane.axes)
            view["outline"] = "".join(outline_path(one, SIDE / pixels, SIDE * at) for at, one in enumerate(shares))
        if plane is AXIAL:
            numbers = slice_numbers(scan, finding.centre + np.outer(through, [0, 0, 1]))
            view["slices"] = list(map(f"{counted_as(scan)} {{}}".format, numbers))
            view |= _axes(finding, width, gap) if finding.axes else {}
        views.append(view)
    return views


def _axes(finding: Nodule, width: float, gap: float) -> dict[str, Any]:
    """The path of the long and short axes, on the axial plane nearest to theirs. The view starts on that plane."""
    ends = np.array(finding.axes) - finding.centre
    start = int(np.clip(round(ends[..., 2].mean() / gap), -STEPS, STEPS))
    points = SIDE * (ends[..., :2] / width + [0.5, 0.5 + STEPS + start])
    return {"start": start, "axes": "".join("M{:.1f} {:.1f} {:.1f} {:.1f}".format(*axis.ravel()) for axis in points)}
