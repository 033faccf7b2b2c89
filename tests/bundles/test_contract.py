"""The shipped bundles against MONAI's own tools."""

import hashlib
from pathlib import Path

import numpy as np
import onnx
import onnx.reference
import pytest
import torch
from monai import bundle

from custom_nets.files import read_json
from custom_nets.workflows.bundles import load_config
from custom_nets.workflows.shipped import BUNDLE_NAMES, shipped_bundle

TRAINABLE = ["msa", "cann", "fpr", "two_stage"]


def files(name, config):
    folder = shipped_bundle(name) / "configs"
    return {
        "config_file": str(folder / config),
        "meta_file": str(folder / "metadata.json"),
        "bundle_root": str(folder.parent),
    }


@pytest.mark.parametrize("name", TRAINABLE)
def test_training_and_inference_describe_one_model(name):
    train, inference = (
        read_json(shipped_bundle(name) / "configs" / config) for config in ("train.json", "inference.json")
    )
    keys = [
        "network_def",
        "intensity",
        *(["second_stage"] if name == "fpr" else ["tiling", "decoder", "search_masses"]),
    ]
    assert [train[key] for key in keys] == [inference[key] for key in keys]


@pytest.mark.parametrize("name", [*TRAINABLE, "outline"])
def test_verify_net_in_out_accepts_the_metadata_and_nothing_else(name):
    bundle.verify_net_in_out("network_def", n=2, device="cpu", **files(name, "inference.json"))
    with pytest.raises(ValueError, match="output channel"):
        wrong = {"_meta_#network_data_format#outputs#pred#num_channels": 99}
        bundle.verify_net_in_out("network_def", n=2, device="cpu", **files(name, "inference.json"), **wrong)


@pytest.mark.parametrize("name", [*TRAINABLE, "outline"])
@pytest.mark.parametrize(("kind", "config"), [("train", "train.json"), ("infer", "inference.json")])
def test_workflow_properties(name, kind, config):
    workflow = bundle.ConfigWorkflow(workflow_type=kind, logging_file=False, **files(name, config))
    workflow.initialize()
    assert workflow.check_properties() == []


@pytest.mark.parametrize("name", TRAINABLE)
def test_onnx_export_agrees_with_pytorch(name, tmp_path):
    shape, weights = [1, 1, *[32 if name == "fpr" else 48] * 3], shipped_bundle(name) / "models/model.pt"
    options = {"use_trace": True, "input_shape": shape, "converter_kwargs": {"dynamo": False}}
    bundle.onnx_export(
        "network_def", str(tmp_path / "a.onnx"), str(weights), **options, **files(name, "inference.json")
    )
    image, model = torch.rand(shape) * 2 - 1, onnx.load(tmp_path / "a.onnx")
    onnx.checker.check_model(model, full_check=True)
    (exported,) = onnx.reference.ReferenceEvaluator(model).run(None, {model.graph.input[0].name: image.numpy()})
    network = load_config(shipped_bundle(name), "inference.json", device="cpu").get_parsed_content("network").eval()
    np.testing.assert_allclose(exported, network(image).detach(), atol=2e-3)


@pytest.mark.parametrize("name", BUNDLE_NAMES)
def test_torchscript_agrees_with_pytorch(name, tmp_path):
    bundle.ckpt_export(filepath=str(tmp_path / "model.ts"), **files(name, "inference.json"))
    network = load_config(shipped_bundle(name), "inference.json", device="cpu").get_parsed_content("network").eval()
    declared = read_json(shipped_bundle(name) / "configs/metadata.json")["network_data_format"]["inputs"]["image"]
    for n in (2, 3):
        image = torch.rand(
            2, declared["num_channels"], *(eval(str(side), {"n": n}) for side in declared["spatial_shape"])
        )
        with torch.no_grad():
            torch.testing.assert_close(
                torch.jit.load(tmp_path / "model.ts")(image), network(image), atol=1e-3, rtol=1e-3
            )


@pytest.mark.parametrize("name", BUNDLE_NAMES)
def test_the_version_moves_with_the_weights_and_configs(name):
    folder = shipped_bundle(name)
    meta, released = read_json(folder / "configs/metadata.json"), read_json(Path(__file__).with_name("released.json"))
    parts = sorted([*folder.glob("**/configs/*.json"), *folder.glob("**/models/model.pt")])
    digest = hashlib.sha256(b"".join(part.read_bytes() for part in parts if part.name != "metadata.json")).hexdigest()
    line = f'"{name} {meta["version"]}": "{digest[:16]}"'
    assert released.get(f"{name} {meta['version']}") == digest[:16], f"Raise the version, and then add {line}."
    assert meta["version"] in meta["changelog"]


def test_all_weights_stay_under_25_mb():
    assert sum(path.stat().st_size for name in BUNDLE_NAMES for path in shipped_bundle(name).rglob("model.pt")) < 25e6
