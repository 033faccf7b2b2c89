"""Each bad scan gives a message with its name and the cause, a failing status, and no result."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from tests.support.dicom import slices_of, write_slices
from tests.support.phantoms import phantom, with_voxels
from tests.support.running import nodules, python, read_marks
from tests.support.variants import jpeg_2000, jpeg_ls, saved


def changed(change):
    return lambda folder: saved(with_voxels(phantom(), change(sitk.GetArrayFromImage(phantom()))), folder, "scan.nii")


def padded_and_shifted(voxels):
    voxels[:, :12] = -2048
    return voxels + 1024


def dicom(change):
    def write(folder):
        slices = slices_of(phantom())
        return write_slices(change(slices) or slices, folder)

    return write


def lose_rescale(slices):
    for dataset in slices:
        del dataset.RescaleSlope, dataset.RescaleIntercept


def as_modality(modality):
    def change(slices):
        for dataset in slices:
            dataset.Modality = modality

    return change


def second_phase(slices):
    return slices + slices_of(phantom() + 5, slices[0].SeriesInstanceUID)


def truncated(write, name, keep=0.5):
    def truncate(folder):
        path, content = write(folder), (folder / name).read_bytes()
        (folder / name).write_bytes(content[: int(len(content) * keep)])
        return path

    return truncate


def file(name):
    return lambda folder: saved(phantom(), folder, name)


def without_raw(folder):
    saved(phantom(), folder, "scan.mhd").with_suffix(".raw").unlink()
    return folder / "scan.mhd"


def claiming(size, spacing):
    def write(folder):
        header = f"NDims = 3\nDimSize = {size}\nElementSpacing = {spacing}\n"
        (folder / "scan.mhd").write_text(header + "ElementType = MET_SHORT\nElementDataFile = a.raw\n")
        return folder / "scan.mhd"

    return write


def nifti(shape, affine):
    return lambda folder: (
        nibabel.save(nibabel.Nifti1Image(np.zeros(shape, np.int16), affine), folder / "a.nii") or folder
    )


NOT_HU = "not in Hounsfield units"
CASES = {
    "plus_1024": (changed(lambda hu: hu + 1024), NOT_HU),
    "plus_1024_with_padding": (changed(padded_and_shifted), NOT_HU),
    "0_to_1": (changed(lambda hu: (hu - hu.min()) / np.ptp(hu)), NOT_HU),
    "0_to_255": (changed(lambda hu: ((hu - hu.min()) / np.ptp(hu) * 255).astype(np.uint8)), NOT_HU),
    "lost_rescale": (dicom(lose_rescale), NOT_HU),
    "nan": (changed(lambda hu: np.where(hu > 590, np.nan, hu)), "NaN"),
    "missing_slices": (dicom(lambda slices: slices[:50] + slices[58:]), "missing slices: 11.2 mm"),
    "two_phases": (dicom(second_phase), "different images at one position"),
    "mr": (dicom(as_modality("MR")), "only MR images"),
    "radiograph": (dicom(lambda slices: as_modality("DX")(slices) or slices[:1]), "only DX images"),
    "one_slice": (dicom(lambda slices: slices[:1]), "only a single CT slice"),
    "no_lungs": (changed(lambda hu: np.where(np.abs(hu + 600) < 330, 30, hu)), "`--lungs none`"),
    "cube": (lambda folder: saved(phantom()[40:100, 70:125, 50:86], folder), "`--lungs none`"),
    "no_raw": (without_raw, ".raw"),
    "short_raw": (truncated(file("scan.mhd"), "scan.raw"), "truncated"),
    **{
        f"short_{end}": (truncated(file(f"scan.{end}"), f"scan.{end}"), "truncated")
        for end in ("nii", "nii.gz", "mha", "nrrd")
    },
    "short_dicom_pixels": (truncated(dicom(list), "0040.dcm"), "0040.dcm is a truncated"),
    "short_dicom_header": (truncated(dicom(list), "0040.dcm", 0.005), "0040.dcm is a truncated"),
    "empty_dicom": (truncated(dicom(list), "0000.dcm", 0), "0000.dcm is a truncated"),
    "short_jpeg_ls": (truncated(lambda folder: jpeg_ls(phantom(), folder), "0040.dcm"), "0040.dcm"),
    "short_jpeg_2000": (truncated(lambda folder: jpeg_2000(phantom(), folder), "0040.dcm"), "0040.dcm"),
    "too_many_voxels": (claiming("9000 9000 9000", "0.1 0.1 0.1"), "the limit is"),
    "too_large": (claiming("512 512 512", "8 8 8"), "the limit is"),
    "in_metres": (claiming("512 512 300", "0.0007 0.0007 0.001"), "Check its units"),
    "time_series": (nifti((20, 20, 20, 2), np.eye(4)), "not one 3D volume"),
    "no_orientation": (nifti((20, 20, 20), None), "states no orientation"),
    "empty_folder": (lambda folder: folder, "no scan"),
    "absent": (lambda folder: folder / "absent.nii", "does not exist"),
}


@pytest.mark.parametrize("case", CASES)
def test_a_bad_scan_is_named_with_its_cause(case, tmp_path, capsys):
    write, cause = CASES[case]
    (tmp_path / "in").mkdir()
    assert nodules("detect", write(tmp_path / "in"), "--out", tmp_path / "out", "--model", "msa") == 1
    output = capsys.readouterr()
    assert cause in output.err
    assert str(tmp_path / "in") in output.err
    assert not output.out
    assert not list(tmp_path.glob("out/*/report.html"))
    assert read_marks(tmp_path / "out/scans.csv").status.tolist() == ["failed"]


@pytest.mark.parametrize(
    ("model", "cause"), [("nonesuch", "is not a model"), ("bundles/fpr_nodule_classification", "is not a detector")]
)
def test_a_bad_model_is_named(model, cause, tmp_path, capsys):
    assert nodules("detect", tmp_path, "--out", tmp_path, "--model", model) == 1
    assert cause in capsys.readouterr().err


def test_help_does_not_import_torch():
    imported = python("-X", "importtime", "-m", "custom_nets.cli", "--help").stderr
    assert "custom_nets.cli.commands" in imported
    assert "torch" not in imported


def test_detect_imports_nothing_that_only_training_needs(tmp_path):
    program = "import sys; from custom_nets.cli.startup import run; assert not run(); print(*sys.modules)"
    imported = set(
        python("-c", program, "detect", saved(phantom(), tmp_path), "--out", tmp_path / "out").stdout.split()
    )
    assert "monai.bundle" in imported
    assert not imported & {"ignite", "matplotlib", "scipy.stats", "highdicom", "flask"}
