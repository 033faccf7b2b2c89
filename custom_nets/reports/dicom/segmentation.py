"""Outlines as a binary DICOM segmentation on the CT's own slices."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from highdicom import UID, AlgorithmIdentificationSequence, seg
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import CTImageStorage

from custom_nets.ct.frames import affine_of
from custom_nets.files import atomic
from custom_nets.findings.table import Findings, Nodule
from custom_nets.reports.dicom.frames import labelled_slices, numbers_in
from custom_nets.reports.dicom.items import dataset_with
from custom_nets.reports.dicom.source import PATIENT_AND_STUDY, Source, instances
from custom_nets.reports.dicom.terms import DEVICE_UID, KINDS, PRODUCT, Origin

SERIES_NUMBER = 9002


@dataclass(frozen=True)
class Segments:
    """A written segmentation. `numbers` gives each finding's segment, since segments must count from 1 with no hole."""

    series: str
    sop_instance: str
    numbers: dict[int | None, int]


def write_segmentation(
    path: Path, source: Source, labels: sitk.Image, findings: Findings, seriesuid: str, origin: Origin
) -> Segments | None:
    """Write those of the findings that are in the label map. With none, there is no file."""
    frames = labelled_slices(labels, [one.position for one in source.images])
    drawn = {index: set(numbers_in(frame)) for index, frame in frames.items()}
    outlined = findings.where(any(one.finding in its for its in drawn.values()) for one in findings)
    if not outlined:
        return None
    numbers = {one.finding: segment for segment, one in enumerate(outlined, 1)}
    used = sorted(index for index, its in drawn.items() if not its.isdisjoint(numbers))
    pixels = np.zeros((len(used), *source.shape), np.min_scalar_type(len(numbers)))
    for plane, index in zip(pixels, used, strict=True):
        for number in drawn[index] & numbers.keys():
            plane[frames[index] == number] = numbers[number]
    normal = np.cross(*source.cosines.reshape(2, 3))
    segmentation = seg.Segmentation(
        _stand_ins(source, used, abs(affine_of(labels)[:3, 2] @ normal)),
        pixels,
        seg.SegmentationTypeValues.BINARY,
        [_description(one, numbers[one.finding], seriesuid, origin) for one in outlined],
        series_instance_uid=UID(),
        series_number=SERIES_NUMBER,
        sop_instance_uid=UID(),
        instance_number=1,
        manufacturer=PRODUCT,
        manufacturer_model_name=PRODUCT,
        software_versions=origin.version,
        device_serial_number=DEVICE_UID,
        content_label="NODULES",
        series_description="Outlines of possible lung nodules: algorithm output",
        specific_character_set="ISO_IR 192",
    )
    segmentation.copy_patient_and_study_information(source.study)
    _refer_to_images(segmentation, source, used)
    with atomic(path) as partial:
        segmentation.save_as(partial)
    return Segments(segmentation.SeriesInstanceUID, segmentation.SOPInstanceUID, numbers)


def _description(finding: Nodule, segment: int, seriesuid: str, origin: Origin) -> seg.SegmentDescription:
    return seg.SegmentDescription(
        segment,
        finding.name,
        codes.SCT.MorphologicallyAbnormalStructure,
        KINDS[finding.kind],
        seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        AlgorithmIdentificationSequence(PRODUCT, codes.DCM.ArtificialIntelligence, origin.version),
        tracking_uid=finding.tracked_as(seriesuid),
        tracking_id=finding.name,
        anatomic_regions=[codes.SCT.Lung],
    )


def _stand_ins(source: Source, used: list[int], slice_mm: float) -> list[Dataset]:
    """Plain slices for highdicom, which would want every frame of a multi-frame file. A UID ends in an index."""
    shared = dataset_with(
        SOPClassUID=CTImageStorage,
        Modality="CT",
        StudyInstanceUID=source.study.StudyInstanceUID,
        SeriesInstanceUID=source.series,
        FrameOfReferenceUID=source.frame_of_reference,
        Rows=source.shape[0],
        Columns=source.shape[1],
        PixelSpacing=_decimals(source.pixel_mm[::-1]),
        SliceThickness=_decimals([round(slice_mm, 5)]),
        SpacingBetweenSlices=_decimals([round(slice_mm, 5)]),
        ImageOrientationPatient=_decimals(source.cosines),
        **dict.fromkeys(PATIENT_AND_STUDY, ""),
    )
    slices = [
        dataset_with(SOPInstanceUID=f"2.25.{index}", ImagePositionPatient=_decimals(source.images[index].position))
        for index in used
    ]
    for one in slices:
        one.update(shared)
    return slices


def _refer_to_images(segmentation: Dataset, source: Source, used: list[int]) -> None:
    """Put the real images in the place of the stand-ins."""
    frames = segmentation.PerFrameFunctionalGroupsSequence
    references = [frame.DerivationImageSequence[0].SourceImageSequence[0] for frame in frames]
    indices = [int(one.ReferencedSOPInstanceUID.split(".")[-1]) for one in references]  # first: frames share them
    for reference, index in zip(references, indices, strict=True):
        reference.update(source.images[index].reference())
    files = instances([source.images[index] for index in used])
    segmentation.SourceImageSequence = segmentation.ReferencedSeriesSequence[0].ReferencedInstanceSequence = files


def _decimals(values: Iterable[float]) -> list[str]:
    return [f"{round(value, 8):.10g}" for value in values]
