"""A 3D convolution that stays fast and right on small volumes."""

import torch
from torch import Tensor, nn


def breaks_bfloat16(features: Tensor, weight: Tensor) -> bool:
    """oneDNN gives garbage for a bfloat16 weight's gradient where the input is shorter than the kernel."""
    training_on_cpu = features.is_cpu and torch.is_autocast_enabled("cpu") and weight.requires_grad
    return training_on_cpu and min(features.shape[2:]) < weight.shape[-1]


class Conv3d(nn.Conv3d):
    """`nn.Conv3d`, but always on oneDNN: for a batch of one, PyTorch picks a far slower float32 kernel."""

    def forward(self, features: Tensor) -> Tensor:
        if breaks_bfloat16(features, self.weight):
            with torch.autocast("cpu", enabled=False):
                return self.forward(features.float()).bfloat16()
        plain_cpu = features.is_cpu and features.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if plain_cpu and torch.backends.mkldnn.is_available() and not torch.onnx.is_in_onnx_export():
            return torch.ops.aten.mkldnn_convolution(
                features, self.weight, self.bias, self.padding, self.stride, self.dilation, self.groups
            )
        return super().forward(features)
