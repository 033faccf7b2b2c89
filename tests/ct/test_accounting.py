"""Whatever might be a scan becomes a source, and a source that can be read holds all of its series."""

import copy
import errno
import shutil
import zipfile
from functools import cache
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom.fileset import FileSet
from pydicom.uid import (
    DeflatedExplicitVRLittleEndian,
    ExplicitVRBigEndian,
    JPEGLSLossless,
    RLELossless,
    SecondaryCaptureImageStorage,
    generate_uid,
)
from scipy.spatial.transform import Rotation

from custom_nets.ct import input_files
from custom_nets.ct.frames import RAS_TO_LPS, affine_of, image_from
from custom_nets.ct.image_files import read_image
from custom_nets.ct.scans import find_scans, read_scan
from custom_nets.errors import InputError
from tests.support.dicom import dataset_with, enhanced, slices_of, write_slices
from tests.support.phantoms import phantom
from tests.support.running import read_marks
from tests.support.variants import saved

UID = "1.2.3"


@cache
def slab():
    """24 slices through the nodule."""
    return phantom()[:, :, 56:80]


def voxels(image):
    return sitk.GetArrayFromImage(image)


def changed(slices, **attributes):
    """None removes an attribute."""
    for dataset in slices:
        for keyword, value in attributes.items():
            dataset.pop(keyword, None) if value is None else setattr(dataset, keyword, value)
    return slices


def series(seriesuid=UID, image=None, **attributes):
    return changed(slices_of(image or slab(), seriesuid), **attributes)


def companion(of, count=1, **attributes):
    """Another series of the same study."""
    return series(generate_uid(), slab()[:, :, :count], StudyInstanceUID=of[0].StudyInstanceUID, **attributes)


def zipped(folder, path):
    shutil.make_archive(path.with_suffix(""), "zip", folder)
    shutil.rmtree(folder)
    return path


def outcomes(path):
    """Each source's problem, or None if it reads."""
    found = {}
    for source in find_scans(path):
        try:
            found[source.seriesuid] = source.read() and None
        except InputError as error:
            found[source.seriesuid] = str(error)
    return found


def assert_is_the_slab(scan):
    assert np.array_equal(voxels(scan.image), voxels(slab()))
    assert np.allclose(affine_of(scan.image), affine_of(slab()), atol=1e-4)


# Ordinary series


def rescaled_by_frame(slices):
    for index, dataset in enumerate(slices):
        dataset.set_pixel_data(dataset.pixel_array + 300 * (index % 2), "MONOCHROME2", 16)
    (file,) = enhanced(slices)
    del file.SharedFunctionalGroupsSequence[0].PixelValueTransformationSequence
    for index, frame in enumerate(file.PerFrameFunctionalGroupsSequence):
        intercept = -1024 - 300 * (index % 2)
        frame.PixelValueTransformationSequence = [dataset_with(RescaleSlope=1, RescaleIntercept=intercept)]
    return [file]


def compressed(slices, syntax):
    for dataset in slices:
        dataset.compress(syntax)
    return slices


def with_syntax(slices, syntax):
    for dataset in slices:
        if syntax == ExplicitVRBigEndian:
            dataset.PixelData = dataset.pixel_array.byteswap().tobytes()
        dataset.file_meta.TransferSyntaxUID = syntax
    return slices


def overlay_in_the_top_bits(slices):
    for dataset in slices:
        dataset.PixelData = (dataset.pixel_array & 0x0FFF | 0x4000).tobytes()
    return changed(slices, BitsStored=12, HighBit=11)


def joined_ranges(slices):
    shared = copy.deepcopy(slices[11])
    shared.set_pixel_data(shared.pixel_array + 3, "MONOCHROME2", 16)
    return changed(slices[:12], AcquisitionNumber=1) + changed([shared, *slices[12:]], AcquisitionNumber=2)


def capture(of, frames=1):
    (dataset,) = companion(of, SOPClassUID=SecondaryCaptureImageStorage)
    dataset.set_pixel_data(np.zeros((frames, 8, 8), np.uint8).squeeze(), "MONOCHROME2", 8)
    if frames > 1:
        dataset.PerFrameFunctionalGroupsSequence = [dataset_with() for _ in range(frames)]
        dataset.SharedFunctionalGroupsSequence = [dataset_with()]
    return changed([dataset], ImagePositionPatient=None, ImageOrientationPatient=None, PixelSpacing=None)


