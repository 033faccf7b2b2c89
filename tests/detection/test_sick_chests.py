"""Real chests, with their own tumours or with disease drawn in. None was trained on, unless a test says so."""

import numpy as np
import pytest
import SimpleITK as sitk

from custom_nets import InputError
from custom_nets.ct.image_files import read_image
from custom_nets.ct.scans import read_scan
from custom_nets.detection.masses import ReportMasses
from custom_nets.findings.table import Findings
from custom_nets.workflows.lung_field import shipped_stage
from scripts.edited_scans import UNSEEN_SHAPES, EditedScan, ball


def edited(lidc, group="val-scans", name="LIDC-IDRI-0005"):
    return EditedScan.of(*(read_image(lidc / group / part / f"{name}.nii.gz") for part in ("images", "masks")))


def masses(scan):
    return ReportMasses()(shipped_stage()({"scan": read_scan(scan), "findings": Findings()}))["findings"]


def near(findings, centre, within):
    return findings.where(np.linalg.norm(findings.centres - centre, axis=1) < within)


@pytest.mark.parametrize(
    ("name", "centre", "diameter"), [("113_HM10395", (62, 144, -948), 70), ("QIN-LUNG-01-0013", (-60, -155, 255), 51)]
)
def test_a_real_tumour_is_one_mass(name, centre, diameter, lidc, detector):
    (mass,) = near(detector.examine(lidc / f"unlabelled-scans/images/{name}.nii.gz").findings, centre, diameter / 2)
    assert (mass.kind, mass.side) == ("mass", "left" if centre[0] > 0 else "right")
    assert mass.diameter_mm == pytest.approx(diameter, rel=0.3)


@pytest.mark.parametrize(("where", "size"), [("wall", 60), ("hilum", 60), ("within", 70)])
@pytest.mark.parametrize("side", ["left", "right"])
def test_a_large_ball_is_one_mass(side, where, size, lidc):
    scan = edited(lidc, "val-chests")
    centre = scan.place(side, where)
    diameter = scan.fill(scan.within(ball(size), centre))
    (mass,) = masses(scan.image)
    assert np.linalg.norm(mass.centre - centre) < size / 2
    assert mass.diameter_mm == pytest.approx(diameter, rel=0.25)


@pytest.mark.parametrize("shape", UNSEEN_SHAPES)
def test_shapes_that_training_did_not_paint(shape, lidc):
    scan = edited(lidc, "val-chests", "LIDC-IDRI-0010")
    centre = scan.place("right")
    diameter = scan.fill(scan.within(UNSEEN_SHAPES[shape], centre))
    (mass,) = masses(scan.image)
    assert UNSEEN_SHAPES[shape](*(mass.centre - centre) * 1.1)
    assert mass.diameter_mm == pytest.approx(diameter, rel=0.12)


@pytest.mark.parametrize(
    ("part", "hu", "status"), [("both", -350, "incomplete"), ("both", -965, "done"), ("lobe", -380, "done")]
)
def test_nodules_are_found_in_hazy_and_in_very_dark_lung(part, hu, status, lidc, detector):
    scan = edited(lidc)
    centres = [scan.place("left"), scan.place("right")]
    lobe = scan.lung("right") & (scan.world[2] > centres[1][2] - 20)
    scan.shift_lung(scan.lung() if part == "both" else lobe, hu)
    for centre in centres:
        scan.fill(scan.within(ball(10), centre))
    data = detector.run_stages(scan.image)
    assert [one.side for centre in centres for one in near(data["findings"], centre, 3)] == ["left", "right"]
    assert "mass" not in data["findings"].column("kind")
    assert bool(data["incomplete"]) == (status == "incomplete")
    searched = sitk.GetArrayFromImage(data["searched"].on_image(scan.original)) > 0
    assert searched[scan.lung()].mean() >= 0.99
    assert searched.sum() < 2 * scan.lung().sum()


def test_a_real_abdomen_and_neck_are_refused(lidc):
    """Of a scan that was trained on: no other reaches so far."""
    image = read_image(lidc / "unlabelled-chests/images/QIN-LSC-0009.nii.gz")
    for part in (image[:, :, :42], image[:, :, -8:]):
        with pytest.raises(InputError, match="no lungs in view"):
            masses(part)
