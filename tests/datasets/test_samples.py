import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.transforms import Compose
from scipy import ndimage

from custom_nets.ct.cropping import Crop
from custom_nets.ct.frames import Volume
from custom_nets.ct.intensity import Intensity
from custom_nets.datasets.augmentation import Augmentation
from custom_nets.datasets.crop_transforms import RandCandidateCrop, RandMosaic
from custom_nets.datasets.datalist import read_items
from custom_nets.datasets.labelled_scan import LabelledScan
from custom_nets.datasets.places import PlaceSampler, Shares
from custom_nets.datasets.samples import PlaceDataset, Sampling
from tests.support.phantoms import NODULE, phantom
from tests.support.variants import saved

INTENSITY = Intensity(-1024, 300)
POSES = Augmentation(zoom=(0.75, 1.3), rotate=True, tilt_degrees=30)


def samples_of(items, sampling, poses=POSES, crop=RandMosaic):
    return PlaceDataset(items, Compose([crop(sampling, INTENSITY, poses)]), sampling, length=20)


def centres_of(sample):
    return (sample["box"][:, :3] + sample["box"][:, 3:]) / 2 - 0.5


@given(st.integers(0, 2**32 - 1), st.booleans())
def test_a_sphere_follows_its_voxels_through_flips_rotation_and_zoom(seed, coarse):
    rng, scale = np.random.default_rng(seed), 1 + coarse
    sphere = np.array([*rng.uniform(34, 40, 3), 8 * scale])
    distance = np.linalg.norm(np.moveaxis(np.indices((75, 76, 77)), 0, -1) - sphere[:3], axis=-1)
    volume = Volume((1000 * np.clip(sphere[3] / 2 + 0.5 - distance, 0, 1)).astype(np.int16), None, np.eye(4))
    crop = Crop(sphere[:3] + rng.uniform(-4, 4, 3), POSES.pose(rng) * scale, 32, coarse)
    pixels, (expected,) = crop.cut(volume, INTENSITY).numpy(), crop.spheres(sphere[None])
    assert np.average(np.argwhere(pixels > -1), 0, pixels.ravel()) == pytest.approx(expected[:3], abs=0.08)
    assert (6 / np.pi * pixels.sum() / 1000) ** (1 / 3) == pytest.approx(expected[3], rel=0.04)


@given(st.integers(0, 2**32 - 1), st.tuples(*[st.integers(1, 60)] * 3))
def test_a_crop_is_the_trilinear_sample_of_the_mirrored_volume(seed, shape):
    rng = np.random.default_rng(seed)
    hu = rng.integers(-1000, 300, shape).astype(np.int16)
    crop = Crop(rng.uniform(-0.5, np.array(shape) - 0.5), POSES.pose(rng), 16)
    expected = ndimage.map_coordinates(hu, np.moveaxis(crop.cell_centres(1), 3, 0), float, order=1, mode="reflect")
    assert crop.cut(Volume(hu, None, np.eye(4)), INTENSITY).numpy() == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("seed", range(5))
def test_changes_of_appearance_move_nothing(seed):
    distance = np.linalg.norm(np.moveaxis(np.indices((32,) * 3), 0, -1) - [12, 17, 19], axis=-1)
    looks = Augmentation(sharpness=(-1, 0), thick_share=1)
    pixels = looks.appearance(torch.tensor(np.exp(-(distance**2) / 30)).float(), np.random.default_rng(seed)).numpy()
    assert np.average(np.argwhere(pixels > -1), 0, pixels.ravel()) == pytest.approx([12, 17, 19], abs=0.4)


def test_the_paper_presets_fill_what_lies_outside_the_lungs_with_170_of_255():
    intensity = Intensity(-1200, 600, blank_outside_lungs=True)
    scaled = intensity.scaled(intensity.blanked(np.array([-1500, 600, -900]), np.array([True, True, False])))
    assert ((scaled + 1) * 255 / 2).tolist() == pytest.approx([0, 255, 170])


