"""The steps before and after the detector, as dictionary transforms for a bundle's config."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform

from custom_nets.ct.frames import index_to_world, spheres_to_boxes
from custom_nets.ct.lungs import to_volume
from custom_nets.ct.scans import read_scan
from custom_nets.errors import InputError


class ReadVolume(Transform):
    """Replaces `image`, which is anything that `read_scan` takes, with the detector's input.

    That is a (2, X, Y, Z) int16 tensor of Hounsfield units at 1 mm and the lung mask, or (1, X, Y, Z) with no mask.
    It adds the `scan` and its `volume`.
    """

    def __init__(self, lungs: str | Path = "auto") -> None:
        self.lungs = str(lungs)

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        scan = read_scan(data["image"])
        volume = to_volume(scan, self.lungs)
        channels = [volume.hu] if volume.lungs is None else [volume.hu, volume.lungs]
        return data | {"image": torch.from_numpy(np.stack(channels)), "scan": scan, "volume": volume}


class SelectNodules(Transform):
    """Turns the detector's `marks` into results in world millimetres, best first.

    It adds `candidates` and `nodules` as (N, 5) marks, and the nodules as MONAI Label wants them: `box`, `label`, and
    with their probabilities in `result`.
    """

    def __init__(self, threshold: float, max_nodules: int) -> None:
        self.threshold, self.max_nodules = float(threshold), int(max_nodules)  # a viewer may send text
        if not 0 <= self.threshold <= 1 or self.max_nodules < 0:
            raise InputError(
                f"The threshold must lie in 0..1 and the count be positive, not {threshold}, {max_nodules}."
            )

    def __call__(self, data: dict[str, Any]) -> dict[str, Any]:
        marks = index_to_world(data["marks"], data["volume"].origin)
        candidates = np.column_stack([marks[:, :4].round(3), marks[:, 4].round(8)])
        nodules = candidates[candidates[:, 4] >= self.threshold][: self.max_nodules]
        boxes = spheres_to_boxes(nodules)
        return data | {
            "candidates": candidates,
            "nodules": nodules,
            "box": torch.tensor(boxes, dtype=torch.float32),
            "label": torch.zeros(len(nodules), dtype=torch.long),
            "result": {"box": boxes.tolist(), "probability": nodules[:, 4].tolist()},
        }
