"""`nodules compare`: follow each nodule from one scan to the next."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from custom_nets.ct.alignment import Alignment
from custom_nets.ct.frames import Volume
from custom_nets.ct.image_files import read_image
from custom_nets.ct.lungs import search_region, volume_around
from custom_nets.ct.scans import Scan, find_scans, read_scan
from custom_nets.ct.visits import check_pair, days_between, slice_thickness
from custom_nets.detection.stages import apply_stages
from custom_nets.errors import InputError
from custom_nets.findings.label_map import outline_in
from custom_nets.findings.result import Data, ScanResult
from custom_nets.findings.saved import SavedScan, read_manifest, read_saved
from custom_nets.findings.table import Findings, Nodule
from custom_nets.measuring.categories import with_density
from custom_nets.measuring.comparison import Comparison
from custom_nets.measuring.following import Following, Measure, Visit
from custom_nets.measuring.stages import MeasureNodules
from custom_nets.reports.comparison import check_free, write_comparison
from custom_nets.reports.exports import OUTLINES
from custom_nets.reports.summary import EARLIER_VERSION
from custom_nets.workflows.api import NoduleDetector
from custom_nets.workflows.bundles import ModelIdentity
from custom_nets.workflows.results import ResultsFolder

SAME_LUNGS = 0.35
"""The least fit of two scans of one chest."""


def compare(
    prior: str | Path | sitk.Image,
    current: str | Path | sitk.Image,
    out: str | Path | None = None,
    *,
    days: float | None = None,
    prior_results: str | Path | None = None,
    current_results: str | Path | None = None,
    same_patient: bool = False,
    detector: NoduleDetector | None = None,
) -> Comparison:
    """What is new, grown, stable, shrunk or gone. Bad input raises `InputError`.

    Args:
        out: a folder for changes.csv, the page, and each scan's outlines and DICOM objects.
        days: between the scans. None takes them from DICOM's dates.
        prior_results, current_results: a results folder that holds that scan, whose findings and review are then used.
        same_patient: go on although the patient ids differ.
    """
    if days is not None and not 0 < days < math.inf:
        raise InputError(f"The days between the scans must be more than 0, not {days}. Give the earlier scan first.")
    if out is not None:
        check_free(Path(out))
    scans = read_scan(prior), read_scan(current)
    check_pair(*scans, same_patient=same_patient)
    days = days or days_between(*scans)
    stored = _stored(prior, prior_results), _stored(current, current_results)
    detector = detector or NoduleDetector()
    measure = _measure_of(detector)
    read = [apply_stages(detector.reading, {"image": scan}) for scan in scans]
    alignment = Alignment(_lungs(read[1]), _lungs(read[0]))
    if (fit := alignment.fit()) < SAME_LUNGS:
        raise InputError(
            f"The lungs of {scans[0].name} and {scans[1].name} do not fit: their vessels match by {fit:.2f}, and one "
            f"person's match by {SAME_LUNGS} or more. Check that both show the same person and part of the chest."
        )
    visits, origins = [], []
    for scan, data, saved in zip(scans, read, stored, strict=True):
        result = _measured_again(saved, scan, measure) if saved else ScanResult.of(apply_stages(detector.finding, data))
        visits.append(Visit(scan, _with_the_small(result), slice_thickness(scan)))
        origins.append(_origin(saved, detector.model))
    changes = Following(visits[0], visits[1], alignment, measure, days).changes()
    comparison = Comparison.of(changes, visits[0].result, visits[1].result, days, fit)
    if out is not None:
        write_comparison(Path(out), comparison, visits, origins)
    return comparison


def _origin(saved: SavedScan | None, model: ModelIdentity) -> dict[str, Any]:
    """Which search made a scan's findings. Version 0.1.0 stored only its threshold."""
    if saved is None:
        return {"model": model.name, "model_version": model.version, "threshold": model.settings["threshold"]}
    about = saved.about
    threshold = about.get("threshold", read_manifest(saved.path.parent)["settings"].get("threshold"))
    return {"model": about.get("model", "unknown"), "model_version": about.get("model_version"), "threshold": threshold}


def _lungs(data: Data) -> Volume:
    region = data["searched"] or search_region(data["scan"])
    volume = volume_around(data["scan"], region)
    return replace(volume, searched=region.on_grid(volume.origin, volume.hu.shape))


def _measure_of(detector: NoduleDetector) -> Measure:
    stages = [stage for stage in detector.finding if isinstance(stage, MeasureNodules)]
    if not stages:
        raise InputError(f"The model {detector.model.name} measures nothing. Add the stage nodule_segmentation to it.")
    return lambda scan, findings: apply_stages(stages, {"scan": scan, "findings": findings})["findings"]


def _stored(scan: str | Path | sitk.Image, folder: str | Path | None) -> SavedScan | None:
    """The results that were made from these very files."""
    if folder is None:
        return None
    if isinstance(scan, sitk.Image):
        raise InputError("Stored results go with a scan's path, not with an image.")
    (source,), settings = find_scans(scan), read_manifest(Path(folder))["settings"]
    content = ResultsFolder(Path(folder), "", settings).fingerprint(source)["content"]
    held = [saved for saved in read_saved(folder).values() if saved.fingerprint["content"] == content]
    if not held:
        raise InputError(f"{folder} holds no results for {scan}, or the scan has changed since. Check the two paths.")
    return max(held, key=lambda saved: saved.result.seriesuid == source.seriesuid)


def _measured_again(saved: SavedScan, scan: Scan, measure: Measure) -> ScanResult:
    """By the same network as the other scan, so that an upgrade cannot look like growth. A reader's density stays."""
    result = _with_the_small(saved.reviewed)
    masses = result.findings.where(one.kind == "mass" for one in result.findings)
    if masses and (saved.path / OUTLINES).exists():
        labels = read_image(saved.path / OUTLINES)
        masses = masses.with_fields(outline=[outline_in(labels, one.finding) for one in masses])
    densities = {one["finding"]: one["density"] for one in saved.decisions if one.get("density")}
    # Of two marks on one nodule only the first is measured, and that must not be a rejected one.
    marks = sorted((one for one in result.findings if one.kind != "mass"), key=lambda one: one.review == "rejected")
    nodules = measure(scan, Findings(_unmeasured(one, result.seriesuid) for one in marks))
    findings = (with_density(one, densities.get(one.finding, one.density)) for one in (*nodules, *masses))
    doubts = [EARLIER_VERSION] if saved.is_earlier else []
    return replace(result, findings=Findings(findings), incomplete=(*result.incomplete, *doubts))


def _unmeasured(one: Nodule, seriesuid: str) -> Nodule:
    kept = {name: getattr(one, name) for name in ("finding", "side", "slice", "review", "note", "extra")}
    return Nodule(one.x, one.y, one.z, one.diameter_mm, one.probability, tracking_uid=one.tracked_as(seriesuid), **kept)


def _with_the_small(result: ScanResult) -> ScanResult:
    """A small nodule matters once it is new or growing, so none is left out."""
    first = max(result.findings.column("finding"), default=0) + 1
    small = result.too_small.with_fields(finding=range(first, first + len(result.too_small)))
    return replace(result, findings=Findings((*result.findings, *small)), too_small=Findings())
