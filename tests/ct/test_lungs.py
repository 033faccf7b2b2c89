import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from custom_nets.ct.lungs import search_region, to_volume
from custom_nets.ct.scans import read_scan
from custom_nets.datasets.phantom import chest_phantom
from custom_nets.findings.csv_tables import XYZ
from tests.support.phantoms import CENTRE, NODULE, phantom, with_voxels
from tests.support.running import nodules
from tests.support.variants import saved


def test_nodules_on_the_wall_and_at_the_hilum_are_kept():
    image = chest_phantom([], spacing=(1.5, 1.5, 2))
    world = np.moveaxis(np.indices(image.GetSize()), 0, -1) * image.GetSpacing() + image.GetOrigin()
    centres, voxels = np.array([[-119.0, 2, -20], [17, 20, 5], [-68, 60, -20]]), sitk.GetArrayFromImage(image)
    for centre, diameter in zip(centres, (16, 20, 30), strict=True):
        voxels[diameter / 2 > np.linalg.norm(world - centre, axis=-1).T] = 30
    volume = to_volume(read_scan(with_voxels(image, voxels)))
    assert volume.covers(centres - volume.origin).all()
    assert not volume.covers(np.array([[14.0, -40, -45], [0, 0, -110]]) - volume.origin).any()


def test_the_lungs_command_writes_a_mask_on_the_scans_grid_which_detect_can_take(tmp_path):
    assert nodules("lungs", saved(phantom(), tmp_path), "--out", tmp_path / "masks/scan.nii.gz") == 0
    mask = sitk.ReadImage(tmp_path / "masks/scan.nii.gz")
    assert mask.GetSize() == phantom().GetSize()
    assert [mask[mask.TransformPhysicalPointToIndex(point)] for point in (NODULE[:3], CENTRE - [0, 55, 0])] == [1, 0]
    volume = to_volume(read_scan(tmp_path / "scan.mha"), tmp_path / "masks")
    assert volume.covers(NODULE[None, :3] - volume.origin).all()


@pytest.mark.parametrize("group", ["train-scans", "val-scans"])
def test_real_masks_keep_luna16s_lungs_and_nodules(lidc, group):
    annotations, images = pd.read_csv(lidc / group / "annotations.csv"), sorted((lidc / group / "images").iterdir())
    assert len(images) >= 3
    for path in images:
        scan, reference_path = read_scan(path), lidc / group / "masks" / path.name
        # Label 5, the trachea, has leaked over a whole lung in one of LUNA16's masks.
        reference = sitk.GetArrayFromImage(sitk.ReadImage(reference_path))
        lung = np.isin(reference, (3, 4, 5) if (reference == 5).mean() > 0.02 else (3, 4))
        for lungs in ("auto", reference_path):
            mask = search_region(scan, lungs).on_image(scan.image)
            assert sitk.GetArrayViewFromImage(mask)[lung].mean() >= 0.99
            assert sitk.GetArrayViewFromImage(mask).sum() < 2 * lung.sum()
            for centre in annotations[annotations.seriesuid == scan.seriesuid][XYZ].to_numpy():
                assert mask[mask.TransformPhysicalPointToIndex(centre)]


@pytest.mark.parametrize("diameter_mm", [250, 200, 160])
def test_a_small_field_of_view_keeps_the_real_lung_that_it_shows(lidc, diameter_mm):
    image = read_scan(lidc / "val-scans/images/LIDC-IDRI-0005.nii.gz").image
    voxels, reference = sitk.GetArrayFromImage(image), sitk.ReadImage(lidc / "val-scans/masks/LIDC-IDRI-0005.nii.gz")
    y, x = np.indices(voxels.shape[1:]) - np.reshape(voxels.shape[1:], (2, 1, 1)) / 2
    in_view = np.hypot(x, y) < diameter_mm / 2
    voxels[:, ~in_view] = -2048
    mask = sitk.GetArrayFromImage(search_region(read_scan(with_voxels(image, voxels))).on_image(image))
    assert mask[np.isin(sitk.GetArrayFromImage(reference), (3, 4)) & in_view].mean() >= 0.99
