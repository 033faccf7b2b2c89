"""The bundles in a real MONAI Label server."""

import json

import numpy as np
import pytest

from custom_nets import NoduleDetector
from custom_nets.ct.image_files import write_image
from custom_nets.datasets.phantom import chest_phantom
from custom_nets.workflows.export import export
from custom_nets.workflows.shipped import BUNDLE_NAMES, DETECTORS, shipped_bundle
from tests.support.label import infer, label_server, wait_until
from tests.support.phantoms import NODULE, crowded_phantom, phantom

pytestmark = pytest.mark.label

EXPORTED = "exported_detection"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("label")
    write_image(phantom(), home / "studies/one.nii.gz")
    write_image(crowded_phantom(0)[0], home / "studies/six.nii.gz")
    write_image(chest_phantom([], scale=0.45), home / "studies/clean.nii.gz")
    return home


@pytest.fixture(scope="module")
def server(home):
    export(shipped_bundle("cann"), home / EXPORTED, shipped_bundle("fpr"))
    with label_server(home, [*map(shipped_bundle, DETECTORS), home / EXPORTED]) as client:
        yield client


@pytest.mark.parametrize("name", [*(BUNDLE_NAMES[name] for name in DETECTORS), EXPORTED])
def test_infer_returns_the_nodules_of_detect(server, home, name):
    rois = np.array([markup["center"] + markup["size"] for markup in infer(server, name, "one")])
    found = NoduleDetector(home / "apps/monaibundle/model" / name).detect(home / "studies/one.nii.gz")
    assert rois == pytest.approx(np.array([[one.x, one.y, one.z, *[one.diameter_mm] * 3] for one in found]), abs=0.01)
    assert np.linalg.norm(rois[0, :3] - NODULE[:3]) < 1


def test_threshold_and_count_are_options_of_the_viewer(server):
    name = BUNDLE_NAMES["two_stage"]
    assert {"threshold", "max_nodules"} <= server.get("/info/").json()["models"][name]["config"].keys()
    counts = [len(infer(server, name, "six", **options)) for options in ({"max_nodules": 2}, {"threshold": "1"}, {})]
    assert counts[:2] == [2, 0]
    assert counts[2] >= 6


def test_probabilities_can_be_had_as_json(server):
    request = {"params": {"image": "one", "output": "json"}, "data": {"params": '{"result_write_to_file": false}'}}
    result = server.post(f"/infer/{BUNDLE_NAMES['msa']}", **request).raise_for_status().json()
    assert len(result["probability"]) == len(result["box"])
    assert result["probability"][0] > 0.9


def test_training_with_the_advertised_defaults_gives_selectable_weights(server, home):
    name = BUNDLE_NAMES["msa"]
    models = home / "apps/monaibundle/model" / name / "models"
    before = infer(server, name, "one")
    for image, markups in (("one", before[:1]), ("six", infer(server, name, "six")), ("clean", [])):
        label = ("label.json", json.dumps({"markups": markups}))
        server.put("/datastore/label", params={"image": image}, files={"label": label}).raise_for_status()
    advertised = server.get("/info/").json()["trainers"][name]["config"]
    request = {key: value[0] if isinstance(value, list) else value for key, value in advertised.items()}
    server.post(f"/train/{name}", json=request).raise_for_status()
    wait_until(lambda: server.get("/train/").json()["status"] in ("DONE", "ERROR"), 900)
    assert server.get("/train/").json()["status"] == "DONE", (home / "server.log").read_text()[-5000:]

    (tuned,) = models.glob("fine_tuned_*.pt")
    after = infer(server, name, "one", model_filename=tuned.name)
    assert after[0]["center"] != before[0]["center"]
    assert np.linalg.norm(after[0]["center"] - NODULE[:3]) < 1
    assert (models / "model.pt").read_bytes() == (shipped_bundle(name) / "models/model.pt").read_bytes()
    assert infer(server, name, "one") == before
