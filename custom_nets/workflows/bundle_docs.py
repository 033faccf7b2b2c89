"""An exported bundle's metadata and model card."""

import copy
import re
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from monai.bundle import ConfigParser
from torch import nn

from custom_nets.networks.detector import VALUES_PER_ANCHOR
from custom_nets.networks.encoder import STRIDE

FORMAT_VERSION = 2
FORMAT_KEY = "nodule_zoo_format_version"


def parameter_count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def metadata(earlier: dict[str, Any], name: str, inference: ConfigParser, changes: list[str]) -> dict[str, Any]:
    """configs/metadata.json by MONAI's specification: the `earlier` one, with a new version if there are `changes`."""
    meta, network = copy.deepcopy(earlier), inference.get_parsed_content("network_def")
    if changes:
        major, minor, *_ = map(int, re.findall(r"\d+", f"{meta['version']}.0.0"))
        meta["version"] = f"{major}.{minor + 1}.0"
        meta["changelog"] = {meta["version"]: " ".join(changes), **meta.get("changelog", {})}
    image, output = (meta["network_data_format"][kind][key] for kind, key in (("inputs", "image"), ("outputs", "pred")))
    if "detector" in inference:
        image["spatial_shape"] = [f"{network.size_multiple}*n"] * 3
        output["spatial_shape"] = [f"{network.size_multiple // STRIDE}*n"] * 3
        output["num_channels"] = VALUES_PER_ANCHOR * len(network.anchor_diameters)
    elif "second_stage" in inference:
        image["spatial_shape"] = [network.crop_size] * 3
    return meta | {
        "name": name,
        FORMAT_KEY: FORMAT_VERSION,
        "monai_version": version("monai"),
        "pytorch_version": version("torch").partition("+")[0],
        "numpy_version": version("numpy"),
        "required_packages_version": {package: version(package) for package in ("nodule-zoo", "pytorch-ignite")},
    }


def model_card(
    meta: dict[str, Any], inference: ConfigParser, runs: list[dict[str, Any]], series: int, calibration: str
) -> str:
    """What can be said of a model from its runs' records. `calibration` says how its threshold was fitted."""
    templates = Environment(
        loader=PackageLoader("custom_nets.workflows"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template("model_card.md").render(
        name=meta["name"],
        task=meta["task"],
        parameters=parameter_count(inference.get_parsed_content("network_def")),
        entries=inference.get(),
        runs=runs,
        series=series,
        calibration=calibration,
    )
