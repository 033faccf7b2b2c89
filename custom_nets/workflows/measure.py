"""Measuring at places that a user gives."""

import hashlib
import json
import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from monai.transforms import Transform
from numpy.typing import ArrayLike

from custom_nets.ct.scans import Scan, ScanSource, read_scan
from custom_nets.detection.lung_field import AssignSides
from custom_nets.detection.stages import Stage
from custom_nets.errors import InputError, plain_errors
from custom_nets.findings.labels import Labels
from custom_nets.findings.result import Data
from custom_nets.findings.table import Findings, Nodule
from custom_nets.workflows.batch import BatchResult
from custom_nets.workflows.bundles import load_config, stage_folder

logger = logging.getLogger(__name__)

NOT_SEARCHED = "Only the given places were measured. The scan was not searched."
Paths = str | Path | Sequence[str | Path]


class NoduleMeasurer:
    """Outlines, measures and rates given places in chest CT. Bad input raises `InputError`.

    Args:
        model: the shipped outline bundle, or the folder of another.
        overrides: entries of its inference.json, such as `device`.
    """

    def __init__(self, model: str | Path = "nodule_segmentation", **overrides: Any) -> None:
        self.bundle, self.overrides = stage_folder(str(model)), overrides
        config = load_config(self.bundle, "inference.json", **overrides)
        if "marks" not in config:
            raise InputError(f"{model} does not outline nodules. Give nodule_segmentation, or a bundle made from it.")
        with plain_errors():
            self.stage = config.get_parsed_content("stage")

    def measure(self, scan: str | Path | sitk.Image | Scan, places: Iterable[Nodule | ArrayLike]) -> Findings:
        """The nodules at `places`, which are findings or LPS points, in their order. Two on one nodule give one."""
        loaded = read_scan(scan)
        findings = Findings(one if isinstance(one, Nodule) else Findings.at(one, 0, 1)[0] for one in places)
        return self.stage({"scan": loaded, "findings": _as_marks(findings, loaded)})["findings"]

    def measure_all(self, scans: Paths, marks: Paths, out: str | Path, identify: bool = False) -> BatchResult:
        """Do what `nodules measure` does. A bad scan is among the result's failures, and the rest finish."""
        given = {"dataset_dir": _literal(scans), "marks": _literal(marks), "output_dir": _literal(out)}
        config = load_config(
            self.bundle, "inference.json", (), **self.overrides | given | {"evaluator#identify": identify}
        )
        with plain_errors():
            return config.get_parsed_content("evaluator").detect()


class GivenPlaces(Transform):
    """Stands in for the detector: adds the `findings` that `marks` names, and says that nothing was searched.

    Attributes:
        scans: those that have a mark, or a fault to report.
        digest: of the marks, so that a rerun with others does not take the old results for its own.
    """

    def __init__(self, marks: Paths | None, scans: list[ScanSource]) -> None:
        self.places = _read_places(marks, scans) if scans else {}
        self.scans = [scan for scan in scans if scan.problem or scan.seriesuid in self.places]
        rows = {seriesuid: found.rows() for seriesuid, found in self.places.items()}
        self.digest = hashlib.sha256(json.dumps(rows).encode()).hexdigest()

    def __call__(self, data: Data) -> Data:
        findings = _as_marks(self.places[data["scan"].seriesuid], data["scan"])
        return data | {"findings": findings, "searched": None, "incomplete": [*data["incomplete"], NOT_SEARCHED]}


class FindSides(Transform):
    """Gives the `findings` their sides by the `lung_field` stage. A crop shows no chest, and its findings get none."""

    def __init__(self, lung_field: Stage) -> None:
        self.lung_field = lung_field

    def __call__(self, data: Data) -> Data:
        try:
            return data | {"findings": AssignSides()(self.lung_field(data))["findings"]}
        except InputError:
            return data


def _read_places(marks: Paths | None, scans: list[ScanSource]) -> dict[str, Findings]:
    if all(scan.problem for scan in scans):
        raise InputError(str(scans[0].problem))
    if not marks:
        raise InputError("There is nothing to measure. Pass `--marks` with the places.")
    labels = Labels(marks, [scan.seriesuid for scan in scans], sized=False)
    places = {seriesuid: found for seriesuid in sorted(labels.named) if (found := labels.findings(seriesuid))}
    if not places:
        raise InputError("The marks name no place in any of these scans, so there is nothing to measure.")
    if len(places) < len(scans) or labels.unmatched:
        message = "Scans left out as they have no mark: %d. Marks left out as they name none of the scans: %d."
        logger.warning(message, len(scans) - len(places), labels.unmatched)
    return places


def _as_marks(places: Findings, scan: Scan) -> Findings:
    for one in places:
        index = np.array(scan.image.TransformPhysicalPointToContinuousIndex(one.centre.tolist())) + 0.5
        if not ((index >= 0) & (index <= scan.image.GetSize())).all():
            raise InputError(
                f"The mark at {one.x:.1f}, {one.y:.1f}, {one.z:.1f} lies outside the scan. Coordinates must be LPS "
                "world millimetres: convert voxel indices, or negate x and y of RAS."
            )
    return Findings(map(_bare, places))


def _bare(place: Nodule) -> Nodule:
    """Nothing that was measured or decided earlier may pass for new. A mass keeps its outline."""
    mark = Nodule(place.x, place.y, place.z, float(np.nan_to_num(place.diameter_mm)), place.probability, place.finding)
    return mark.with_fields(kind="mass", outline=place.outline) if place.kind == "mass" else mark


def _literal(paths: Paths) -> Any:
    """Absolute, since a config would read a name that starts with $ or @ as code."""
    return str(Path(paths).resolve()) if isinstance(paths, str | Path) else [_literal(path) for path in paths]
