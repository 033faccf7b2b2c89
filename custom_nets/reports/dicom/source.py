"""What a SEG and an SR need to know of the CT series. An SR's image library holds it all, so no scan is read twice."""

from dataclasses import dataclass, replace

import numpy as np
from highdicom import UID, PatientSexValues
from pydicom import Dataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage
from pydicom.valuerep import DA, TM

from custom_nets.ct.dicom_headers import Slice
from custom_nets.errors import InputError
from custom_nets.reports.dicom.items import dataset_with

# Type 2 attributes: an object must have them, empty or not, and anonymisers remove them.
PATIENT_AND_STUDY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
# Anonymisers also leave values such as 00000000, which highdicom refuses to copy.
PARSERS = {"PatientBirthDate": DA, "StudyDate": DA, "StudyTime": TM, "PatientSex": PatientSexValues}


@dataclass(frozen=True)
class Image:
    """A CT slice to refer to. `frame` counts from 1 in a multi-frame file, and `position` is its first pixel's."""

    sop_class: str
    sop_instance: str
    frame: int | None
    position: tuple[float, ...]

    def reference(self) -> Dataset:
        return dataset_with(
            ReferencedSOPClassUID=self.sop_class,
            ReferencedSOPInstanceUID=self.sop_instance,
            ReferencedFrameNumber=self.frame,
        )


@dataclass(frozen=True)
class Source:
    """A CT series.

    Attributes:
        study: any data set of its study, from which the patient and the study are copied.
        shape: rows and columns.
        steps: (3, 2) world steps to the next column and to the next row.
        images: the slices that the findings lie on.
    """

    study: Dataset
    series: str
    frame_of_reference: str
    shape: tuple[int, int]
    steps: np.ndarray
    images: list[Image]

    @classmethod
    def of(cls, slices: list[Slice]) -> "Source":
        files = {one.path: one for one in slices}
        headers = {path: one.header() for path, one in files.items()}
        images = [_image(one, headers[one.path]) for one in slices]
        study = _mended(headers[slices[0].path])
        study.SOPClassUID = images[0].sop_class
        if not study.get("SeriesInstanceUID"):
            raise InputError("the series has no SeriesInstanceUID to refer to")
        if len({(one.sop_instance, one.frame) for one in images}) < len(images):
            raise InputError("several slices have the same SOPInstanceUID, so none can be referred to")
        frame_of_reference = study.get("FrameOfReferenceUID") or UID()
        return cls(study, study.SeriesInstanceUID, frame_of_reference, slices[0].shape, slices[0].steps, images)

    @property
    def pixel_mm(self) -> np.ndarray:
        """The distance to the next column and to the next row."""
        return np.linalg.norm(self.steps, axis=0)

    @property
    def cosines(self) -> np.ndarray:
        """(6,) as in ImageOrientationPatient."""
        return (self.steps / self.pixel_mm).T.ravel()


def instances(images: list[Image]) -> list[Dataset]:
    """A reference to each file that holds one of the images."""
    return [one.reference() for one in dict.fromkeys(replace(one, frame=None, position=()) for one in images)]


def _image(one: Slice, header: Dataset) -> Image:
    multi_frame = "PerFrameFunctionalGroupsSequence" in header
    sop_class = header.get("SOPClassUID") or (EnhancedCTImageStorage if multi_frame else CTImageStorage)
    sop_instance = header.get("SOPInstanceUID") or header.file_meta.get("MediaStorageSOPInstanceUID")
    if not sop_instance:
        raise InputError("a slice has no SOPInstanceUID to refer to")
    return Image(sop_class, sop_instance, one.frame + 1 if multi_frame else None, tuple(one.position.tolist()))


def _mended(header: Dataset) -> Dataset:
    header.decode()
    for keyword in PATIENT_AND_STUDY:
        header.setdefault(keyword, "")
    header.StudyInstanceUID = header.get("StudyInstanceUID") or UID()
    for keyword, parse in PARSERS.items():
        try:
            parse(str(header[keyword].value))
        except ValueError:
            header[keyword].value = ""
    return header
