"""NIfTI, MetaImage and NRRD files."""

import os
import re
import zlib
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import SimpleITK as sitk
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from custom_nets.ct.checks import check_geometry
from custom_nets.ct.frames import RAS_TO_LPS, affine_of, image_from
from custom_nets.errors import InputError
from custom_nets.files import atomic

ENDINGS = (".nii.gz", ".nii", ".mhd", ".mha", ".nrrd", ".nhdr")
DETACHED = (".mhd", ".nhdr")
MM_PER_NIFTI_UNIT = {1: 1000.0, 3: 0.001}


def image_id(path: Path) -> str | None:
    """The file's name without its ending, or None if that is no image's ending."""
    return next((path.name[: -len(ending)] for ending in ENDINGS if path.name.lower().endswith(ending)), None)


def _is_nifti(path: Path) -> bool:
    return path.name.lower().endswith((".nii", ".nii.gz"))


def stored_files(path: Path) -> list[Path]:
    """An image file, and the data file that it names if it is only a header. Absent ones are left out."""
    files = [path]
    if path.suffix.lower() in DETACHED and path.is_file():
        named = re.findall(rb"^(?:ElementDataFile *=|data ?file:) *(.+?)\s*$", path.read_bytes(), re.MULTILINE)
        files += [path.parent / os.fsdecode(name) for name in named]
    return [file for file in files if file.is_file()]


def itk_path(path: Path) -> str:
    """SimpleITK aborts the whole process on a path that is not UTF-8."""
    if not re.search("[\udc80-\udcff]", str(path)):
        return str(path)
    raise InputError(f"The path {bytes(path)!r} is not UTF-8. Rename the file or its folder.")


def read_image(path: Path) -> sitk.Image:
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    try:
        return _read_nifti(path) if _is_nifti(path) else _read_itk(path)
    except InputError:
        raise
    except (RuntimeError, OSError, EOFError, ValueError, zlib.error, ImageFileError, HeaderDataError) as error:
        detached = path.suffix.lower() in DETACHED
        cause = "its data file (.raw or .zraw) is missing or truncated" if detached else "it is truncated or damaged"
        raise InputError(f"{path} cannot be read: {cause}. Copy or export it again.") from error


def _read_nifti(path: Path) -> sitk.Image:
    """Through nibabel, because ITK refuses a sheared affine and reads a truncated file without a word."""
    nifti = nibabel.load(path, mmap=False)
    assert isinstance(nifti, nibabel.Nifti1Image)
    if not (nifti.header["sform_code"] or nifti.header["qform_code"]):
        raise InputError(f"{path} states no orientation (no sform or qform). Convert it again from the original scan.")
    affine = RAS_TO_LPS @ nifti.affine
    affine[:3] *= MM_PER_NIFTI_UNIT.get(int(nifti.header["xyzt_units"]) & 7, 1)
    check_geometry(str(path), nifti.shape, affine)
    proxy: Any = nifti.dataobj
    scaled = (proxy.slope, proxy.inter) != (1, 0) or proxy.dtype.kind == "f"
    voxels = np.asarray(proxy, np.float32 if scaled else proxy.dtype.newbyteorder("="))
    return image_from(voxels.reshape(nifti.shape[:3], order="F").T, affine)


def _read_itk(path: Path) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetFileName(itk_path(path))
    reader.ReadImageInformation()
    size, axes = reader.GetSize(), reader.GetDimension()
    affine = np.eye(4)
    if axes >= 3:
        affine[:3, :3] = (np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing())[:3, :3]
    components = reader.GetNumberOfComponents()
    check_geometry(str(path), size if components == 1 else (*size, components), affine)
    image = reader.Execute()
    return image if axes == 3 else image[:, :, :, 0]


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
