"""Nodules from 3D Slicer's markups."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from custom_nets.ct.frames import RAS_TO_LPS
from custom_nets.errors import InputError
from custom_nets.files import read_json
from custom_nets.findings.table import Nodule

TO_LPS = {"LPS": np.ones(3), "RAS": RAS_TO_LPS.diagonal()[:3]}
MM_PER_UNIT = {"mm": 1.0, "um": 0.001}
_NUMBER = r"\d+(?:[.,]\d+)?"
_SIZE = re.compile(rf"({_NUMBER}(?:\s*(?:mm)?\s*[x\N{{MULTIPLICATION SIGN}}]\s*{_NUMBER})*)\s*([mc])m\b", re.IGNORECASE)


def read_markups(path: Path) -> dict[str, Nodule]:
    """A nodule for each ROI, line and point, by what a message would call it. A point with no size gets NaN."""
    nodules = []
    try:
        for markup in read_json(path)["markups"]:
            to_lps, mm = TO_LPS[markup.get("coordinateSystem", "LPS")], MM_PER_UNIT[markup.get("coordinateUnits", "mm")]
            for centre, diameter in _spheres(path, markup, mm):
                x, y, z = (np.array(centre, float) * to_lps * mm).tolist()
                if not np.isfinite([x, y, z]).all() or diameter <= 0:
                    raise ValueError
                nodules.append(Nodule(x, y, z, float(diameter), 1.0))
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} cannot be read as markups. Save it again from Slicer, as .mrk.json.") from error
    return {f"{path}, markup {number}": nodule for number, nodule in enumerate(nodules, 1)}


def _spheres(path: Path, markup: dict[str, Any], mm: float) -> Iterator[tuple[Any, float]]:
    """Centres as they are stored, and diameters in millimetres."""
    points = [one for one in markup.get("controlPoints", []) if one.get("positionStatus", "defined") == "defined"]
    if markup["type"] == "ROI":
        if points or any(markup.get("size", ())):  # else it was made and never placed
            yield markup.get("center") or points[0]["position"], np.mean(markup["size"]) * mm
    elif markup["type"] == "Line" and len(points) == 2:
        ends = np.array([one["position"] for one in points])
        yield ends.mean(0), float(np.linalg.norm(ends[1] - ends[0])) * mm
    elif markup["type"] == "Fiducial":
        yield from ((one["position"], _size_of(one, markup.get("display", {}))) for one in points)
    elif points:
        raise InputError(f"{path} holds a {markup['type']}. Mark each nodule with an ROI, a whole line or a point.")


def _size_of(point: dict[str, Any], display: dict[str, Any]) -> float:
    """As its label or description states it, as in "8 mm" or "9 x 7 mm", or else its glyph's if that is absolute."""
    if stated := _SIZE.search(f"{point.get('label', '')}; {point.get('description', '')}"):
        sides = [float(side.replace(",", ".")) for side in re.findall(_NUMBER, stated[1])]
        return float(np.mean(sides)) * (10 if stated[2].lower() == "c" else 1)
    return np.nan if display.get("useGlyphScale", True) else display["glyphSize"]
