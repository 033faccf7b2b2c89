"""What the shipped weights find, in phantoms and in the real series."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from custom_nets import NoduleDetector
from custom_nets.ct.scans import read_scan
from custom_nets.datasets.phantom import chest_phantom
from custom_nets.findings.csv_tables import SPHERE
from tests.support.phantoms import NODULE, phantom
from tests.support.running import distances_to, nodules, read_marks
from tests.support.variants import OTHER_VOXELS, SAME_VOXELS, right_lung, slab

MODELS = ["msa", "cann", "two_stage"]


def nearest(found, sphere):
    """The nodule nearest to the sphere, and its distance."""
    distances = [np.linalg.norm(np.array([one.x, one.y, one.z]) - sphere[:3]) for one in found]
    return found[np.argmin(distances)], min(distances)


@pytest.fixture(scope="module")
def reference(detector):
    return nearest(detector.detect(phantom()), NODULE)[0]


@pytest.fixture(scope="module")
def real_nodules(lidc):
    annotations = pd.read_csv(lidc / "val-scans/annotations.csv")
    return annotations[annotations.seriesuid == "LIDC-IDRI-0005"][SPHERE].to_numpy()


@pytest.mark.parametrize("model", MODELS)
def test_the_phantoms_nodule_comes_first_with_its_size(model):
    best = NoduleDetector(model).detect(phantom())[0]
    assert nearest([best], NODULE)[1] < 1
    assert best.diameter_mm == pytest.approx(8, abs=1.5)


@pytest.mark.parametrize("variant", [*SAME_VOXELS, *OTHER_VOXELS])
def test_the_same_nodule_however_the_scan_is_stored(variant, detector, reference, tmp_path):
    found, distance = nearest(detector.detect((SAME_VOXELS | OTHER_VOXELS)[variant](phantom(), tmp_path)), NODULE)
    assert distance < 1
    assert variant in OTHER_VOXELS or found.probability == pytest.approx(reference.probability, abs=0.1)


@pytest.mark.parametrize("crop", [right_lung, lambda image: slab(image, NODULE[:3])], ids=["one_lung", "slab"])
def test_the_same_nodule_in_part_of_the_chest(crop, detector, reference):
    found, distance = nearest(detector.detect(crop(phantom())), NODULE)
    assert distance < 1
    assert found.probability == pytest.approx(reference.probability, abs=0.1)


@pytest.mark.parametrize("thickness", [3, 5])
def test_thick_slices(thickness, detector):
    assert nearest(detector.detect(sitk.BinShrink(phantom(), [1, 1, round(thickness / 1.25)])), NODULE)[1] < 2


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("diameter", [34, 50])
def test_a_mass_is_found_once_with_its_size(diameter, model):
    mass = np.array([-62, 12, 10, diameter])
    found = NoduleDetector(model).detect(chest_phantom([mass], scale=0.85, spacing=(1, 1, 1.25)))
    (inside,) = [one for one in found if nearest([one], mass)[1] < diameter / 2]
    assert nearest([inside], mass)[1] < 4
    assert inside.diameter_mm == pytest.approx(diameter, rel=0.25)


@pytest.mark.parametrize("model", MODELS)
def test_both_real_nodules_are_among_the_five_best_marks(model, lidc, real_nodules, tmp_path):
    assert nodules("detect", lidc / "dicom/LIDC-IDRI-0005", "--out", tmp_path, "--model", model) == 0
    assert (distances_to(read_marks(tmp_path / "candidates.csv")[:5], real_nodules) < real_nodules[:, 3] / 2).all()


def test_the_fast_path_finds_what_plain_float32_finds(lidc):
    results = [NoduleDetector(fast=fast).examine(lidc / "dicom/LIDC-IDRI-0005").candidates for fast in (True, False)]
    for own, other in (results, results[::-1]):
        for mark in own.best_first(5):
            twin, distance = nearest(other, mark.centre)
            assert distance < 0.5
            assert twin.probability == pytest.approx(mark.probability, abs=0.02)


def test_a_slab_of_the_real_series_shows_its_nodule(lidc, real_nodules, detector):
    image = read_scan(lidc / "dicom/LIDC-IDRI-0005").image
    assert nearest(detector.detect(slab(image, real_nodules[1, :3])), real_nodules[1])[1] < 1.5
