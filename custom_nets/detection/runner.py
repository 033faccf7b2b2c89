"""Applying a network on the fast path."""

import torch
from torch import Tensor, nn

from custom_nets.ct.intensity import Intensity
from custom_nets.networks.fast import folded, mixed_precision


class Runner:
    """Applies a network to Hounsfield units. `fast` folds its batch norm and uses mixed precision."""

    def __init__(self, intensity: Intensity, fast: bool = True) -> None:
        self.intensity, self.fast = intensity, fast
        self._folded: dict[tuple[nn.Module, int], nn.Module] = {}
        self._tensors: dict[nn.Module, list[Tensor]] = {}

    def __call__(self, network: nn.Module, hu: Tensor) -> Tensor:
        """(N, X, Y, Z), which is overwritten, to the network's output in float32 on the CPU."""
        device = next(network.parameters()).device
        image = self.intensity.scaled(hu.to(device))[:, None]
        if not self.fast:
            with torch.no_grad():
                return network.eval()(image).cpu()
        if network not in self._tensors:  # listing them takes as long as a small input
            self._tensors = {network: [*network.parameters(), *network.buffers()]}
        # Training and MONAI Label change the weights in place, which counts up their versions.
        key = (network, sum(tensor._version for tensor in self._tensors[network]))
        if key not in self._folded:
            self._folded = {key: folded(network)}
        with torch.inference_mode(), mixed_precision(device):
            return self._folded[key](image).float().cpu()
