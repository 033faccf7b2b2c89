"""Findings as 3D Slicer's markups."""

from pathlib import Path
from typing import Any

from custom_nets.files import write_json
from custom_nets.findings.table import Findings, Nodule

SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"


def write_markups(path: Path, findings: Findings) -> None:
    """A cubic ROI for each finding that was not rejected. With none there is no file: Slicer would refuse it."""
    if left := findings.not_rejected():
        write_json(path, {"@schema": SCHEMA, "markups": [_box(one) for one in left]})
    else:
        path.unlink(missing_ok=True)


def _box(one: Nodule) -> dict[str, Any]:
    centre = one.centre.tolist()
    facts = (one.density, one.lung_rads and f"Lung-RADS {one.lung_rads}", one.review, one.note)
    point = {"id": "1", "label": str(one.finding), "position": centre, "positionStatus": "defined"}
    return {
        "type": "ROI",
        "name": f"{one.name}: p={min(one.probability, 0.99):.2f}, {one.diameter_mm:.1f} mm",
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "roiType": "Box",
        "center": centre,
        "orientation": [-1.0, 0.0, 0.0, 0.0, -1.0, 0.0, 0.0, 0.0, 1.0],
        "size": [one.diameter_mm] * 3,
        "controlPoints": [point | {"description": "; ".join(filter(None, facts))}],
    }
