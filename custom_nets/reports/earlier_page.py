"""Reading the page that version 0.1.0 wrote, which is all that it kept of the pictures, the sides and the slices."""

import html
import re
from typing import Any

import numpy as np

from custom_nets.findings.table import Findings
from custom_nets.reports.pictures import Pictures
from custom_nets.reports.rings import lay_out
from custom_nets.reports.views import PLANES

_SEARCH = r">(\d+ . \d+ . \d+) voxels of (.*?) mm ·\s+searched (.*?) · model (.*?) · threshold (.*?)</p>"
_FRAME = r'<svg class="view" viewBox="0 0 (\S+) (\S+)"'
_RING = r'<circle class="ring" cx="(\S+)" cy="(\S+)"'


def read_earlier_page(page: str, findings: Findings) -> tuple[Findings, dict[str, Any], Pictures]:
    """The findings with side and slice, what the page says of the search, and what is drawn on its pictures.

    Raises:
        ValueError: if the page is not whole.
    """
    head, *sections = page.split('<section class="finding"')
    ((size, spacing, where, model, threshold),) = re.findall(_SEARCH, head)
    about: dict[str, Any] = {"model": html.unescape(model), "threshold": float(threshold)}
    about |= {"size": _numbers(size, int), "spacing": _numbers(spacing, float), "lungs_only": where == "in the lungs"}
    about |= {"seen_in_training": "trained on this series" in head}
    about |= {"widest_gap": max(map(float, re.findall(r"up to ([\d.]+) mm apart", head)), default=None)}
    radii = findings.column("diameter_mm") / 2
    overviews = []
    for plane, figure in zip(PLANES[1:], head.split("<figure")[1:], strict=True):
        ((width, height),) = np.array(re.findall(_FRAME, figure), float).tolist()
        circles = np.column_stack([np.array(re.findall(_RING, figure), float).reshape(-1, 2), radii])
        overviews.append({"plane": plane.name, "width": width, "height": height})
        overviews[-1]["rings"] = lay_out(circles, width, height)
    located, views = [], []
    for finding, section in zip(findings, sections, strict=True):
        ((side, counted, number),) = re.findall(r"Side: (.*?) · (Image|Slice) (-?\d+)", section)
        located.append(finding.with_fields(side=None if side == "Not determined" else side.lower(), slice=int(number)))
        about["counted"] = counted.lower()
        views.append(_views(section, finding.diameter_mm / 2))
    return Findings(located), about, {"windowed": True, "overviews": overviews, "findings": views}


def _views(section: str, radius: float) -> dict[str, Any]:
    whole, *widths = (float(width) for width, _ in re.findall(_FRAME, section))
    at, *_ = np.array(re.findall(_RING, section), float).tolist()
    stacks = [
        {"plane": plane.name, "width": width, "gap": int(gap), "steps": 4, "start": 0, "radius": radius}
        for plane, width, gap in zip(PLANES, widths, re.findall(r'data-gap="(\d+)"', section), strict=True)
    ]
    return {"context": {"width": whole, "at": at, "radius": radius}, "stacks": stacks}


def _numbers(text: str, kind: type) -> list:
    return [kind(number) for number in text.split()[::2]]
