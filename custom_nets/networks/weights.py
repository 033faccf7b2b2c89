"""Reading and writing weights: bare state dicts, loaded whole or not at all."""

import logging
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from custom_nets.errors import InputError
from custom_nets.files import atomic

logger = logging.getLogger(__name__)


class StrictNetwork(nn.Module):
    """Takes all of its weights or none. MONAI Label asks for a lenient load, and would serve an untrained network."""

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        return super().load_state_dict(state_dict, True, assign)


def save_tensors(content: Any, path: Path) -> None:
    with atomic(path) as partial, partial.open("wb") as file:  # given a name, torch would store it in the file
        torch.save(content, file)


def read_tensors(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"{path} is missing, damaged or more than tensors. Give a whole weights file.") from error


def save_weights(network: nn.Module, path: Path) -> None:
    save_tensors({name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}, path)


def load_weights(network: nn.Module, path: str | Path | None, partly: bool = False) -> nn.Module:
    """Fill `network` from `path` and return it. With no path it keeps its random weights.

    Args:
        partly: take the tensors whose name and shape still fit a changed network, and name those that do not.
    """
    if path is None:
        return network
    weights = read_tensors(Path(path))
    return fill_network(network, _fitting(weights, network.state_dict(), path) if partly else weights, path)


def fill_network(network: nn.Module, weights: dict[str, Tensor], source: str | Path) -> nn.Module:
    try:
        network.load_state_dict(weights)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"The weights in {source} do not fit this network. Use the preset that they were trained with, "
            "or the bundle that `nodules export` makes of their run. To train on from those that fit, pass "
            f"`--keep_fitting_weights True`. {' '.join(str(error).split())[:300]}"
        ) from error
    return network


def _fitting(given: dict[str, Tensor], own: dict[str, Tensor], path: str | Path) -> dict[str, Tensor]:
    kept = {name: given[name] for name, tensor in own.items() if name in given and given[name].shape == tensor.shape}
    if not kept:
        raise InputError(f"None of the weights in {path} fits this network.")
    for fate, tensors in (("start at random", own), (f"of {path} are not used", given)):
        if layers := dict.fromkeys(name.rpartition(".")[0] for name in tensors if name not in kept):
            logger.warning("These layers %s: %s.", fate, ", ".join(layers))
    return own | kept
