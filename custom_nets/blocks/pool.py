"""Max pooling that keeps its input's precision."""

import torch
from torch import Tensor, nn


class MaxPool3d(nn.MaxPool3d):
    """On a CPU, autocast would first copy the largest tensor of the network to float32, for the same maxima."""

    def forward(self, features: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            with torch.autocast("cpu", enabled=False):
                return super().forward(features)
        return torch.max_pool3d(features, self.kernel_size, self.stride)
