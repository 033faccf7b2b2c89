"""The pixels of DICOM slices, in Hounsfield units."""

import os
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import CTImageStorage, ExplicitVRBigEndian, ImplicitVRLittleEndian

from custom_nets.ct.dicom_headers import PARSE_ERRORS, Slice, damaged
from custom_nets.ct.frames import AIR_HU
from custom_nets.ct.input_files import InputFile

DECODERS = min(4, os.cpu_count() or 1)
DENSEST_HU = 3071
_INT16 = np.iinfo(np.int16)
_SAMPLES_TO_SIGNEDNESS = slice(0x00280002, 0x00280104)


def read_pixels(slices: list[Slice]) -> np.ndarray:
    """(slices, rows, columns) int16 Hounsfield units, each slice by its own rescale."""
    hu, by_file = np.empty((len(slices), *slices[0].shape), np.int16), defaultdict(list)
    for index, one in enumerate(slices):
        by_file[one.file].append((index, one))

    def fill(file: InputFile) -> None:
        stored, padding = _stored_values(file)
        for index, one in by_file[file]:
            slope, intercept = np.array(one.rescale or (1, 0), np.float32)
            values = stored[one.frame] * slope
            values += intercept
            hu[index] = np.rint(values, values).clip(_INT16.min, _INT16.max, values)
            if padding is not None and padding * slope + intercept > DENSEST_HU:
                hu[index][stored[one.frame] == padding] = AIR_HU

    # Unzipping and decoding take most of the time, and both release the interpreter's lock.
    with warnings.catch_warnings(action="ignore"), ThreadPoolExecutor(DECODERS) as pool:
        list(pool.map(fill, by_file))
    return hu


def _stored_values(file: InputFile) -> tuple[np.ndarray, int | None]:
    """(frames, rows, columns) as stored, and the value that pads them."""
    try:
        with file.open() as stream:
            dataset = pydicom.dcmread(BytesIO(stream.read()), force=True)
            syntax = dataset.file_meta.get("TransferSyntaxUID") or ImplicitVRLittleEndian
            shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
            stored = _decompressed(dataset) if syntax.is_compressed else _native(dataset, syntax, shape)
            return stored.reshape(shape), dataset.get("PixelPaddingValue")
    except (*PARSE_ERRORS, RuntimeError) as error:
        raise damaged(file.path) from error


def _native(dataset: pydicom.Dataset, syntax: str, shape: tuple[int, ...]) -> np.ndarray:
    order, sign = ">" if syntax == ExplicitVRBigEndian else "<", "i" if dataset.PixelRepresentation else "u"
    stored = np.frombuffer(dataset.PixelData, f"{order}{sign}{dataset.BitsAllocated // 8}", np.prod(shape))
    unused = dataset.BitsAllocated - dataset.BitsStored  # these bits may hold an overlay, or lack the sign
    return stored << unused >> unused if unused else stored


def _decompressed(dataset: pydicom.Dataset) -> np.ndarray:
    """Through ITK, from a copy of the pixels alone: it would use one rescale for all frames, and invert MONOCHROME1."""
    bare = dataset[_SAMPLES_TO_SIGNEDNESS]
    bare.file_meta, bare.preamble = dataset.file_meta, bytes(128)
    bare.SOPClassUID = bare.file_meta.MediaStorageSOPClassUID = CTImageStorage
    bare.PhotometricInterpretation = "MONOCHROME2"
    bare.add(dataset["PixelData"])
    with TemporaryDirectory() as scratch:
        bare.save_as(Path(scratch, "pixels.dcm"))
        return sitk.GetArrayFromImage(sitk.ReadImage(Path(scratch, "pixels.dcm"), imageIO="GDCMImageIO"))