def test_each_target_of_a_mosaic_lies_on_a_nodule(dataset):
    samples = samples_of(read_items(dataset), Sampling(32, Shares(1), mosaic=3))
    image, centres = samples[0]["image"], centres_of(samples[0])
    assert len(centres) >= 4
    assert (image[0][tuple(centres.round().long().T)] > 0.3).all()
    assert torch.equal(samples[0]["image"], image)
    samples.set_epoch(1)
    assert not torch.equal(samples[0]["image"], image)


def test_each_counted_cell_of_a_mosaic_knows_its_place_in_its_scan(dataset):
    samples = samples_of(read_items(dataset), Sampling(32, Shares(1, 0, 1), mosaic=2), Augmentation())
    sample = samples[0]
    counted = sample["counted"][0] > 0
    shown = sample["image"].reshape(16, 4, 16, 4, 16, 4)[:, 1:3, :, 1:3, :, 1:3].mean((1, 3, 5))[counted]
    places = zip(sample["source_scan"][counted], sample["source_sphere"][counted, :3].round().int(), strict=True)
    there = [samples.scans[number].volume().hu[*index.tolist()] for number, index in places]
    assert np.corrcoef(shown, np.clip(there, -1024, 300))[0, 1] > 0.97


def test_a_large_chest_is_drawn_no_more_often_than_a_small_one_and_a_cube_never(dataset):
    scans = [LabelledScan(item) for item in read_items(dataset)[:3]]
    scans[0].shape, scans[0].is_whole, scans[1].is_whole, scans[2].is_whole = scans[0].shape * 2, True, True, False
    places, rng = PlaceSampler(scans, Shares(0, by_whole_scan=1), lambda *_: np.zeros(3)), np.random.default_rng(0)
    counts = np.bincount([places.draw(rng).number for _ in range(1000)], minlength=3)
    assert counts == pytest.approx([500, 500, 0], rel=0.15)


def test_grain_is_smooth_within_a_slice_and_as_strong_as_asked():
    rng = np.random.default_rng(0)
    crops = [Augmentation(grain_hu=100).appearance(torch.zeros(32, 32, 32), rng).numpy() for _ in range(200)]
    grain = max(crops, key=np.std)
    assert grain.std() == pytest.approx(100, rel=0.08)
    alike = [np.corrcoef(grain.ravel(), np.roll(grain, 1, axis).ravel())[0, 1] for axis in range(3)]
    assert alike == pytest.approx([0.65, 0.65, 0], abs=0.05)


def test_the_classifier_is_taught_no_candidate_on_a_nodule_or_an_excluded_finding(dataset):
    item = read_items(dataset)[0]
    item["candidates"] = [[*item["box"][0][:3], -1], item["excluded"][0], [30, -22, 5, -1]]
    scan, rng = LabelledScan(item), np.random.default_rng(0)
    places = PlaceSampler([scan], Shares(0, hard_negatives=1))
    assert {tuple((places.draw(rng).centre + scan.volume().origin).round()) for _ in range(20)} == {(30, -22, 5)}
    samples = samples_of([item], Sampling(16, Shares(1, 1)), crop=RandCandidateCrop)
    labelled = [(sample["image"], sample["label"]) for sample in samples]
    assert {label.item() for _, label in labelled} == {0, 1}
    assert all(crop[0, 7:9, 7:9, 7:9].mean() > 0 for crop, label in labelled if label)


def test_an_item_of_monai_label_needs_no_preparing(tmp_path):
    path = str(saved(phantom(), tmp_path))
    outside, never_placed = [900, 0, 0, 5, 5, 5], [*NODULE[:3] + 9, 0, 0, 0]
    scan = LabelledScan({"image": path, "box": [[*NODULE[:3], 7, 8, 9], outside, never_placed], "label": [0] * 3})
    assert scan.nodules.ravel() == pytest.approx([*(NODULE[:3] - scan.volume().origin), 8])
    assert LabelledScan({"image": path, "box": [], "label": []}).nodules.shape == (0, 4)


def test_no_depth_of_a_mosaic_is_free_of_nodules(dataset):
    samples = samples_of(read_items(dataset), Sampling(32, Shares(1), mosaic=3))
    centres = torch.cat([centres_of(samples[index]) for index in range(10)])
    counts = torch.histc(centres, bins=11, min=3.5, max=91.5)
    assert counts.min() > 0.5 * counts.mean()
