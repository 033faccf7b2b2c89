"""What a DICOM file's header says of the CT slices in it."""

import struct
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.uid import CTImageStorage, MediaStorageDirectoryStorage

from custom_nets.errors import InputError


@dataclass(frozen=True)
class Slice:
    """One frame of a CT file.

    Attributes:
        frame: its index within the file.
        number: what a viewer calls it: the InstanceNumber, or the frame's number.
        position: (3,) world position of its first pixel.
        steps: (3, 2) world steps to the next column and to the next row.
        shape: rows and columns.
    """

    path: Path
    frame: int
    number: int | None
    position: np.ndarray
    steps: np.ndarray
    shape: tuple[int, int]

    def header(self) -> pydicom.Dataset:
        """A fresh copy of its file's data set, without the pixels. Use this, since `path` may lie within a zip."""
        return pydicom.dcmread(self.path, stop_before_pixels=True, force=True)


@dataclass(frozen=True)
class Header:
    """`slices` is empty for anything but a positioned CT image; `kind` then says what the file is."""

    seriesuid: str
    patient: str
    kind: str
    slices: list[Slice]


def read_header(path: Path) -> Header | None:
    """The header of a DICOM file, or None for any other file."""
    named_dicom = path.suffix.lower() in (".dcm", ".ima")
    bare = False
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            bare = file.peek(2)[:2] == b"\x08\x00"  # old archives omit the preamble
            dataset = pydicom.dcmread(file, stop_before_pixels=True, force=named_dicom or bare)
            if dataset.file_meta.get("MediaStorageSOPClassUID") == MediaStorageDirectoryStorage:
                return None
            header = Header(
                str(dataset.SeriesInstanceUID),
                str(dataset.get("PatientID", "")),
                _kind(dataset),
                _slices(path, dataset),
            )
            syntax = dataset.file_meta.get("TransferSyntaxUID")
            if header.slices and not (syntax and (syntax.is_compressed or syntax.is_deflated)):
                pixel_bytes = len(header.slices) * dataset.Rows * dataset.Columns * dataset.BitsAllocated // 8
                if path.stat().st_size - file.tell() < pixel_bytes:  # GDCM would fill the rest with zeros
                    raise EOFError
            return header
    except InvalidDicomError:
        return None
    except (OSError, EOFError, ValueError, TypeError, AttributeError, IndexError, NotImplementedError,
            struct.error, BytesLengthException) as error:  # fmt: skip
        if bare and not named_dicom:
            return None
        raise InputError(f"{path} is a truncated or damaged DICOM file. Copy it again, or remove it.") from error


def _kind(dataset: pydicom.Dataset) -> str:
    if "LOCALIZER" in (dataset.get("ImageType") or ()):
        return "scout"
    return str(dataset.get("Modality") or ("CT" if dataset.get("SOPClassUID") == CTImageStorage else "unknown"))


def _frame_group(dataset: pydicom.Dataset, frame: int, name: str) -> Any:
    """Where a frame's attributes stand: in a functional group of an enhanced file, else in the data set itself."""
    if "PerFrameFunctionalGroupsSequence" not in dataset:
        return dataset
    own = dataset.PerFrameFunctionalGroupsSequence[frame]
    return (own if name in own else dataset.SharedFunctionalGroupsSequence[0])[name][0]


def _slices(path: Path, dataset: pydicom.Dataset) -> list[Slice]:
    frames = len(dataset.get("PerFrameFunctionalGroupsSequence", ()))
    is_slice = (
        frames
        or ("ImagePositionPatient" in dataset and "PixelSpacing" in dataset)
        or dataset.get("SOPClassUID") == CTImageStorage
    )
    if _kind(dataset) != "CT" or not is_slice or dataset.get("SamplesPerPixel", 1) != 1:
        return []
    shape = (int(dataset.Rows), int(dataset.Columns))
    if not frames and not dataset.get("ImagePositionPatient"):
        return []
    slices = []
    for frame in range(max(frames, 1)):
        position = _frame_group(dataset, frame, "PlanePositionSequence").ImagePositionPatient
        cosines = _frame_group(dataset, frame, "PlaneOrientationSequence").ImageOrientationPatient
        between_rows, between_columns = _frame_group(dataset, frame, "PixelMeasuresSequence").PixelSpacing
        steps = np.array(cosines, float).reshape(2, 3).T * [float(between_columns), float(between_rows)]
        number = frame + 1 if frames else dataset.get("InstanceNumber")
        slices.append(Slice(path, frame, number and int(number), np.array(position, float).reshape(3), steps, shape))
    return slices
