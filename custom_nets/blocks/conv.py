"""A 3D convolution that stays fast and right on small volumes."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn


def safely_convolved(convolve: Callable[[Tensor, Tensor], Tensor], features: Tensor, weight: Tensor) -> Tensor:
    """In float32 where the input is shorter than the kernel, since oneDNN's bfloat16 gradient is garbage there."""
    training_on_cpu = features.is_cpu and torch.is_autocast_enabled("cpu") and weight.requires_grad
    if not training_on_cpu or min(features.shape[2:]) >= weight.shape[-1]:
        return convolve(features, weight)
    with torch.autocast("cpu", enabled=False):
        return convolve(features.float(), weight.float()).bfloat16()


class Conv3d(nn.Conv3d):
    """`nn.Conv3d`, but always on oneDNN: for a batch of one, PyTorch picks a far slower float32 kernel."""

    def forward(self, features: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            return self._eagerly(features)
        return self._conv_forward(features, self.weight, self.bias)

    def _eagerly(self, features: Tensor) -> Tensor:
        plain_cpu = features.is_cpu and features.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if plain_cpu and torch.backends.mkldnn.is_available() and not torch.onnx.is_in_onnx_export():
            return torch.ops.aten.mkldnn_convolution(
                features, self.weight, self.bias, self.padding, self.stride, self.dilation, self.groups
            )
        return safely_convolved(partial(self._conv_forward, bias=self.bias), features, self.weight)
