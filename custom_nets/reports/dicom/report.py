"""A scan's result as a DICOM measurement report (TID 1500)."""

from collections.abc import Iterator
from pathlib import Path

from highdicom import UID, SOPClass
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import ComprehensiveSRStorage, ExplicitVRLittleEndian, SegmentationStorage

from custom_nets.files import atomic
from custom_nets.findings.result import ScanResult
from custom_nets.findings.table import Nodule
from custom_nets.measuring.categories import Verdict, fleischner, scan_lung_rads
from custom_nets.measuring.guidelines import BASIS
from custom_nets.reports.dicom import items, terms
from custom_nets.reports.dicom.groups import measurement_group
from custom_nets.reports.dicom.items import MODIFIER, OBSERVATION, children_named, dataset_with
from custom_nets.reports.dicom.library import image_library
from custom_nets.reports.dicom.segmentation import Segments
from custom_nets.reports.dicom.source import Source, instances
from custom_nets.reports.dicom.terms import PRODUCT, Origin

DCM = codes.DCM
SERIES_NUMBER = 9001
ENGLISH = Code("en-US", "RFC5646", "English (United States)")


def write_report(path: Path, source: Source, segments: Segments | None, result: ScanResult, origin: Origin) -> None:
    groups = [
        measurement_group(one, result.seriesuid, source, segments, detected=origin.searched)
        for one in result.findings.not_rejected()
    ]
    groups.sort(key=lambda group: not children_named(group, DCM.ReferencedSegment))  # Slicer pairs them by order
    content = [
        items.code(DCM.LanguageOfContentItemAndDescendants, ENGLISH, MODIFIER),
        items.code(DCM.ObserverType, DCM.Device, OBSERVATION),
        items.uid(DCM.DeviceObserverUID, terms.DEVICE_UID, OBSERVATION),
        items.text(DCM.DeviceObserverName, PRODUCT, OBSERVATION),
        items.code(DCM.ProcedureReported, codes.LN.CTUnspecifiedBodyRegion, MODIFIER),
        image_library(source),
        items.container(DCM.ImagingMeasurements, [*_algorithm(origin), *groups]),
        items.container(terms.QUALITATIVE_EVALUATIONS, _conclusions(result, origin)),
    ]
    report = _envelope(source, segments, origin)
    report.CompletionFlag = "PARTIAL" if result.incomplete else "COMPLETE"
    report.update(items.container(DCM.ImagingMeasurementReport, content, "1500"))
    del report.RelationshipType
    with atomic(path) as partial:
        report.save_as(partial)


def origin_in(report: Dataset) -> Origin:
    def texts(within: Code, name: Code) -> list[str]:
        return [one.TextValue for one in children_named(children_named(report, within)[0], name)]

    settings = dict(one.split("=", 1) for one in texts(DCM.ImagingMeasurements, DCM.AlgorithmParameters))
    remarks = texts(terms.QUALITATIVE_EVALUATIONS, terms.REMARK)
    return Origin(report.SoftwareVersions, settings, tuple(remarks))


def _algorithm(origin: Origin) -> Iterator[Dataset]:
    yield items.text(DCM.AlgorithmName, PRODUCT, MODIFIER)
    yield items.text(DCM.AlgorithmVersion, origin.version, MODIFIER)
    for name, value in origin.settings.items():
        yield items.text(DCM.AlgorithmParameters, f"{name}={value}", MODIFIER)


def _conclusions(result: ScanResult, origin: Origin) -> Iterator[Dataset]:
    searched, left = origin.searched, result.findings.not_rejected()
    clean = searched and not (result.incomplete or result.findings or result.too_small)
    if searched and left:
        some, whole = DCM.NotAllAlgorithmsSucceededWithFindings, DCM.AllAlgorithmsSucceededWithFindings
        yield items.code(DCM.CADProcessingAndFindingsSummary, some if result.incomplete else whole)
    elif clean:
        yield items.code(DCM.CADProcessingAndFindingsSummary, DCM.AllAlgorithmsSucceededWithoutFindings)
    rejected = len(result.findings) - len(left)
    for applies, sentence in (
        (not searched, "The scan was not searched. Only the places that were given were measured."),
        (searched and result.incomplete, "The search was incomplete, so a lesion could have gone unseen."),
        (clean, "No nodule reached the threshold."),
        (result.too_small, f"Findings left out as too small: {len(result.too_small)}."),
        (rejected, f"Findings that a reader rejected: {rejected}."),
    ):
        if applies:
            yield items.text(terms.SUMMARY, sentence)
    if searched:
        yield from _categories(result)
    yield from (items.text(terms.INCOMPLETE, reason) for reason in result.incomplete)
    yield from (items.text(terms.REMARK, remark) for remark in origin.remarks)


def _categories(result: ScanResult) -> Iterator[Dataset]:
    """After a comparison the findings hold follow-up categories, and Fleischner's advice for a first scan is void."""
    if any("change" in one.extra for one in result.findings):
        yield items.code(terms.LUNG_RADS, terms.category(scan_lung_rads(result, _as_stated).value))
    else:
        category, rule = scan_lung_rads(result)
        yield items.code(terms.LUNG_RADS, terms.category(category))
        yield items.text(terms.SUMMARY, f"The category is decided by: {rule}.")
        yield items.text(terms.FLEISCHNER, "{} ({})".format(*fleischner(result)))
    yield items.text(terms.SUMMARY, BASIS)


def _as_stated(finding: Nodule) -> Verdict:
    return Verdict(finding.lung_rads or "0", "")


def _envelope(source: Source, segments: Segments | None, origin: Origin) -> Dataset:
    """Everything but the tree."""
    report = SOPClass(
        source.study.StudyInstanceUID,
        UID(),
        SERIES_NUMBER,
        UID(),
        ComprehensiveSRStorage,
        instance_number=1,
        modality="SR",
        transfer_syntax_uid=ExplicitVRLittleEndian,
        manufacturer=PRODUCT,
        software_versions=origin.version,
        series_description="Possible lung nodules: unverified algorithm output",
        specific_character_set="ISO_IR 192",
    )
    report.copy_patient_and_study_information(source.study)
    series = [dataset_with(SeriesInstanceUID=source.series, ReferencedSOPSequence=instances(source.images))]
    if segments:
        one = dataset_with(ReferencedSOPClassUID=SegmentationStorage, ReferencedSOPInstanceUID=segments.sop_instance)
        series.append(dataset_with(SeriesInstanceUID=segments.series, ReferencedSOPSequence=[one]))
    report.CurrentRequestedProcedureEvidenceSequence = [
        dataset_with(StudyInstanceUID=report.StudyInstanceUID, ReferencedSeriesSequence=series)
    ]
    report.CodingSchemeIdentificationSequence = [
        dataset_with(CodingSchemeDesignator=terms.OWN_SCHEME, CodingSchemeName=PRODUCT)
    ]
    report.VerificationFlag, report.PreliminaryFlag = "UNVERIFIED", "PRELIMINARY"
    report.PerformedProcedureCodeSequence, report.ReferencedPerformedProcedureStepSequence = [], []
    return report
