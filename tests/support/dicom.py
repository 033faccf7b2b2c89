"""Writing an image as DICOM, in the ways that scanners and archives do."""

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, generate_uid

from custom_nets.ct.frames import affine_of

PATIENT_NAME, PATIENT_ID = "Phantom^Zoë", "PH-0042"


def dataset_with(**attributes):
    dataset = pydicom.Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def _decimals(values):
    return [f"{value:.6f}" for value in values]


def slices_of(image, seriesuid=None):
    """One data set a slice, lowest first."""
    affine, spacing = affine_of(image), image.GetSpacing()
    shared = {
        "SpecificCharacterSet": "ISO_IR 100",
        "PatientName": PATIENT_NAME,
        "PatientID": PATIENT_ID,
        "StudyInstanceUID": generate_uid(),
        "SeriesInstanceUID": seriesuid or generate_uid(),
        "FrameOfReferenceUID": generate_uid(),
        "SOPClassUID": CTImageStorage,
        "Modality": "CT",
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "ImageOrientationPatient": _decimals((affine[:3, :2] / spacing[:2]).T.ravel()),
        "PixelSpacing": _decimals(spacing[1::-1]),
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
    }
    slices = []
    for index, pixels in enumerate(sitk.GetArrayFromImage(image)):
        position = _decimals((affine @ [0, 0, index, 1])[:3])
        dataset = dataset_with(**shared, InstanceNumber=index + 1, ImagePositionPatient=position)
        dataset.file_meta = pydicom.FileMetaDataset(dataset_with(TransferSyntaxUID=ExplicitVRLittleEndian))
        dataset.set_pixel_data((pixels + 1024).astype(np.int16), "MONOCHROME2", 16)
        slices.append(dataset)
    return slices


def write_slices(slices, folder, name="{:04}.dcm"):
    for index, dataset in enumerate(slices):
        path = folder / name.format(index)
        path.parent.mkdir(parents=True, exist_ok=True)
        dataset.save_as(path, enforce_file_format=True)
    return folder


def enhanced(slices):
    """The slices as one enhanced multi-frame file."""
    first, pixels = slices[0], np.stack([dataset.pixel_array for dataset in slices])
    first.SOPClassUID = EnhancedCTImageStorage
    first.SharedFunctionalGroupsSequence = [
        dataset_with(
            PlaneOrientationSequence=[dataset_with(ImageOrientationPatient=first.ImageOrientationPatient)],
            PixelMeasuresSequence=[dataset_with(PixelSpacing=first.PixelSpacing)],
            PixelValueTransformationSequence=[dataset_with(RescaleSlope=1, RescaleIntercept=-1024, RescaleType="HU")],
        )
    ]
    first.PerFrameFunctionalGroupsSequence = [
        dataset_with(PlanePositionSequence=[dataset_with(ImagePositionPatient=dataset.ImagePositionPatient)])
        for dataset in slices
    ]
    for keyword in (
        "ImagePositionPatient",
        "ImageOrientationPatient",
        "PixelSpacing",
        "RescaleSlope",
        "RescaleIntercept",
    ):
        del first[keyword]
    first.set_pixel_data(pixels, "MONOCHROME2", 16)
    return [first]
