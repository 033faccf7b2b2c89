import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from custom_nets.ct.frames import (
    affine_of,
    grid_affine,
    image_from,
    index_to_world,
    world_bounds,
    world_to_index,
)
from custom_nets.ct.image_files import read_image, write_image
from custom_nets.ct.resampling import resample

seeds = st.integers(0, 2**32 - 1)


def random_affine(rng):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(random_state=rng).as_matrix() * rng.uniform(0.6, 2.5, 3) * rng.choice([-1, 1], 3)
    affine[:3, 3] = rng.uniform(-500, 500, 3)
    return affine


@given(seeds)
def test_resampling_keeps_world_positions(seed):
    rng = np.random.default_rng(seed)
    affine, index = random_affine(rng), rng.uniform(12, 18, 3)
    blob = 10000 * np.exp(-np.square(np.moveaxis(np.indices((30, 31, 32)), 0, -1) - index).sum(-1) / 12)
    image = image_from(blob.T, affine)
    voxels, origin = resample(image, world_bounds(image), 1.0, outside=0)
    found = np.average(np.argwhere(voxels >= 0), 0, voxels.ravel())
    assert index_to_world(found[None], grid_affine(origin))[0] == pytest.approx((affine @ [*index, 1])[:3], abs=0.05)


@given(seeds)
def test_world_and_index_are_inverse_and_a_size_follows_the_voxels(seed):
    rng = np.random.default_rng(seed)
    spheres, affine = rng.normal(0, 100, (5, 4)), random_affine(rng)
    assert world_to_index(index_to_world(spheres, affine), affine) == pytest.approx(spheres)
    assert index_to_world(spheres, np.diag([2, -2, 2, 1]))[:, 3] == pytest.approx(2 * spheres[:, 3])


@pytest.mark.parametrize("seed", range(5))
def test_nifti_agrees_with_itks_reading(seed, tmp_path):
    affine = random_affine(np.random.default_rng(seed))
    write_image(image_from(np.zeros((20, 21, 22), np.int16), affine), tmp_path / "a.nii")
    for image in (read_image(tmp_path / "a.nii"), sitk.ReadImage(tmp_path / "a.nii")):
        assert affine_of(image) == pytest.approx(affine, abs=1e-3)


def test_a_scan_at_1_mm_is_not_interpolated():
    voxels, affine = np.random.default_rng(0).integers(-1000, 0, (9, 10, 11), np.int16), np.eye(4)
    affine[:3, 3] = 0.3, -7.6, 100.5
    image = image_from(voxels, affine)
    resampled, origin = resample(image, world_bounds(image), 1.0)
    assert np.array_equal(resampled, voxels.T)
    assert origin == pytest.approx(affine[:3, 3])


@given(seeds)
def test_resampling_axis_by_axis_agrees_with_itk_in_any_order_of_axes(seed):
    rng, affine = np.random.default_rng(seed), np.eye(4)
    affine[:3] = np.column_stack([rng.permutation(np.diag(rng.uniform(0.3, 5, 3) * rng.choice([-1, 1], 3))), [3, 4, 5]])
    image = image_from(rng.integers(-1000, 1000, (60, 10, 11), np.int16), affine)
    voxels, origin = resample(image, world_bounds(image) + np.array([[-3], [2]]), 1.0, outside=-2000)
    grid = image_from(voxels.T, grid_affine(origin))
    expected = sitk.Resample(image, grid, defaultPixelValue=-2000, outputPixelType=sitk.sitkFloat32)
    assert np.abs(voxels.T - sitk.GetArrayFromImage(expected)).max() < 1.01
