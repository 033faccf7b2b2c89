"""One finding as a measurement group: of a volume (TID 1411) if it has a segment, else of a circle (TID 1410)."""

from collections.abc import Iterator

import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import SegmentationStorage

from custom_nets.findings.table import Nodule
from custom_nets.reports.dicom import items, terms
from custom_nets.reports.dicom.frames import nearest_slice
from custom_nets.reports.dicom.items import MODIFIER, OBSERVATION
from custom_nets.reports.dicom.segmentation import Segments
from custom_nets.reports.dicom.source import Source

DCM, SCT, MM = codes.DCM, codes.SCT, codes.UCUM.Millimeter
CIRCLE_CORNERS = 24


def measurement_group(
    finding: Nodule, seriesuid: str, source: Source, segments: Segments | None, *, detected: bool
) -> Dataset:
    if segments and finding.finding in segments.numbers:
        template, region = "1411", _segment(segments.sop_instance, segments.numbers[finding.finding], source)
    else:
        template, region = "1410", [_circle(finding, source)]
    side = [items.code(SCT.Laterality, terms.SIDES[finding.side], MODIFIER)] if finding.side in terms.SIDES else []
    content = [
        items.text(DCM.TrackingIdentifier, finding.name, OBSERVATION),
        items.uid(DCM.TrackingUniqueIdentifier, finding.tracked_as(seriesuid), OBSERVATION),
        items.code(DCM.Finding, terms.KINDS[finding.kind]),
        *region,
        items.code(SCT.FindingSite, SCT.Lung, MODIFIER, side),
        *_measurements(finding, detected),
        *_evaluations(finding),
    ]
    return items.container(DCM.MeasurementGroup, content, template)


def _segment(sop_instance: str, number: int, source: Source) -> list[Dataset]:
    reference = items.dataset_with(
        ReferencedSOPClassUID=SegmentationStorage, ReferencedSOPInstanceUID=sop_instance, ReferencedSegmentNumber=number
    )
    return [items.image(DCM.ReferencedSegment, reference), items.uid(DCM.SourceSeriesForSegmentation, source.series)]


def _circle(finding: Nodule, source: Source) -> Dataset:
    """As a closed polyline, since Slicer loads no CIRCLE."""
    image = source.images[nearest_slice([one.position for one in source.images], source.steps, finding.centre)]
    # SCOORD counts columns and rows from the corner of the first pixel.
    centre = np.linalg.lstsq(source.steps, finding.centre - image.position)[0] + 0.5
    angles = 2 * np.pi * (np.arange(CIRCLE_CORNERS + 1) % CIRCLE_CORNERS) / CIRCLE_CORNERS
    corners = centre + np.column_stack([np.cos(angles), np.sin(angles)]) * finding.diameter_mm / 2 / source.pixel_mm
    return items.polyline(DCM.ImageRegion, corners.clip(0, source.shape[::-1]).ravel().tolist(), image.reference())


def _measurements(finding: Nodule, detected: bool) -> Iterator[Dataset]:
    """Slicer heads its table by the first group, so the solid core, which few findings have, comes last."""
    mean, core = items.code(DCM.Derivation, SCT.Mean, MODIFIER), items.code(SCT.FindingSite, terms.SOLID_CORE, MODIFIER)
    for name, value, unit, *modifiers in (
        (SCT.Diameter, finding.diameter_mm, MM),
        (DCM.CertaintyOfFinding, min(100 * finding.probability, 99.9) if detected else None, terms.PERCENT),
        (SCT.Volume, finding.volume_mm3, terms.CUBIC_MM),
        (SCT.LongAxis, finding.long_mm, MM),
        (SCT.ShortAxis, finding.short_mm, MM),
        (SCT.Diameter, finding.mean_mm, MM, mean),
        (DCM.AttenuationCoefficient, finding.mean_hu, terms.HU, mean),
        (terms.SUSPICION, finding.suspicion, terms.ONE_TO_FIVE),
        (SCT.Diameter, finding.solid_mm if finding.density == "part-solid" else None, MM, mean, core),
    ):
        if value is not None:
            yield items.number(name, round(value, 1), unit, children=modifiers)


def _evaluations(finding: Nodule) -> Iterator[Dataset]:
    if finding.density:
        yield items.code(terms.DENSITY, terms.DENSITIES[finding.density])
    for name, answer in ((terms.CALCIFIED, finding.calcified), (terms.SPICULATED, finding.spiculated)):
        if answer is not None:
            yield items.code(name, terms.ANSWERS[answer])
    if finding.lung_rads:
        yield items.code(terms.LUNG_RADS, terms.category(finding.lung_rads))
    for name, words in (
        (terms.CHANGE, finding.extra.get("change")),
        (terms.REVIEW, finding.review),
        (DCM.Comment, finding.note),
    ):
        if isinstance(words, str) and words.strip():
            yield items.text(name, words)
