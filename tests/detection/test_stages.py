"""MONAI's transforms, and a user's, among the stages."""

import numpy as np
import pytest
import torch

from custom_nets import InputError, NoduleDetector
from custom_nets.ct.image_files import write_image
from custom_nets.datasets.phantom import chest_phantom
from custom_nets.files import read_json
from custom_nets.workflows.shipped import shipped_bundle
from tests.support.dicom import slices_of, write_slices
from tests.support.phantoms import NODULE, phantom
from tests.support.running import distances_to, read_marks

STAGES = read_json(shipped_bundle("two_stage") / "configs/inference.json")
TRANSFORMS = {
    "Flipd": {"spatial_axis": 0},
    "Rotate90d": {"spatial_axes": [0, 1]},
    "Rotated": {"angle": [0, 0, 0.3]},
    "BorderPadd": {"spatial_border": [13, 2, 7], "mode": "edge"},
    "SpatialCropd": {"roi_start": [5, 9, 3], "roi_end": [999, 999, 999]},
    "Orientationd": {"axcodes": "ASR"},
    "Spacingd": {"pixdim": [1.2, 1.2, 1.2]},
    "GaussianSmoothd": {"sigma": 0.5},
    "ShiftIntensityd": {"offset": 20},
}


def with_transform(name, **arguments):
    return NoduleDetector(preprocessing=[*STAGES["preprocessing"], {"_target_": name, "keys": "image", **arguments}])


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_moves_no_mark(name):
    result = with_transform(name, **TRANSFORMS[name]).examine(phantom())
    for best in (result.candidates[0], result.findings[0]):
        assert np.linalg.norm(best.centre - NODULE[:3]) < 1
        assert best.diameter_mm == pytest.approx(NODULE[3], abs=1.2)
        assert best.probability > 0.9


def test_an_image_that_is_scaled_out_of_the_window_does_not_pass_for_clean():
    with pytest.raises(InputError, match="must leave the image in Hounsfield units"):
        with_transform("ScaleIntensityd").detect(phantom())


def test_a_users_stage_adds_a_field_and_a_column(tmp_path):
    own = {"_target_": "tests.support.own_parts.add_height", "_mode_": "callable"}
    write_image(phantom(), tmp_path / "a.mha")
    result = NoduleDetector(postprocessing=[*STAGES["postprocessing"], own]).detect_all(
        tmp_path / "a.mha", tmp_path / "out"
    )
    assert result.results["a"].findings[0].extra["height_cm"] == pytest.approx(NODULE[2] / 10, abs=0.1)
    assert read_marks(tmp_path / "out/nodules.csv").height_cm[0] == pytest.approx(NODULE[2] / 10, abs=0.1)


@pytest.mark.parametrize("broken", ["detector", "classifier"])
def test_broken_weights_fail_the_scan(broken, tmp_path):
    detector = NoduleDetector()
    network = detector.config.get_parsed_content("network") if broken == "detector" else detector.finding[1].network
    next(network.parameters()).data[0] = torch.nan
    result = detector.detect_all(write_slices(slices_of(phantom(), "1.2.3"), tmp_path / "in"), tmp_path / "out")
    assert "NaN" in result.failures["1.2.3"]
    assert read_marks(tmp_path / "out/scans.csv").status.tolist() == ["failed"]
    assert not (tmp_path / "out/1.2.3").exists()


def test_only_the_candidates_are_capped(tmp_path):
    places = [
        (side * x, y, z, 6)
        for side in (-1, 1)
        for x in (58, 74, 90)
        for y in (-16, 2, 20, 38)
        for z in range(-45, 50, 18)
    ]
    write_image(chest_phantom(places, spacing=(1, 1, 1.25)), tmp_path / "a.mha")
    NoduleDetector("msa").detect_all(tmp_path / "a.mha", tmp_path / "out")
    assert (distances_to(read_marks(tmp_path / "out/nodules.csv"), places) < 2).sum() > 135  # a few lie in the heart
    assert len(read_marks(tmp_path / "out/candidates.csv")) == 100


def test_a_bad_threshold_is_an_input_error():
    with pytest.raises(InputError, match="cannot be 5"):
        NoduleDetector(threshold=5)
