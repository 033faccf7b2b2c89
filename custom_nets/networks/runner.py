"""Applying a network on the fast path."""

from typing import Any

import torch
from torch import Tensor, nn

from custom_nets.errors import InputError
from custom_nets.networks.fast import folded, mixed_precision


class Runner:
    """Applies a network for inference. `fast` folds its batch norm and uses mixed precision."""

    def __init__(self, fast: bool = True) -> None:
        self.fast = fast
        self._folded: dict[tuple[nn.Module, int], nn.Module] = {}
        self._tensors: dict[nn.Module, list[Tensor]] = {}

    def __call__(self, network: nn.Module, inputs: Tensor) -> Any:
        """The network's output, a tensor or a tuple of them, in float32 on the CPU."""
        device = next(network.parameters()).device
        if self.fast:
            network = self._folded_copy(network)
            with torch.inference_mode(), mixed_precision(device):
                output = network(inputs.to(device))
        else:
            with torch.no_grad():
                output = network.eval()(inputs.to(device))
        return _checked(output) if isinstance(output, Tensor) else tuple(map(_checked, output))

    def _folded_copy(self, network: nn.Module) -> nn.Module:
        if network not in self._tensors:  # listing them takes as long as a small input
            self._tensors = {network: [*network.parameters(), *network.buffers()]}
        # Training and MONAI Label change the weights in place, which counts up their versions.
        key = (network, sum(tensor._version for tensor in self._tensors[network]))
        if key not in self._folded:
            self._folded = {key: folded(network)}
        return self._folded[key]


def _checked(output: Tensor) -> Tensor:
    """NaN passes no threshold, so it would make a scan look clean."""
    output = output.float().cpu()
    if not output.sum().isfinite():
        raise InputError("A network gave NaN or infinite values, so nothing was searched. Its weights are broken.")
    return output
