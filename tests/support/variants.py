"""The same chest as people really store it. Each function takes an image and a folder, and returns what to read."""

import nibabel
import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from custom_nets.ct.frames import RAS_TO_LPS, affine_of, image_from
from custom_nets.ct.image_files import write_image
from tests.support.dicom import enhanced, slices_of, write_slices
from tests.support.phantoms import with_voxels


def saved(image, folder, name="scan.mha"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(folder / name))
    return folder / name


def regridded(image, matrix):
    """The same anatomy on a grid whose axes are turned or sheared by `matrix` about the image's centre."""
    affine, middle = affine_of(image), (np.array(image.GetSize()) - 1) / 2
    centre = affine[:3, :3] @ middle + affine[:3, 3]
    affine[:3, :3] = matrix @ affine[:3, :3]
    affine[:3, 3] = centre - affine[:3, :3] @ middle
    return sitk.Resample(image, image_from(sitk.GetArrayFromImage(image), affine), defaultPixelValue=-1000)


def four_axes(image, folder):
    voxels = sitk.GetArrayFromImage(image).T[..., None].astype(np.float32)
    nibabel.save(nibabel.Nifti1Image(voxels, RAS_TO_LPS @ affine_of(image)), folder / "scan.nii")
    return folder / "scan.nii"


def sheared_nifti(image, folder):
    write_image(regridded(image, np.array([[1, 0.03, 0], [0, 1, 0.05], [0, 0, 1]])), folder / "scan.nii")
    return folder / "scan.nii"


def shuffled_dicom(image, folder):
    slices = slices_of(image)
    for number, dataset in enumerate(reversed(slices)):
        dataset.InstanceNumber = number
    return write_slices([slices[index] for index in np.random.default_rng(0).permutation(len(slices))], folder)


def nested_dicom(image, folder):
    slices = slices_of(image)
    write_slices(slices[::2], folder / "a/b", "IM{}")
    write_slices(slices[1::2], folder / "a/c", "1.2.{}")
    for name, content in (
        ("notes.txt", b"hello"),
        ("a/b/empty", b""),
        ("a/b/._IM0.dcm", b"x"),
        ("a/x.bin", bytes(999)),
    ):
        (folder / name).write_bytes(content)
    return folder


def repeated_slices(image, folder):
    slices = slices_of(image)
    return write_slices(slices + slices[20:23], folder)


def with_scout_and_radiograph(image, folder):
    slices = slices_of(image)
    (scout,), (radiograph,) = slices_of(image[:, :, :1], slices[0].SeriesInstanceUID), slices_of(image[:, :, :1])
    scout.ImageType, scout.ImageOrientationPatient = ["ORIGINAL", "PRIMARY", "LOCALIZER"], [1, 0, 0, 0, 0, -1]
    radiograph.Modality = "DX"
    return write_slices([scout, radiograph, *slices], folder)


def jpeg_ls(image, folder):
    slices = slices_of(image)
    for dataset in slices:
        dataset.compress("1.2.840.10008.1.2.4.80")
    return write_slices(slices, folder)


def jpeg_2000(image, folder):
    slices = slices_of(image)
    for dataset in slices:
        dataset.compress("1.2.840.10008.1.2.4.90")
    return write_slices(slices, folder)


def padded_with(value):
    def write(image, folder):
        voxels = sitk.GetArrayFromImage(image)
        y, x = np.ogrid[-1 : 1 : voxels.shape[1] * 1j, -1 : 1 : voxels.shape[2] * 1j]
        voxels[:, x**2 + y**2 > 1.05] = value
        return saved(with_voxels(image, voxels), folder)

    return write


def neck_to_pelvis(image, folder):
    """With gas in the bowel, and a foam table behind the back."""
    voxels = sitk.GetArrayFromImage(image)
    solid = np.where(voxels[-1] < -500, voxels[-1], 30)
    abdomen = np.repeat(solid[None], 200, 0)
    _, rows, columns = abdomen.shape
    abdomen[40:110, rows // 3 : rows // 2, columns // 3 : 2 * columns // 3] = -1000
    voxels = np.concatenate([abdomen, voxels, np.repeat(solid[None], 60, 0)])
    table = np.pad(np.full((len(voxels), 40, columns - 6), -930), [(0, 0), (3, 3), (3, 3)], constant_values=100)
    affine = affine_of(image)
    affine[:3, 3] -= 200 * affine[:3, 2]
    return saved(image_from(np.concatenate([voxels, table], 1).astype(np.int16), affine), folder)


SAME_VOXELS = {
    "dicom": lambda image, folder: write_slices(slices_of(image), folder),
    "nifti": lambda image, folder: saved(image, folder, "scan.nii.gz"),
    "metaimage": lambda image, folder: saved(image, folder, "scan.mhd"),
    "nrrd": lambda image, folder: saved(image, folder, "scan.nrrd"),
    "flipped_in_plane": lambda image, folder: saved(sitk.DICOMOrient(image, "RAS"), folder, "scan.mhd"),
    "feet_first": lambda image, folder: write_slices(slices_of(sitk.DICOMOrient(image, "RPI")), folder),
    "prone": lambda image, folder: write_slices(slices_of(sitk.DICOMOrient(image, "RAS")), folder),
    "other_axis_order": lambda image, folder: saved(sitk.DICOMOrient(image, "SLA"), folder, "scan.nii"),
    "four_axes": four_axes,
    "shuffled_dicom": shuffled_dicom,
    "nested_dicom": nested_dicom,
    "repeated_slices": repeated_slices,
    "scout_and_radiograph": with_scout_and_radiograph,
    "jpeg_ls": jpeg_ls,
    "jpeg_2000": jpeg_2000,
    "enhanced": lambda image, folder: write_slices(enhanced(slices_of(image)[::-1]), folder),
    "padding_2048": padded_with(-2048),
    "padding_3024": padded_with(-3024),
    "extra_air": lambda image, folder: saved(sitk.ConstantPad(image, (86, 0, 0), (0, 0, 0), -1000), folder),
    "neck_to_pelvis": neck_to_pelvis,
    "other_scripts_dicom": lambda image, folder: write_slices(slices_of(image), folder / "肺 CT é", "срез {}.dcm"),
    "other_scripts_file": lambda image, folder: saved(image, folder, "肺 CT é/мой скан.mhd"),
}
OTHER_VOXELS = {
    "oblique": lambda image, folder: saved(
        regridded(image, Rotation.from_rotvec([0.05, -0.04, 0.07]).as_matrix()), folder
    ),
    "sheared_nifti": sheared_nifti,
    "tilted_gantry": lambda image, folder: write_slices(
        slices_of(regridded(image, np.array([[1, 0, 0], [0, np.cos(0.2), 0], [0, np.sin(0.2), 1]]))), folder
    ),
    "missing_slices": lambda image, folder: write_slices(
        [one for index, one in enumerate(slices_of(image)) if index not in (5, 6, 30)], folder
    ),
}


def slab(image, centre):
    middle = image.TransformPhysicalPointToIndex(centre.tolist())[2]
    return image[:, :, middle - 8 : middle + 12]


def right_lung(image):
    return image[: int(0.42 * image.GetSize()[0])]
