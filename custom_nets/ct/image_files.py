"""NIfTI, MetaImage and NRRD files."""

import logging
import math
import os
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import SimpleITK as sitk
from nibabel.filebasedimages import ImageFileError
from nibabel.openers import ImageOpener
from nibabel.spatialimages import HeaderDataError

from custom_nets.ct.checks import check_geometry
from custom_nets.ct.frames import RAS_TO_LPS, affine_of, image_from
from custom_nets.errors import InputError
from custom_nets.files import atomic

logger = logging.getLogger(__name__)

ENDINGS = (".nii.gz", ".nii", ".mhd", ".mha", ".nrrd", ".nhdr", ".hdr")
DETACHED = (".mhd", ".nhdr", ".hdr")
MM_PER_NIFTI_UNIT = {1: 1000.0, 3: 0.001}
BEST_COMPRESSION = 1100  # deflate cannot reach it
READ_ERRORS = (RuntimeError, OSError, EOFError, ValueError, zlib.error, ImageFileError, HeaderDataError)
_NOT_RAW = re.compile(rb"CompressedData *= *T|BinaryData *= *F|encoding: *+(?!raw)", re.IGNORECASE)
_SEVERAL_DATA_FILES = re.compile(rb"(ElementDataFile *=|data ?file:) *(LIST|.*%)")
_THREE_SPACINGS = re.compile(
    rb"^[ \t]*(Element(Spacing|Size) *=|(space ?directions|spacings):)([^\n\d]*+[\d.]++){3}",
    re.MULTILINE | re.IGNORECASE,
)


def image_id(path: Path) -> str | None:
    """The file's name without its ending, or None if that is no image's ending."""
    return next((path.name[: -len(ending)] for ending in ENDINGS if path.name.lower().endswith(ending)), None)


def _is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz", ".hdr"))


def _text_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**16)


def stored_files(path: Path) -> list[Path]:
    """An image file, and the data file that it names if it is only a header. Absent ones are left out."""
    files = [path]
    if path.suffix.lower() == ".hdr":
        files.append(path.with_suffix(".IMG" if path.suffix.isupper() else ".img"))
    elif path.suffix.lower() in DETACHED:
        with suppress(OSError):  # reading it will say why
            named = re.findall(rb"^(?:ElementDataFile *=|data ?file:) *(.+?)\s*$", _text_header(path), re.MULTILINE)
            files += [path.parent / os.fsdecode(name) for name in named]
    return [file for file in files if os.path.isfile(file)]  # noqa: PTH113


def itk_path(path: Path) -> str:
    """SimpleITK aborts the whole process on a path that is not UTF-8."""
    if not re.search("[\udc80-\udcff]", str(path)):
        return str(path)
    raise InputError(f"The path {bytes(path)!r} is not UTF-8. Rename the file or its folder.")


