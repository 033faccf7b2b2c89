import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from custom_nets import InputError, NoduleMeasurer
from custom_nets.cli.main import main
from custom_nets.ct.image_files import write_image
from custom_nets.findings.saved import read_results
from scripts.sphere_phantom import sphere_phantom
from tests.support.phantoms import NODULE, phantom


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scans")
    for name in ("small", "large", "unmarked"):
        write_image(sphere_phantom([(6, -4, 3, 12 if name == "large" else 5)]), folder / f"{name}.mha")
    return folder


@pytest.fixture(scope="module")
def measurer():
    return NoduleMeasurer()


def marks(folder, *rows):
    (folder / "marks.csv").write_text("\n".join(["seriesuid,coordX,coordY,coordZ", *rows]))
    return folder / "marks.csv"


def test_the_command_writes_what_detect_does_and_claims_no_search(scans, tmp_path, capsys):
    table, out = marks(tmp_path, "small,6,-4,3", "large,8,-4,3", "large,-15,15,-10"), tmp_path / "out"
    assert main(["measure", str(scans), "--marks", str(table), "--out", str(out)]) == 0
    assert "Only the given places were measured" in capsys.readouterr().out
    nodules = pd.read_csv(out / "nodules.csv", dtype={"lung_rads": str}).set_index(["seriesuid", "finding"])
    assert nodules.lung_rads.to_dict() == {("small", 1): "2", ("large", 1): "4A", ("large", 2): "0"}
    found = nodules.loc["large", 1][["coordX", "coordY", "coordZ", "diameter_mm"]]
    assert found.tolist() == pytest.approx([6, -4, 3, 12], abs=0.4)
    status = pd.read_csv(out / "scans.csv", dtype=str).set_index("seriesuid")
    assert status.lung_rads.to_dict() == {"small": "0", "large": "4A"}
    assert set(status.status) == {"incomplete"} and status.reason.str.contains("not searched").all()
    assert pd.read_csv(out / "candidates.csv").empty and (out / "large/report.html").is_file()
    labels = sitk.ReadImage(out / "large/outlines.nii.gz")
    assert labels[labels.TransformPhysicalPointToIndex((6, -4, 3))] == 1


def test_its_own_markups_and_masks_give_the_same_nodule_again(measurer, scans, tmp_path):
    first = measurer.measure_all(scans / "large.mha", marks(tmp_path, "large,6,-4,3"), tmp_path / "first")
    for number, name in enumerate(["large/nodules.mrk.json", "large/outlines.nii.gz", "."]):
        again = measurer.measure_all(scans / "large.mha", tmp_path / "first" / name, tmp_path / str(number))
        assert again.results["large"].findings.spheres == pytest.approx(
            first.results["large"].findings.spheres, abs=0.2
        )


def test_a_rerun_with_other_marks_does_not_pass_off_the_old_results(measurer, scans, tmp_path):
    for _ in range(2):
        measurer.measure_all(scans, marks(tmp_path, "small,6,-4,3"), tmp_path / "out")
    with pytest.raises(InputError, match="marks"):
        measurer.measure_all(scans, marks(tmp_path, "small,6,-4,3", "small,0,9,0"), tmp_path / "out")
    assert len(read_results(tmp_path / "out")["small"].findings) == 1


def test_a_mark_outside_its_scan_fails_that_scan_alone(measurer, scans, tmp_path):
    result = measurer.measure_all(scans, marks(tmp_path, "small,6,-4,3", "large,256,256,80"), tmp_path / "out")
    assert list(result.results) == ["small"] and "outside the scan" in result.failures["large"]


def test_in_a_chest_a_place_gets_its_side(measurer, tmp_path):
    write_image(phantom(), tmp_path / "chest.mha")
    table = marks(tmp_path, ",".join(map(str, ["chest", *NODULE[:3]])))
    (found,) = measurer.measure_all(tmp_path / "chest.mha", table, tmp_path / "out").results["chest"].findings
    assert (found.side, found.diameter_mm) == ("right", pytest.approx(NODULE[3], abs=0.5))


def test_python_measures_points_and_forgets_what_a_finding_held(measurer, scans):
    (found,) = measurer.measure(scans / "large.mha", np.array([[5, -3, 3]]))
    assert found.diameter_mm == pytest.approx(12, abs=0.4)
    (gone,) = measurer.measure(scans / "large.mha", [found.with_fields(x=-15, y=15, review="kept")])
    assert (gone.volume_mm3, gone.outline, gone.review) == (None, None, None)
    with pytest.raises(InputError, match="does not outline"):
        NoduleMeasurer("fpr_nodule_classification")
