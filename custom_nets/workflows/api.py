"""Detection from Python."""

import logging
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import SimpleITK as sitk

from custom_nets.ct.read_ahead import ReadAhead
from custom_nets.ct.scans import find_scans
from custom_nets.detection.stages import apply_stages
from custom_nets.errors import plain_errors
from custom_nets.findings.result import Data, ScanResult
from custom_nets.findings.table import Nodule
from custom_nets.workflows.batch import BatchDetection, BatchResult
from custom_nets.workflows.bundle_docs import FORMAT_VERSION
from custom_nets.workflows.bundles import bundle_format, find_detector, load_detector_config
from custom_nets.workflows.export import read_model

logger = logging.getLogger(__name__)


class NoduleDetector:
    """Finds lung nodules in chest CT. Bad input raises `InputError`.

    Args:
        model: two_stage, msa, cann, or a bundle's folder.
        threshold: the least probability of a nodule. None is the model's own.
        lungs: auto, threshold for the papers' mask, none to search everything, or a mask file or a folder of masks.
        min_mm: leave out nodules whose `mean_mm` is under this. None is the model's own, 0 in the shipped ones.
        device: such as cpu or cuda:1. None is a GPU if there is one.
        overrides: any other entries of the bundle's inference.json.

    Attributes:
        reading, finding: the stages before the detector, and from the detector on.
    """

    def __init__(
        self,
        model: str | Path = "two_stage",
        *,
        threshold: float | None = None,
        lungs: str | Path = "auto",
        min_mm: float | None = None,
        device: str | None = None,
        **overrides: Any,
    ) -> None:
        self.bundle = find_detector(model)
        if bundle_format(self.bundle) < FORMAT_VERSION:
            logger.info("%s is from an earlier release, so an upgraded copy is run. `nodules export` keeps one.", model)
            self._upgraded = TemporaryDirectory()
            old, self.bundle = self.bundle, Path(self._upgraded.name, self.bundle.name)
            read_model(old).write(self.bundle, old.name)
        chosen = {
            "displayable_configs#threshold": threshold,
            "lungs": {"auto": None, "none": "none", "threshold": "threshold"}.get(
                str(lungs), str(Path(lungs).resolve())
            ),
            "min_mm": min_mm,
            "device": device,
        }
        given = {key: value for key, value in chosen.items() if value is not None}
        with plain_errors():
            self.config = load_detector_config(self.bundle, **given, **overrides)
            self.reading, self.finding, self.model = (
                self.config.get_parsed_content(f"evaluator#{key}") for key in ("reading", "finding", "model")
            )

    def run_stages(self, scan: str | Path | sitk.Image) -> Data:
        """The dictionary that the last stage returns."""
        return apply_stages(self.finding, apply_stages(self.reading, {"image": scan}))

    def examine(self, scan: str | Path | sitk.Image) -> ScanResult:
        """The findings of one DICOM folder, image file or image, and what could not be searched."""
        return ScanResult.of(self.run_stages(scan))

    def detect(self, scan: str | Path | sitk.Image) -> list[Nodule]:
        """The findings of `examine`, best first. What could not be searched is logged as a warning."""
        result = self.examine(scan)
        for reason in result.incomplete:
            logger.warning("The search of %s is incomplete. %s", result.seriesuid, reason)
        return list(result.findings)

    def detect_all(
        self, scans: str | Path | Iterable[str | Path], out: str | Path, identify: bool = False
    ) -> BatchResult:
        """Do what `nodules detect` does. A bad scan is among the result's failures, and the rest finish."""
        return BatchDetection(self.reading, self.finding, self.model, find_scans(scans), out, identify).detect()

    def detect_found(self, found: ReadAhead, out: str | Path, identify: bool = False) -> BatchResult:
        """The same for scans that were found while this detector loaded."""
        return BatchDetection(self.reading, self.finding, self.model, found.sources, out, identify, found.read).detect()
