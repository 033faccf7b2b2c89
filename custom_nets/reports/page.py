"""The self-contained HTML pages: one a scan, and a batch's index."""

import base64
import io
import math
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from custom_nets.ct.frames import Volume, world_to_index
from custom_nets.ct.scans import Scan
from custom_nets.reports.location import midline, side, slice_label
from custom_nets.reports.views import AXIAL, CORONAL, PLANES, SAGITTAL, grey_levels

PLANES_PER_VIEW = 9
VIEW_PIXELS = 160
PROJECTION_WINDOW_HU = (-850, 150)

_TEMPLATES = Environment(
    loader=PackageLoader("custom_nets.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def scan_page(scan: Scan, volume: Volume, nodules: np.ndarray, about: dict[str, Any]) -> str:
    """The report on (N, 5) `nodules` in world millimetres. `about` has `model`, `threshold` and `seen_in_training`."""
    midline_x = midline(volume)
    findings = [
        {
            "position": nodule[:3],
            "diameter": nodule[3],
            "probability": nodule[4],
            "side": side(nodule[0], midline_x),
            "slice": slice_label(scan, nodule[:3]),
            "context": _context(scan, volume, nodule),
            **_views(scan, nodule),
        }
        for nodule in nodules
    ]
    overviews = _overviews(volume, world_to_index(nodules, volume.affine))
    return _TEMPLATES.get_template("scan.html").render(
        seriesuid=scan.seriesuid,
        size=scan.image.GetSize(),
        spacing=scan.image.GetSpacing(),
        lungs_only=volume.searched is not None,
        findings=findings,
        widest_gap=_widest_uneven_gap(scan),
        overviews=overviews,
        planes=PLANES_PER_VIEW,
        **about,
    )


def index_page(scans: list[dict[str, Any]], model: str) -> str:
    """`scans` have `seriesuid` and either `folder` and `nodules` or a `failure`."""
    return _TEMPLATES.get_template("index.html").render(scans=scans, model=model)


def _widest_uneven_gap(scan: Scan) -> float | None:
    gaps = np.linalg.norm(np.diff([one.position for one in scan.slices], axis=0), axis=1) if scan.slices else np.ones(1)
    return float(gaps.max()) if gaps.max() > 1.25 * gaps.min() else None


def _data_url(grey: np.ndarray) -> str:
    buffer = io.BytesIO()
    Image.fromarray(grey).save(buffer, "JPEG", quality=92)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()


def _views(scan: Scan, nodule: np.ndarray) -> dict[str, Any]:
    width, gap = max(60, 20 * math.ceil(nodule[3] / 8)), max(1, round(nodule[3] / 7))
    stacks = (plane.stack(scan.image, nodule[:3], width, VIEW_PIXELS, PLANES_PER_VIEW, gap) for plane in PLANES)
    views = [
        {"plane": plane, "url": _data_url(stack.reshape(-1, VIEW_PIXELS))}
        for plane, stack in zip(PLANES, stacks, strict=True)
    ]
    return {"views": views, "width": width, "gap": gap}


def _context(scan: Scan, volume: Volume, nodule: np.ndarray) -> dict[str, Any]:
    """The whole axial slice, with the finding's place on it in millimetres from the top left."""
    shape = np.array(volume.hu.shape)
    centre, width = np.append((volume.origin + (shape - 1) / 2)[:2], nodule[2]), int(1.1 * shape[:2].max())
    (picture,) = AXIAL.stack(scan.image, centre, width, 384)
    return {"plane": AXIAL, "url": _data_url(picture), "width": width, "at": (nodule[:3] - centre)[:2] + width / 2}


def _overviews(volume: Volume, marks: np.ndarray) -> list[dict[str, Any]]:
    """Mean projections from the front and the side, with each mark's x, y and radius in millimetres."""
    overviews = []
    for plane, across, through in ((CORONAL, 0, 1), (SAGITTAL, 1, 0)):
        every_other = volume.hu[:, ::2] if through else volume.hu[::2]
        picture = grey_levels(np.minimum(every_other, 400).mean(through, np.float32).T[::-1], PROJECTION_WINDOW_HU)
        rings = [(mark[across] + 0.5, len(picture) - 0.5 - mark[2], mark[3] / 2) for mark in marks]
        overviews.append({"plane": plane, "url": _data_url(picture), "size": picture.shape[::-1], "rings": rings})
    return overviews
