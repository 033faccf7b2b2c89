"""What a DICOM file's header says of the CT slices in it."""

import struct
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.uid import (
    CTImageStorage,
    EnhancedCTImageStorage,
    LegacyConvertedEnhancedCTImageStorage,
    MediaStorageDirectoryStorage,
)

from custom_nets.ct.dicom_kinds import CAPTURE, CT, kind_of, text_of
from custom_nets.ct.input_files import ZIP_ERRORS, InputFile
from custom_nets.errors import InputError

PARSE_ERRORS = (OSError, EOFError, ValueError, TypeError, AttributeError, LookupError, struct.error,
                BytesLengthException, *ZIP_ERRORS)  # fmt: skip
_CT_OR_NO_CLASS = ("", CTImageStorage, EnhancedCTImageStorage, LegacyConvertedEnhancedCTImageStorage)
_SERIES_GROUP = 0x00200000


@dataclass(frozen=True, eq=False)
class Slice:
    """One frame of a CT file.

    Attributes:
        frame: its index within the file.
        number: what a viewer calls it: the InstanceNumber, or the frame's number.
        position: (3,) world position of its first pixel.
        steps: (3, 2) world steps to the next column and to the next row.
        shape: rows and columns.
        rescale: the slope and intercept that give Hounsfield units, if it states them.
        acquisition: its AcquisitionNumber.
    """

    file: InputFile
    frame: int
    number: int | None
    position: np.ndarray
    steps: np.ndarray
    shape: tuple[int, int]
    rescale: tuple[float, float] | None
    acquisition: str

    @property
    def path(self) -> Path:
        return self.file.path

    def header(self) -> pydicom.Dataset:
        """A fresh copy of its file's data set, without the pixels. Use this, since `path` may lie within a zip."""
        with self.file.open() as stream:
            return pydicom.dcmread(stream, stop_before_pixels=True, force=True)


@dataclass(frozen=True)
class Header:
    """A DICOM file. Anonymisers may leave any of its ids empty.

    Attributes:
        kind: CT for a cross-section in Hounsfield units, or else what it is instead.
        slices: its frames, if it is CT and states where they lie.
    """

    file: InputFile
    seriesuid: str
    series_number: str
    study: str
    patient: str
    kind: str
    frames: int
    slices: list[Slice]


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is a truncated or damaged DICOM file. Copy it again, or remove it.")


def read_header(file: InputFile) -> Header | None:
    """The header of a DICOM file, or None for any other file."""
    sure = file.path.suffix.lower() in (".dcm", ".ima")
    try:
        with warnings.catch_warnings(action="ignore"), file.open() as stream:
            start = stream.read(132)
            sure |= start[128:] == b"DICM"
            if not sure and start[:2] not in (b"\x02\x00", b"\x08\x00"):  # old archives omit the preamble
                return None
            stream.seek(0)
            dataset = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
            sure |= "SOPClassUID" in dataset or "Modality" in dataset
            return _header(file, dataset) if sure else None
    except PermissionError as error:
        raise InputError(f"{file.path} cannot be read: {error.strerror}. Check its permissions.") from error
    except (*PARSE_ERRORS, InvalidDicomError) as error:
        if sure or isinstance(error, ZIP_ERRORS):
            raise damaged(file.path) from error
        return None


def _header(file: InputFile, dataset: pydicom.Dataset) -> Header | None:
    sop_class = text_of(dataset, "SOPClassUID") or text_of(dataset.file_meta, "MediaStorageSOPClassUID")
    if sop_class == MediaStorageDirectoryStorage:
        return None
    if max(map(int, dataset.keys()), default=0) < _SERIES_GROUP:
        raise EOFError
    kind, frames = kind_of(dataset), int(dataset.get("NumberOfFrames") or 1)
    slices = _slices(file, dataset, frames) if kind == CT else []
    if kind == CT and not slices:
        if sop_class not in _CT_OR_NO_CLASS:
            kind = CAPTURE
        elif "Rows" not in dataset:
            raise EOFError
    series, number = text_of(dataset, "SeriesInstanceUID"), text_of(dataset, "SeriesNumber")
    study, patient = text_of(dataset, "StudyInstanceUID"), text_of(dataset, "PatientID")
    return Header(file, series, number, study, patient, kind, frames, slices)


def _slices(file: InputFile, dataset: pydicom.Dataset, frames: int) -> list[Slice]:
    """Every frame, or none unless all are placed."""
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or []
    shared = dataset.get("SharedFunctionalGroupsSequence") or []
    if frames != max(len(per_frame), 1) or "Rows" not in dataset:
        return []

    def value(frame: int, group: str, keyword: str) -> Any:
        """An enhanced file keeps it in a functional group, the frame's own or a shared one."""
        groups = (one[group][0] for one in (*per_frame[frame : frame + 1], *shared) if one.get(group))
        return next(groups, dataset).get(keyword)

    slices, shape = [], (int(dataset.Rows), int(dataset.Columns))
    for frame in range(frames):
        position = value(frame, "PlanePositionSequence", "ImagePositionPatient")
        cosines = value(frame, "PlaneOrientationSequence", "ImageOrientationPatient")
        spacing = value(frame, "PixelMeasuresSequence", "PixelSpacing")
        if not (position and cosines and spacing):
            return []
        steps = np.array(cosines, float).reshape(2, 3).T * np.array(spacing, float)[::-1]
        position = np.array(position, float).reshape(3)
        if not np.isfinite(position).all() or not np.linalg.det(steps.T @ steps) > 0:
            return []
        slope, intercept = (
            value(frame, "PixelValueTransformationSequence", name) for name in ("RescaleSlope", "RescaleIntercept")
        )
        rescale = None if intercept in (None, "") else (float(slope or 1), float(intercept))
        number = frame + 1 if per_frame else dataset.get("InstanceNumber")
        acquisition = value(frame, "FrameContentSequence", "FrameAcquisitionNumber") or text_of(
            dataset, "AcquisitionNumber"
        )
        number = None if number in (None, "") else int(number)
        slices.append(Slice(file, frame, number, position, steps, shape, rescale, str(acquisition)))
    return slices