def read_image(path: Path, is_mask: bool = False) -> sitk.Image:
    """A mask may be tiny, and may have a component for each layer, as Slicer saves segments that overlap."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    try:
        return _read_nifti(path, is_mask) if _is_nifti(path) else _read_itk(path, is_mask)
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from error
    except READ_ERRORS as error:
        detached = path.suffix.lower() in DETACHED
        cause = (
            "its data file (.raw, .zraw or .img) is missing or truncated" if detached else "it is truncated or damaged"
        )
        raise InputError(f"{path} cannot be read: {cause}. Copy or export it again.") from error


def _read_nifti(path: Path, is_mask: bool) -> sitk.Image:
    """Through nibabel, because ITK refuses a sheared affine and reads a truncated file without a word."""
    nifti = nibabel.load(path, mmap=False)
    if not isinstance(nifti, nibabel.Nifti1Pair) or not (nifti.header["sform_code"] or nifti.header["qform_code"]):
        raise InputError(f"{path} states no orientation (no sform or qform). Convert it again from the original scan.")
    affine = _nifti_affine(path, nifti.header)
    check_geometry(str(path), nifti.shape, affine, is_mask)
    proxy: Any = nifti.dataobj
    _check_length(path, math.prod(nifti.shape) * proxy.dtype.itemsize, compressed=path.suffix.lower() == ".gz")
    scaled = (proxy.slope, proxy.inter) != (1, 0) or proxy.dtype.kind == "f"
    voxels = np.asarray(proxy, np.float32 if scaled else proxy.dtype.newbyteorder("="))
    return image_from(voxels.reshape(nifti.shape[:3], order="F").T, affine)


def _nifti_affine(path: Path, header: Any) -> np.ndarray:
    """Where sform and qform differ by more than the shear that a qform cannot hold, it is the one that ITK takes."""
    if not header["sform_code"]:
        with ImageOpener(str(path)) as file:  # nibabel has put 1 for a spacing of 0
            _check_spacing(path, type(header).from_fileobj(file, check=False)["pixdim"][1:4].all())
    elif header["qform_code"]:
        unsheared = header.copy()
        unsheared.set_qform(header.get_sform())
        if not np.allclose(unsheared.get_qform(), header.get_qform(), atol=2e-3):
            logger.warning("The sform and the qform of %s disagree. It is placed as ITK and 3D Slicer place it.", path)
            return _itk_header(path)[1]
    affine = RAS_TO_LPS @ header.get_best_affine()
    affine[:3] *= MM_PER_NIFTI_UNIT.get(int(header["xyzt_units"]) & 7, 1)
    return affine


def _check_spacing(path: Path, stated: bool) -> None:
    if not stated:
        raise InputError(f"{path} states no spacing, so every size would be wrong. Convert it again from the original.")


def _check_length(path: Path, claimed_bytes: int, compressed: bool) -> None:
    """Both readers would fill that much memory before they found the file too short."""
    if claimed_bytes > sum(file.stat().st_size for file in stored_files(path)) * (
        BEST_COMPRESSION if compressed else 1
    ):
        raise EOFError


def _itk_header(path: Path) -> tuple[sitk.ImageFileReader, np.ndarray]:
    reader = sitk.ImageFileReader()
    reader.SetFileName(itk_path(path))
    reader.ReadImageInformation()
    affine, axes = np.eye(4), reader.GetDimension()
    if axes >= 3:
        affine[:3, :3] = (np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing())[:3, :3]
        affine[:3, 3] = reader.GetOrigin()[:3]
    return reader, affine


def _read_itk(path: Path, is_mask: bool) -> sitk.Image:
    text = _text_header(path)
    reader, affine = _itk_header(path)
    size, components = reader.GetSize(), reader.GetNumberOfComponents()
    check_geometry(str(path), size if components == 1 or is_mask else (*size, components), affine, is_mask)
    _check_spacing(path, _THREE_SPACINGS.search(text) is not None)
    if not _SEVERAL_DATA_FILES.search(text):
        voxel_bytes = sitk.Image([1, 1], reader.GetPixelID(), components).GetSizeOfPixelComponent() * components
        _check_length(path, math.prod(size) * voxel_bytes, compressed=_NOT_RAW.search(text) is not None)
    image = reader.Execute()
    return image if len(size) == 3 else image[:, :, :, 0]


def write_image(image: sitk.Image, path: Path) -> None:
    """Write a single-file format, chosen by the ending."""
    if image_id(path) is None or path.suffix.lower() in DETACHED:
        raise InputError(f"Cannot write {path}: give it the ending .nii.gz, .nii, .mha or .nrrd.")
    with atomic(path) as partial:
        if _is_nifti(path):
            nifti = nibabel.Nifti1Image(sitk.GetArrayViewFromImage(image).T, RAS_TO_LPS @ affine_of(image))
            nifti.header.set_xyzt_units("mm")
            nibabel.save(nifti, partial)
        else:
            sitk.WriteImage(image, str(partial), useCompression=True)
