"""Positions after reading, measured on the voxels themselves."""

import numpy as np
import pytest

from custom_nets.ct.lungs import to_volume
from custom_nets.ct.scans import find_scans, read_scan
from tests.support.dicom import slices_of, write_slices
from tests.support.phantoms import NODULE, nodule_centre, phantom
from tests.support.variants import OTHER_VOXELS, SAME_VOXELS, saved

VARIANTS = SAME_VOXELS | OTHER_VOXELS


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_nodule_stays_in_place_and_within_the_lungs(variant, tmp_path):
    volume = to_volume(read_scan(VARIANTS[variant](phantom(), tmp_path)))
    assert nodule_centre(volume) == pytest.approx(NODULE[:3], abs=0.15)
    assert volume.covers(NODULE[None, :3] - volume.origin).all()
    assert volume.searched.sum() == pytest.approx(to_volume(read_scan(phantom())).searched.sum(), rel=0.06)


def test_a_folder_gives_each_series_and_file_by_its_id(tmp_path):
    for seriesuid in ("1.2.3", "1.2.4"):
        write_slices(slices_of(phantom()[:, :, :9], seriesuid), tmp_path, seriesuid + "-{}")
    saved(phantom(), tmp_path, "deeper/1.2.5.NII.GZ".lower())
    assert sorted(source.seriesuid for source in find_scans([tmp_path, tmp_path])) == ["1.2.3", "1.2.4", "1.2.5"]


def test_uneven_slices_are_named(tmp_path, caplog):
    scan = read_scan(OTHER_VOXELS["missing_slices"](phantom(), tmp_path))
    assert "up to 3.8 mm apart" in caplog.text
    assert np.allclose(scan.image.GetSpacing(), phantom().GetSpacing())


def test_a_patient_without_a_ct_volume_does_not_drop_out_of_a_batch(tmp_path):
    for folder, patient, modality in (("ct", "a", "CT"), ("mr_too", "a", "MR"), ("mr_only", "b", "MR")):
        slices = slices_of(phantom()[:, :, :9])
        for dataset in slices:
            dataset.PatientID, dataset.Modality = patient, modality
        write_slices(slices, tmp_path / folder)
    assert {one.path.name: bool(one.problem) for one in find_scans(tmp_path)} == {"ct": False, "mr_only": True}


def test_files_without_preamble_or_ending_are_read(tmp_path):
    for number, dataset in enumerate(slices_of(phantom())):
        del dataset.file_meta
        dataset.save_as(tmp_path / str(number), implicit_vr=True, little_endian=True)
    assert nodule_centre(to_volume(read_scan(tmp_path))) == pytest.approx(NODULE[:3], abs=0.15)
