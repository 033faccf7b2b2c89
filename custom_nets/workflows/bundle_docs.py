"""An exported bundle's metadata and model card."""

from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from torch import nn

from custom_nets.networks.classifier import CandidateClassifier
from custom_nets.networks.detector import DetectionNetwork
from custom_nets.networks.encoder import STRIDE

FORMAT_VERSION = 1
BUNDLE_VERSION = "0.1.0"
SCHEMA = "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json"
PAPERS = ["https://doi.org/10.1038/s41598-022-05372-y", "https://doi.org/10.3390/electronics11101600"]


def parameter_count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def _task(network: nn.Module) -> str:
    if isinstance(network, CandidateClassifier):
        return "Classifies candidate lung nodules in chest CT as true or false"
    return "Detects lung nodules in chest CT"


def _tensor(kind: str, form: str, channels: int, shape: list[Any], meaning: str) -> dict[str, Any]:
    return {
        "type": kind,
        "format": form,
        "modality": "CT",
        "num_channels": channels,
        "spatial_shape": shape,
        "dtype": "float32",
        "value_range": [-1, 1] if kind == "image" else [],
        "is_patch_data": True,
        "channel_def": {"0": meaning},
    }


def metadata(name: str, network: nn.Module) -> dict[str, Any]:
    """configs/metadata.json, by MONAI's bundle specification."""
    first = network
    if isinstance(first, DetectionNetwork):
        side, channels = f"{first.size_multiple}*n", 5 * len(first.anchor_diameters)
        output = _tensor(
            "tuples", "anchor logit and offsets", channels, [f"{first.size_multiple // STRIDE}*n"] * 3, "nodule"
        )
    else:
        side, output = first.crop_size, _tensor("probabilities", "logit", 1, [], "nodule")  # type: ignore[assignment]
    return {
        "schema": SCHEMA,
        "version": BUNDLE_VERSION,
        "changelog": {BUNDLE_VERSION: "Exported by nodule-zoo"},
        "nodule_zoo_format_version": FORMAT_VERSION,
        "monai_version": version("monai"),
        "pytorch_version": version("torch").partition("+")[0],
        "numpy_version": version("numpy"),
        "required_packages_version": {package: version(package) for package in ("nodule-zoo", "pytorch-ignite")},
        "name": name,
        "task": _task(network),
        "description": f"{_task(network)}.",
        "authors": "Nodule Zoo contributors",
        "copyright": "Copyright (c) Nodule Zoo contributors",
        "intended_use": "Research only",
        "references": PAPERS,
        "network_data_format": {
            "inputs": {"image": _tensor("image", "magnitude", 1, [side] * 3, "CT at 1 mm, windowed")},
            "outputs": {"pred": output},
        },
    }


def model_card(name: str, network: nn.Module, runs: list[dict[str, Any]], series: int) -> str:
    """What can be said of a model from its runs' records."""
    templates = Environment(
        loader=PackageLoader("custom_nets.workflows"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template("model_card.md").render(
        name=name,
        task=_task(network),
        parameters=parameter_count(network),
        is_detector=not isinstance(network, CandidateClassifier),
        runs=runs,
        series=series,
    )
