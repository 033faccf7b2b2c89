"""Detection from Python."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from custom_nets.ct.scans import find_scans
from custom_nets.detection.pipeline import Pipeline
from custom_nets.workflows.batch import BatchDetection, BatchResult
from custom_nets.workflows.bundles import find_detector, load_detector_config


@dataclass(frozen=True)
class Nodule:
    """A finding. `x`, `y` and `z` are its centre in LPS world millimetres."""

    x: float
    y: float
    z: float
    diameter_mm: float
    probability: float


class NoduleDetector:
    """Finds lung nodules in chest CT. Bad input raises `InputError`.

    Args:
        model: two_stage, msa, cann, or a bundle's folder.
        threshold: the least probability of a nodule. None is the model's own.
        lungs: auto, none to search everything, or a mask file or a folder of masks.
        device: such as cpu or cuda:1. None is a GPU if there is one.
    """

    def __init__(
        self,
        model: str | Path = "two_stage",
        *,
        threshold: float | None = None,
        lungs: str | Path = "auto",
        device: str | None = None,
    ) -> None:
        self.bundle = find_detector(model)
        overrides: dict[str, Any] = {
            "displayable_configs#threshold": threshold,
            "lungs": lungs if lungs in ("auto", "none") else str(Path(lungs).resolve()),
            "device": device,
        }
        config = load_detector_config(
            self.bundle, **{key: value for key, value in overrides.items() if value is not None}
        )
        self.pipeline: Pipeline = config.get_parsed_content("pipeline")

    def detect(self, scan: str | Path | sitk.Image) -> list[Nodule]:
        """The nodules of one DICOM folder, image file or image, best first."""
        return [Nodule(*row) for row in self.pipeline.find(self.pipeline.read(scan))["nodules"].tolist()]

    def detect_all(self, scans: str | Path | Iterable[str | Path], out: str | Path) -> BatchResult:
        """Do what `nodules detect` does. A bad scan is among the result's failures, and the rest finish."""
        return BatchDetection(self.pipeline, find_scans(scans), out, self.bundle).detect()