def reference_picture(of):
    return changed(companion(of), SeriesInstanceUID=UID, ImageOrientationPatient=[1, 0, 0, 0, 0, -1])


ORDINARY = {
    "monochrome1": lambda slices: changed(slices, PhotometricInterpretation="MONOCHROME1"),
    "compressed_monochrome1": lambda slices: changed(
        compressed(slices, RLELossless), PhotometricInterpretation="MONOCHROME1"
    ),
    "rescale_for_each_frame": rescaled_by_frame,
    "compressed_rescale_for_each_frame": lambda slices: compressed(rescaled_by_frame(slices), JPEGLSLossless),
    "deflated": lambda slices: with_syntax(slices, DeflatedExplicitVRLittleEndian),
    "big_endian": lambda slices: with_syntax(slices, ExplicitVRBigEndian),
    "overlay_in_the_top_bits": overlay_in_the_top_bits,
    "one_slice_of_overlap": joined_ranges,
    "no_modality": lambda slices: changed(slices, Modality=None),
    "thin_slices_for_mip": lambda slices: changed(slices, SeriesDescription="Lung 1.25 for MIP", SliceThickness=1.25),
    "beside_a_capture": lambda slices: slices + capture(slices),
    "beside_a_capture_with_no_series": lambda slices: slices + changed(capture(slices), SeriesInstanceUID=None),
    "beside_a_film": lambda slices: slices + capture(slices, frames=3),
    "beside_its_mip": lambda slices: slices + companion(slices, 9, ImageType=["DERIVED", "SECONDARY", "MIP"]),
    "beside_its_bolus_tracking": lambda slices: slices + companion(slices),
    "with_a_reference_picture": lambda slices: reference_picture(slices) + slices,
}


@pytest.mark.parametrize("case", ORDINARY)
def test_an_ordinary_series_is_read_whole(case, tmp_path):
    assert_is_the_slab(read_scan(write_slices(ORDINARY[case](series()), tmp_path)))


@pytest.mark.parametrize("lost", [{"SOPClassUID": ""}, {"SOPInstanceUID": None}, {"StudyInstanceUID": None}])
@pytest.mark.parametrize("start", ["preamble", "meta", "data"])
def test_lost_uids_and_preambles_do_no_harm(lost, start, tmp_path):
    for number, dataset in enumerate(series(**lost)):
        dataset.preamble = bytes(128) if start == "preamble" else None
        if start == "data":
            del dataset.file_meta
        dataset.save_as(tmp_path / str(number), implicit_vr=start == "data", little_endian=True)
    assert_is_the_slab(read_scan(tmp_path))


@pytest.mark.parametrize(("dtype", "padding"), [(np.int16, -32768), (np.uint16, 63536)])
def test_padding_stays_darker_than_lung(dtype, padding, tmp_path):
    slices = series()
    for dataset in slices:
        pixels = dataset.pixel_array.clip(0).astype(dtype)
        pixels[:4] = padding
        dataset.set_pixel_data(pixels, "MONOCHROME2", 16)
        dataset.add_new("PixelPaddingValue", "SS" if padding < 0 else "US", padding)
    assert voxels(read_scan(write_slices(slices, tmp_path)).image)[:, :4].max() <= -1024


def test_a_range_of_thin_slices_among_thick_ones_is_kept_whole(tmp_path):
    slices = slices_of(phantom()[:, :, 20:80])
    scan = read_scan(write_slices(slices[:48:3] + slices[48:], tmp_path))
    assert np.array_equal(voxels(scan.image)[48:], voxels(phantom())[68:80])


