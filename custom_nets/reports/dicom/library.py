"""A `Source` as a report's image library (TID 1600), and back."""

from collections.abc import Iterable

import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from custom_nets.reports.dicom import items
from custom_nets.reports.dicom.items import ACQUISITION, children_named, numbers_named
from custom_nets.reports.dicom.source import Image, Source

DCM, MM = codes.DCM, codes.UCUM.Millimeter
PIXELS, COSINE = Code("{pixels}", "UCUM", "pixels"), Code("{-1:1}", "UCUM", "{-1:1}")
SHAPE = (DCM.PixelDataRows, DCM.PixelDataColumns)
SPACING = (DCM.HorizontalPixelSpacing, DCM.VerticalPixelSpacing)
ORIENTATION = [getattr(DCM, f"ImageOrientationPatient{line}{axis}") for line in ("Row", "Column") for axis in "XYZ"]
POSITION = (DCM.ImagePositionPatientX, DCM.ImagePositionPatientY, DCM.ImagePositionPatientZ)


def image_library(source: Source) -> Dataset:
    shared = [
        items.code(DCM.Modality, DCM.ComputedTomography, ACQUISITION),
        items.uid(DCM.FrameOfReferenceUID, source.frame_of_reference, ACQUISITION),
        *_descriptors(SHAPE, source.shape, PIXELS),
        *_descriptors(SPACING, source.pixel_mm, MM),
        *_descriptors(ORIENTATION, source.cosines, COSINE),
    ]
    entries = [
        items.image(None, one.reference(), children=_descriptors(POSITION, one.position, MM)) for one in source.images
    ]
    return items.container(DCM.ImageLibrary, [items.container(DCM.ImageLibraryGroup, shared + entries)])


def has_library(report: Dataset) -> bool:
    return bool(children_named(report, DCM.ImageLibrary))


def source_in(report: Dataset) -> Source:
    (group,) = children_named(report, DCM.ImageLibrary)[0].ContentSequence
    images = []
    for entry in group.ContentSequence:
        for one in entry.get("ReferencedSOPSequence", ()):
            position, frame = tuple(numbers_named(entry, POSITION)), one.get("ReferencedFrameNumber")
            images.append(Image(one.ReferencedSOPClassUID, one.ReferencedSOPInstanceUID, frame, position))
    rows, columns = map(int, numbers_named(group, SHAPE))
    return Source(
        report,
        report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence[0].SeriesInstanceUID,
        children_named(group, DCM.FrameOfReferenceUID)[0].UID,
        (rows, columns),
        np.reshape(numbers_named(group, ORIENTATION), (2, 3)).T * numbers_named(group, SPACING),
        images,
    )


def _descriptors(names: Iterable[Code], values: Iterable[float], unit: Code) -> list[Dataset]:
    return [items.number(name, round(value, 8), unit, ACQUISITION) for name, value in zip(names, values, strict=True)]
