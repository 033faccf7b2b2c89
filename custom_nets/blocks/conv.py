"""A 3D convolution that stays fast on one small volume."""

import torch
from torch import Tensor, nn


class Conv3d(nn.Conv3d):
    """`nn.Conv3d`, but always on oneDNN: for a batch of one, PyTorch picks a far slower float32 kernel."""

    def forward(self, features: Tensor) -> Tensor:
        plain_cpu = features.is_cpu and features.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if plain_cpu and torch.backends.mkldnn.is_available() and not torch.onnx.is_in_onnx_export():
            return torch.ops.aten.mkldnn_convolution(
                features, self.weight, self.bias, self.padding, self.stride, self.dilation, self.groups
            )
        return super().forward(features)
