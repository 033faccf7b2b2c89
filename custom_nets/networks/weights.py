"""Reading and writing weights: bare state dicts, loaded whole or not at all."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from custom_nets.errors import InputError
from custom_nets.files import atomic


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


def load_weights(network: nn.Module, path: str | Path | None) -> nn.Module:
    """Fill `network` from `path` and return it. With no path it keeps its random weights."""
    if path is not None:
        try:
            network.load_state_dict(read_tensors(Path(path)))
        except (RuntimeError, TypeError) as error:
            raise InputError(
                f"The weights in {path} do not fit this network. Use the preset that they were trained with, "
                f"or the bundle that `nodules export` makes of their run. {' '.join(str(error).split())[:300]}"
            ) from error
    return network
