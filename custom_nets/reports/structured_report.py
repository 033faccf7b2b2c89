"""Findings as a DICOM measurement report (TID 1500). Needs the extra `dicom`."""

import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pydicom
from highdicom import UID, PatientSexValues, sr
from pydicom.sr.codedict import codes
from pydicom.valuerep import DA, TM

from custom_nets.ct.dicom_headers import Slice
from custom_nets.ct.location import nearest_slice

PRODUCT = "Nodule Zoo"
DEVICE_UID = "2.25.163279804120391754026218645306147719021"
SERIES_NUMBER = 9001
# Type 2 attributes: a report must have them, empty or not, and anonymisers remove them.
PATIENT_AND_STUDY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)


def write_structured_report(slices: list[Slice], nodules: np.ndarray, model: str, path: Path) -> None:
    """One measurement group for each of the (N, 5) marks in world millimetres, drawn on its nearest slice."""
    algorithm = sr.AlgorithmIdentification(PRODUCT, version("nodule-zoo"), parameters=[f"model={model}"])
    shown_on = [nearest_slice(slices, nodule[:3]) for nodule in nodules]
    with warnings.catch_warnings(action="ignore"):  # about the source's own values, which are copied as they are
        sources = {one.path: _source(one) for one in shown_on or slices[:1]}
        groups = [
            _finding(number, nodule, one, sources[one.path], algorithm)
            for number, (nodule, one) in enumerate(zip(nodules, shown_on, strict=True), 1)
        ]
        device = sr.ObserverContext(codes.DCM.Device, sr.DeviceObserverIdentifyingAttributes(DEVICE_UID, name=PRODUCT))
        content = sr.MeasurementReport(
            sr.ObservationContext(observer_device_context=device),
            procedure_reported=codes.LN.CTUnspecifiedBodyRegion,
            imaging_measurements=groups or [_no_finding(sources[slices[0].path])],
            title=codes.DCM.ImagingMeasurementReport,
        )
        report = sr.ComprehensiveSR(
            list(sources.values()),
            content,
            series_instance_uid=UID(),
            series_number=SERIES_NUMBER,
            sop_instance_uid=UID(),
            instance_number=1,
            manufacturer=PRODUCT,
            is_complete=True,
            is_verified=False,
            series_description="Possible lung nodules: unverified algorithm output",
            specific_character_set="ISO_IR 192",
        )
        report.save_as(path)


def _source(one: Slice) -> pydicom.Dataset:
    dataset = one.header()
    dataset.decode()
    for keyword in PATIENT_AND_STUDY:
        dataset.setdefault(keyword, "")
    dataset.setdefault("StudyInstanceUID", UID())
    # Anonymisers also leave values such as 00000000, which highdicom refuses to copy.
    for keyword, parse in {
        "PatientBirthDate": DA,
        "StudyDate": DA,
        "StudyTime": TM,
        "PatientSex": PatientSexValues,
    }.items():
        try:
            parse(str(dataset[keyword].value))
        except ValueError:
            dataset[keyword].value = ""
    return dataset


def _finding(
    number: int, nodule: np.ndarray, shown_on: Slice, source: pydicom.Dataset, algorithm: sr.AlgorithmIdentification
) -> sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    # SCOORD counts columns and rows from the corner of the first pixel.
    centre = np.linalg.lstsq(shown_on.steps, nodule[:3] - shown_on.position)[0] + 0.5
    rim = np.add(centre, [nodule[3] / 2 / np.linalg.norm(shown_on.steps[:, 0]), 0])
    frames = [shown_on.frame + 1] if "PerFrameFunctionalGroupsSequence" in source else None
    image = sr.SourceImageForRegion(source.SOPClassUID, source.SOPInstanceUID, frames)
    percent = sr.CodedConcept("%", "UCUM", "percent")
    return sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(UID(), f"Nodule {number}"),
        referenced_region=sr.ImageRegion(sr.GraphicTypeValues.CIRCLE, np.stack([centre, rim]), image),
        finding_type=codes.SCT.Nodule,
        finding_sites=[sr.FindingSite(codes.SCT.Lung)],
        algorithm_id=algorithm,
        measurements=[
            sr.Measurement(codes.SCT.Diameter, round(float(nodule[3]), 1), codes.UCUM.Millimeter),
            sr.Measurement(codes.DCM.CertaintyOfFinding, round(100 * float(nodule[4]), 1), percent),
        ],
    )


def _no_finding(source: pydicom.Dataset) -> sr.MeasurementsAndQualitativeEvaluations:
    return sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(UID(), "No nodule reached the threshold"),
        qualitative_evaluations=[
            sr.QualitativeEvaluation(
                codes.DCM.CADProcessingAndFindingsSummary, codes.DCM.AllAlgorithmsSucceededWithoutFindings
            )
        ],
        source_images=[sr.SourceImageForMeasurementGroup(source.SOPClassUID, source.SOPInstanceUID)],
    )
