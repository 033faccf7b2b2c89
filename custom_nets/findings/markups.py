"""Findings as 3D Slicer's markups."""

from typing import Any

import numpy as np

SCHEMA = "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"


def slicer_markups(nodules: np.ndarray) -> dict[str, Any]:
    """One cubic ROI for each of the (N, 5) marks in world millimetres."""
    markups = [
        {
            "type": "ROI",
            "name": f"Nodule {number}: p={probability:.2f}, {diameter:.1f} mm",
            "coordinateSystem": "LPS",
            "coordinateUnits": "mm",
            "roiType": "Box",
            "center": centre,
            "orientation": [-1.0, 0.0, 0.0, 0.0, -1.0, 0.0, 0.0, 0.0, 1.0],
            "size": [diameter] * 3,
            "controlPoints": [{"id": "1", "label": str(number), "position": centre, "positionStatus": "defined"}],
        }
        for number, (*centre, diameter, probability) in enumerate(nodules.tolist(), 1)
    ]
    return {"@schema": SCHEMA, "markups": markups}
