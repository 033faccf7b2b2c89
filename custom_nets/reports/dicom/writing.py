"""A scan's SEG and SR, written together. A fault in either costs only that file."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pydicom
import SimpleITK as sitk

from custom_nets.ct.location import widest_uneven_gap
from custom_nets.ct.scans import Scan
from custom_nets.errors import InputError
from custom_nets.findings.result import ScanResult
from custom_nets.reports.dicom.frames import labelled_slices, nearest_slice
from custom_nets.reports.dicom.library import has_library, source_in
from custom_nets.reports.dicom.report import origin_in, write_report
from custom_nets.reports.dicom.segmentation import write_segmentation
from custom_nets.reports.dicom.source import Source
from custom_nets.reports.dicom.terms import Origin
from custom_nets.reports.exports import SEG, SR

logger = logging.getLogger(__name__)

UNREVIEWED_SR = "unreviewed.sr.dcm"


def write_dicom(
    folder: Path, scan: Scan, labels: sitk.Image | None, result: ScanResult, settings: dict[str, Any]
) -> list[str]:
    """Returns a sentence for each file that could not be written."""
    problems: list[str] = []
    with _costing("SEG or SR", problems):
        positions = [one.position for one in scan.slices]
        used = {nearest_slice(positions, scan.slices[0].steps, one.centre) for one in result.findings}
        used |= set(labelled_slices(labels, positions) if labels else ())
        source = Source.of([scan.slices[index] for index in sorted(used) or [0]])
        origin = Origin(version("nodule-zoo"), settings, _remarks(scan))
        problems += _write_both(folder, source, labels, result, origin)
    return problems


def rewrite_dicom(folder: Path, labels: sitk.Image | None, result: ScanResult) -> list[str]:
    """Write both anew, from what the SR in `folder` says of the series."""
    if (folder / UNREVIEWED_SR).exists():
        (folder / UNREVIEWED_SR).replace(folder / SR)
    if not (folder / SR).exists():
        return [f"{SEG} does not follow the review, because that needs {SR}."]
    problems: list[str] = []
    with _costing("SEG or SR that follows the review", problems):
        report = pydicom.dcmread(folder / SR)
        if has_library(report):
            problems += _write_both(folder, source_in(report), labels, result, origin_in(report))
        elif any(one.review or one.note for one in result.findings):
            (folder / SR).replace(folder / UNREVIEWED_SR)
            problems.append(f"An SR from version 0.1.0 cannot follow a review. It is kept as {UNREVIEWED_SR}.")
    return problems


def _write_both(
    folder: Path, source: Source, labels: sitk.Image | None, result: ScanResult, origin: Origin
) -> list[str]:
    problems: list[str] = []
    segments = None
    with _costing("SEG", problems):
        (folder / SEG).unlink(missing_ok=True)
        if labels:
            findings = result.findings.not_rejected()
            segments = write_segmentation(folder / SEG, source, labels, findings, result.seriesuid, origin)
    with _costing("SR", problems):
        write_report(folder / SR, source, segments, result, origin)
    return problems


def _remarks(scan: Scan) -> tuple[str, ...]:
    if gap := widest_uneven_gap(scan):
        return (f"Slices are missing or uneven, up to {gap:.1f} mm apart. The gaps were interpolated.",)
    return ()


@contextmanager
def _costing(what: str, problems: list[str]) -> Iterator[None]:
    """Headers can be wrong in any way, and highdicom's words for that may quote the patient: those go to the log."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about the source's own values, which are copied as they are
            yield
    except InputError as error:
        problems.append(f"No DICOM {what} was written: {error}.")
    except OSError:
        raise
    except Exception as error:
        logger.warning("The DICOM library says: %s", error)
        problems.append(f"No DICOM {what} was written: a DICOM header holds a faulty value ({type(error).__name__}).")
