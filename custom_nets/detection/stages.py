"""The stages round a detector, as dictionary transforms for a bundle's config. docs/extending.md lists their keys."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch
from monai.transforms import Transform
from monai.utils import ensure_tuple

from custom_nets.ct.frames import spheres_to_boxes
from custom_nets.ct.location import slice_numbers
from custom_nets.ct.lungs import volume_around
from custom_nets.ct.meta_tensors import from_meta_tensor, to_meta_tensor
from custom_nets.ct.scans import read_scan
from custom_nets.detection.decoding import MAX_MARKS
from custom_nets.detection.second_stage import SecondStage
from custom_nets.errors import InputError
from custom_nets.findings.result import MAX_CANDIDATES, Data
from custom_nets.networks.classifier import CandidateClassifier

logger = logging.getLogger(__name__)

Stage = Callable[[Data], Data]


def apply_stages(stages: Stage | Sequence[Stage], data: Data) -> Data:
    """As MONAI Label applies them. `Compose` would hide each error's message behind its own."""
    for stage in ensure_tuple(stages):
        data = stage(data)
    return data


class ReadScan(Transform):
    """Adds the `scan` that `image` names, which is anything that `read_scan` takes."""

    def __call__(self, data: Data) -> Data:
        return data | {"scan": read_scan(data["image"]), "incomplete": []}


class ResampleLungs(Transform):
    """Makes `image` the box round the searched region, in Hounsfield units at 1 mm, with its affine."""

    def __call__(self, data: Data) -> Data:
        image = to_meta_tensor(volume_around(data["scan"], data["searched"]))
        image.meta["searched"] = data["searched"]  # MONAI Label hands a detector nothing but the image
        return data | {"image": image}


class Classify(Transform):
    """Gives the `findings` new probabilities with the false-positive classifier."""

    def __init__(self, network: CandidateClassifier, second_stage: SecondStage) -> None:
        self.network, self.second_stage = network, second_stage

    def __call__(self, data: Data) -> Data:
        needs_mask = self.second_stage.intensity.blank_outside_lungs
        volume = from_meta_tensor(data["image"], data["searched"] if needs_mask else None)
        return data | {"findings": self.second_stage.rescore(self.network, volume, data["findings"])}


class SelectNodules(Transform):
    """Keeps the `findings` that reach the threshold, and adds the best marks as `candidates`."""

    def __init__(self, threshold: float) -> None:
        self.threshold = float(threshold)  # a viewer may send text
        if not 0 <= self.threshold <= 1:
            raise InputError(f"The threshold is a probability from 0 to 1, so it cannot be {threshold}.")

    def __call__(self, data: Data) -> Data:
        marks = data["findings"].best_first()
        rounded = {name: marks.column(name).round(3) for name in ("x", "y", "z", "diameter_mm")}
        marks = marks.with_fields(**rounded, probability=marks.column("probability").round(8))
        overflow = [f"The search stopped at {MAX_MARKS:,} marks."] if len(marks) >= MAX_MARKS else []
        return data | {
            "findings": marks.where(marks.column("probability") >= self.threshold),
            "candidates": marks.best_first(MAX_CANDIDATES),
            "incomplete": [*data["incomplete"], *overflow],
        }


class NumberFindings(Transform):
    """Sorts the `findings`, best first, and gives each its number and its slice."""

    def __call__(self, data: Data) -> Data:
        findings = data["findings"].best_first()
        slices = slice_numbers(data["scan"], findings.centres)
        return data | {"findings": findings.with_fields(finding=range(1, len(findings) + 1), slice=slices)}


class ToBoxes(Transform):
    """Adds the first `max_nodules` findings as MONAI Label wants them: `box`, `label`, and more in `result`."""

    def __init__(self, max_nodules: int) -> None:
        self.max_nodules = int(max_nodules)
        if self.max_nodules < 0:
            raise InputError(f"max_nodules is a count, so it cannot be {max_nodules}.")

    def __call__(self, data: Data) -> Data:
        if "image_path" in data:  # only MONAI Label adds that, and its viewer shows nothing but boxes
            for reason in data["incomplete"]:
                logger.warning("The search of %s is incomplete. %s", data["image_path"], reason)
        shown = data["findings"].best_first(self.max_nodules)
        boxes = spheres_to_boxes(shown.spheres)
        return data | {
            "box": torch.from_numpy(boxes.astype(np.float32)),
            "label": torch.zeros(len(shown), dtype=torch.long),
            "result": {
                "box": boxes.tolist(),
                "probability": shown.column("probability").tolist(),
                "findings": shown.rows(),
                "incomplete": data["incomplete"],
            },
        }