def test_a_zip_is_read_in_place_with_its_headers(tmp_path):
    write_slices(compressed(series(), JPEGLSLossless), tmp_path / "disc/DICOM/1", "IM{}")
    write_slices(series("1.2.4"), tmp_path / "disc/DICOM/2", "IM{}")
    (tmp_path / "disc/viewer.exe").write_bytes(b"MZ" * 99)
    path = zipped(tmp_path / "disc", tmp_path / "in/disc.zip")
    sources = find_scans(tmp_path / "in")
    assert [(one.seriesuid, one.path, one.files) for one in sources] == [(UID, path, [path]), ("1.2.4", path, [path])]
    for scan in (source.read() for source in sources):
        assert_is_the_slab(scan)
        assert scan.slices[3].header().InstanceNumber == 4
    assert set(tmp_path.rglob("*")) == {path, path.parent}


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_the_names_in_a_zip_choose_no_path_and_hide_no_slice(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for file in write_slices(series(), tmp_path / "loose").iterdir():
            archive.writestr("../../slice", file.read_bytes())
    scan = read_scan(tmp_path / "a.zip")
    assert_is_the_slab(scan)
    assert {one.path for one in scan.slices} == {tmp_path / "a.zip/slice"}


def test_a_series_is_one_scan_beside_its_zip_or_given_file_by_file(tmp_path):
    folder = write_slices(series(), tmp_path / "loose")
    shutil.make_archive(tmp_path / "copy", "zip", folder)
    for paths in (tmp_path, sorted(folder.iterdir()), [tmp_path, folder]):
        (source,) = find_scans(paths)
        assert (source.seriesuid, source.path) == (UID, folder)
        assert_is_the_slab(source.read())


def test_a_dicomdir_stands_for_its_folder(tmp_path):
    disc = FileSet()
    for dataset in series(StudyDate="20200101", StudyTime="1200", StudyID="1", SeriesNumber=1):
        disc.add(dataset)
    disc.write(tmp_path)
    assert_is_the_slab(read_scan(tmp_path / "DICOMDIR"))


def test_broken_links_cost_a_series_nothing(tmp_path):
    folder = write_slices(series(), tmp_path / "series")
    saved(slab(), tmp_path, "neighbour.mha")
    for name, target in (("gone.dcm", "nowhere"), ("loop", "loop"), ("up", ".."), ("here", ".")):
        (folder / name).symlink_to(target)
    assert_is_the_slab(read_scan(folder))


def test_our_own_outlines_are_no_scan(tmp_path):
    saved(slab(), tmp_path, "a.mha"), saved(slab() > 0, tmp_path, "results/a/outlines.nii.gz")
    (tmp_path / "results/a/result.json").write_text("{}")
    assert outcomes(tmp_path) == {"a": None}


# Series that would give a wrong answer


def other_matrix(slices):
    for dataset in slices[14:]:
        dataset.set_pixel_data(np.pad(dataset.pixel_array, (0, 8)), "MONOCHROME2", 16)
    return slices


def tilted(slices):
    cosines = Rotation.from_euler("x", 0.2, degrees=True).as_matrix()[:, :2].T.ravel().round(6).tolist()
    return slices[:14] + changed(slices[14:], ImageOrientationPatient=cosines)


def second_breath(slices, moved, **attributes):
    """Half a slice higher, with the chest `moved` slices further down."""
    affine = affine_of(slab())
    affine[2, 3] += affine[2, 2] / 2
    return slices + series(image=image_from(voxels(phantom())[56 + moved : 80 + moved], affine), **attributes)


REFUSED = {
    "other_matrix": (other_matrix, "mixes fields of view"),
    "tilted": (tilted, "mixes fields of view"),
    "two_planes": (
        lambda slices: slices[:14] + changed(slices[14:], ImageOrientationPatient=[0, 0, 1, 0, 1, 0]),
        "mixes fields of view",
    ),
    "lost_rescale": (
        lambda slices: changed(slices[10:14], RescaleSlope=None, RescaleIntercept=None) and slices,
        "4 slices, such as 0010.dcm, have lost their RescaleSlope",
    ),
    "lost_position": (lambda slices: changed(slices[-1:], ImagePositionPatient=None) and slices, "does not say where"),
    "lost_all_positions": (lambda slices: changed(slices, ImagePositionPatient=None), "does not say where"),
    "breaths_by_acquisition": (
        lambda slices: changed(second_breath(slices, 0, AcquisitionNumber=2), InstanceNumber=None),
        "numbered apart",
    ),
    "breaths_by_instance": (lambda slices: second_breath(slices, 0), "numbered apart"),
    "breaths_by_pixels": (lambda slices: changed(second_breath(slices, 4), InstanceNumber=None), "do not fit"),
    "three_slices_of_overlap": (lambda slices: slices + series(image=slab() + 5)[10:13], "different images"),
    "mip": (lambda slices: changed(slices, ImageType=["DERIVED", "SECONDARY", "AXIAL", "CT_SOM5 MIP"]), "only MIP"),
    "min_ip": (lambda slices: changed(slices, ImageType=["DERIVED", "SECONDARY", "MIN IP"]), "only MIP or MinIP"),
    "described_as_minip": (lambda slices: changed(slices, SeriesDescription="Ax MinIP 10mm"), "only MIP or MinIP"),
    "described_in_one_word": (lambda slices: changed(slices, SeriesDescription="LungMIP"), "only MIP"),
    "enhanced_mip": (lambda slices: changed(enhanced(slices), VolumeBasedCalculationTechnique="MAX_IP"), "only MIP"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_series_that_is_no_one_volume_is_refused(case, tmp_path):
    change, cause = REFUSED[case]
    (problem,) = outcomes(write_slices(change(series()), tmp_path)).values()
    assert cause in problem


# Image files


@pytest.mark.parametrize(
    ("name", "line"), [("a.mha", b"ElementSpacing"), ("a.mhd", b"ElementSpacing"), ("a.nrrd", b"space")]
)
def test_a_file_without_spacing_is_refused(name, line, tmp_path):
    path = saved(slab(), tmp_path, name)
    path.write_bytes(b"\n".join(one for one in path.read_bytes().split(b"\n") if not one.startswith(line)))
    assert "states no spacing" in outcomes(path)["a"]


def nifti_of(image):
    return nibabel.Nifti1Image(voxels(image).T, RAS_TO_LPS @ affine_of(image))


def test_a_nifti_without_spacing_is_refused(tmp_path):
    path, header = saved(slab(), tmp_path, "a.nii"), nifti_of(slab()).header
    header["qform_code"], header["sform_code"], header["pixdim"][3], header["vox_offset"] = 1, 0, 0, 352
    path.write_bytes(header.binaryblock + path.read_bytes()[348:])
    assert "states no spacing" in outcomes(path)["a"]


@pytest.mark.parametrize("sform_code", [1, 2])
def test_a_nifti_with_two_placements_lies_where_itk_has_it(sform_code, tmp_path, caplog):
    nifti = nifti_of(slab())
    nifti.set_qform(nifti.affine, 1)
    nifti.set_sform(np.diag([-1, 1, 1, 1]) @ nifti.affine, sform_code)
    nibabel.save(nifti, tmp_path / "a.nii")
    ours, theirs = read_scan(tmp_path / "a.nii").image, sitk.ReadImage(tmp_path / "a.nii")
    assert np.allclose(affine_of(ours), affine_of(theirs), atol=1e-4)
    assert "disagree" in caplog.text


def test_a_qform_that_only_lacks_the_shear_leaves_the_sform_in_force(tmp_path):
    sheared = affine_of(slab())
    sheared[1, 2] = 0.2
    nifti = nifti_of(image_from(voxels(slab()), sheared))
    nifti.set_qform(nifti.affine, 1)
    nibabel.save(nifti, tmp_path / "a.nii")
    assert np.allclose(affine_of(read_scan(tmp_path / "a.nii").image), sheared, atol=1e-4)


def test_a_pair_of_hdr_and_img_is_read_if_it_has_an_orientation(tmp_path):
    nibabel.save(nifti_of(slab()), tmp_path / "pair.hdr")
    nibabel.save(nibabel.AnalyzeImage(voxels(slab()).T, np.eye(4)), tmp_path / "analyze.hdr")
    analyze, pair = find_scans(tmp_path)
    assert [file.name for file in pair.files] == ["pair.hdr", "pair.img"]
    assert_is_the_slab(pair.read())
    with pytest.raises(InputError, match="states no orientation"):
        analyze.read()


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_header_that_claims_gigabytes_is_refused_before_they_are_claimed(name, tmp_path, monkeypatch):
    header = nibabel.Nifti1Image(np.zeros((2, 2, 2)), np.diag([0.4, 0.4, 0.4, 1])).header
    header.set_data_shape((1000, 1000, 1000))
    with nibabel.openers.ImageOpener(tmp_path / name, "wb") as file:
        header.write_to(file)
    monkeypatch.setattr(nibabel.arrayproxy, "array_from_file", lambda *_, **__: pytest.fail("8 GB were claimed"))
    assert "truncated" in outcomes(tmp_path / name)["a"]


@pytest.mark.parametrize("compression", ["", "CompressedData = True\n"])
def test_a_metaimage_that_claims_gigabytes_is_refused_before_they_are_claimed(compression, tmp_path, monkeypatch):
    header = f"NDims = 3\nDimSize = 1000 1000 1000\nElementSpacing = .4 .4 .4\n{compression}ElementType = MET_DOUBLE\n"
    (tmp_path / "a.mha").write_text(header + "ElementDataFile = LOCAL\n" + "0" * 999)
    monkeypatch.setattr(sitk.ImageFileReader, "Execute", lambda _: pytest.fail("8 GB were claimed"))
    assert "truncated" in outcomes(tmp_path)["a"]


@pytest.mark.parametrize("name", ["a.mha", "a.mhd", "a.nrrd", "a.nhdr", "a.nii.gz"])
def test_a_file_that_compresses_as_well_as_any_can_is_read(name, tmp_path):
    sitk.WriteImage(sitk.Image(200, 200, 200, sitk.sitkUInt8), tmp_path / name, True, 9)
    assert read_image(tmp_path / name).GetSize() == (200, 200, 200)


# Batches


@pytest.mark.parametrize("lost", ["", None])
def test_series_without_a_uid_are_named_by_their_folders(lost, tmp_path):
    write_slices(series(SeriesInstanceUID=lost, StudyInstanceUID="1.2"), tmp_path / "anna")
    write_slices(series(SeriesInstanceUID=lost, StudyInstanceUID="1.2"), tmp_path / "ben")
    write_slices(series(SeriesInstanceUID=lost, StudyInstanceUID="1.2", SeriesNumber=7), tmp_path / "ben", "s7-{}")
    assert outcomes(tmp_path) == {"anna": None, "ben": None, "ben-7": None}


def test_scans_with_one_id_are_named_by_their_paths(tmp_path, caplog):
    for name in ("a/ct.mha", "b/ct.mha", "c.mha", "c.nrrd"):
        saved(slab(), tmp_path, name)
    write_slices(series(PatientID="one") + series(PatientID="two"), tmp_path / "d")
    assert outcomes(tmp_path) == dict.fromkeys(["a/ct.mha", "b/ct.mha", "c.mha", "c.nrrd", UID, f"{UID} (2)"])
    assert "the same id, ct," in caplog.text


def test_a_zip_beyond_the_limits_is_refused(tmp_path, monkeypatch):
    path = zipped(write_slices(series(), tmp_path / "a"), tmp_path / "a.zip")
    for limit in ("MAX_ZIPPED_FILES", "MAX_ZIPPED_FILE_BYTES"):
        with monkeypatch.context() as patch:
            patch.setattr(input_files, limit, 20)
            assert "Unpack it first" in outcomes(path)[str(path)]


def test_whatever_might_be_a_scan_ends_as_a_row(detector, tmp_path, monkeypatch):
    folder = tmp_path / "in"
    zipped(write_slices(slices_of(phantom(), UID), tmp_path / "good"), folder / "good.zip")
    write_slices(series("1.2.4")[:1], folder / "lone")
    zipped(saved(slab(), tmp_path, "files/a.nii").parent, folder / "files.zip")
    (folder / "short.zip").write_bytes((folder / "good.zip").read_bytes()[:9999])
    (folder / "scans.7z").write_bytes(b"7z")
    saved(slab(), folder, "orphan.mhd").unlink()
    (folder / "locked").mkdir()
    (folder / "loop").symlink_to("loop")
    (folder / "gone.nii.gz").symlink_to("nowhere")
    (folder / "notes.txt").write_text("no scan")
    iterdir = Path.iterdir

    def locked(path):  # permissions do not stop root
        if path.name == "locked":
            raise PermissionError(errno.EACCES, "Permission denied")
        return iterdir(path)

    monkeypatch.setattr(Path, "iterdir", locked)
    causes = {
        "1.2.4": "only a single CT slice",
        "gone": "leads nowhere",
        str(folder / "files.zip"): "only DICOM is read in a zip",
        str(folder / "short.zip"): "damaged zip",
        str(folder / "scans.7z"): "Unpack it first",
        str(folder / "orphan.raw"): "lost its header",
        str(folder / "locked"): "Permission denied",
        str(folder / "loop"): "loops",
    }
    for _ in range(2):
        detector.detect_all(folder, tmp_path / "out")
        rows = read_marks(tmp_path / "out/scans.csv").set_index("seriesuid")
        assert rows.status.to_dict() == dict.fromkeys(causes, "failed") | {UID: "done"}
        assert all(cause in rows.reason[seriesuid] for seriesuid, cause in causes.items())
