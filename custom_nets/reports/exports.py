"""A scan's files for other programs: Slicer's markups, the label map, and for DICOM input a SEG and an SR."""

import logging
from importlib.util import find_spec
from pathlib import Path

from custom_nets.ct.image_files import read_image, write_image
from custom_nets.findings.label_map import has_outline, label_map
from custom_nets.findings.markups import write_markups
from custom_nets.findings.result import Data, ScanResult

logger = logging.getLogger(__name__)

MARKUPS, OUTLINES, SEG, SR = EXPORTS = "nodules.mrk.json", "outlines.nii.gz", "nodules.seg.dcm", "nodules.sr.dcm"
NO_EXTRA = 'No DICOM SEG or SR is written. For those, install the extra: pip install ".[dicom]" in a clone.'


def write_exports(
    folder: Path, data: Data, model: str, threshold: float | None, model_version: str | None = None
) -> list[str]:
    """Write them from the stages' dictionary, and return a sentence for whatever had to be left out.

    Args:
        threshold: None if the scan was not searched, and the findings are places that the user gave.
    """
    scan, result = data["scan"], ScanResult.of(data)
    write_markups(folder / MARKUPS, result.findings)
    labels, problems, outlined = None, [], has_outline(result.findings)
    if any(outlined) or not result.findings:
        labels = label_map(scan.image, result.findings)
        write_image(labels, folder / OUTLINES)
        missing = result.findings.where(not drawn for drawn in outlined)
        problems += [f"{one.name} has no outline, so {OUTLINES} lacks it." for one in missing]
    if scan.slices and not find_spec("highdicom"):
        problems.append(NO_EXTRA)
    elif scan.slices:
        from custom_nets.reports.dicom.writing import write_dicom

        given = {"model": model, "model_version": model_version, "threshold": threshold}
        settings = {name: value for name, value in given.items() if value is not None}
        problems += write_dicom(folder, scan, labels, result, settings)
    return _logged(problems, result)


def rewrite_exports(folder: Path, result: ScanResult) -> list[str]:
    """Make them follow a review, without the scan. The label map stays the model's own, so a decision can be undone."""
    write_markups(folder / MARKUPS, result.findings)
    if not any(folder.glob("*.dcm")):
        return []
    if not find_spec("highdicom"):
        return _logged([f"The DICOM files do not follow the review. {NO_EXTRA}"], result)
    from custom_nets.reports.dicom.writing import rewrite_dicom

    labels = read_image(folder / OUTLINES) if (folder / OUTLINES).exists() else None
    return _logged(rewrite_dicom(folder, labels, result), result)


def _logged(problems: list[str], result: ScanResult) -> list[str]:
    for problem in problems:
        logger.warning("%s: %s", result.seriesuid, problem)
    return problems
