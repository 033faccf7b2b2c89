"""Blocks that weigh channels by their pooled mean. For `window`, see `windows.py`."""

import torch
from torch import Tensor, nn

from custom_nets.blocks.windows import join_windows, split_windows, window_means


def _bottleneck(channels: int, reduction: int, outputs: int) -> nn.Sequential:
    inner = max(1, channels // reduction)
    return nn.Sequential(nn.Linear(channels, inner), nn.ReLU(), nn.Linear(inner, outputs), nn.Sigmoid())


class SqueezeExcitation(nn.Module):
    """The SE unit of the MSA paper's ablation. MONAI's cannot pool in windows."""

    def __init__(self, channels: int, window: int | None = None, reduction: int = 16) -> None:
        super().__init__()
        self.window = window
        self.excite = _bottleneck(channels, reduction, channels)

    def forward(self, features: Tensor) -> Tensor:
        """(N, C, X, Y, Z) to the same shape."""
        windows = split_windows(features, self.window)
        return join_windows(windows * self.excite(window_means(windows)))


class CIU(nn.Module):
    """CANN's channel interaction unit (section 2.3): a convolution along the pooled channels, as in ECA-Net."""

    def __init__(self, window: int | None = None, kernel_size: int = 3) -> None:
        super().__init__()
        self.window = window
        self.conv = nn.Conv1d(1, 1, kernel_size, padding=kernel_size // 2, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        """(N, C, X, Y, Z) to the same shape."""
        windows = split_windows(features, self.window)
        means = window_means(windows)
        scores = self.conv(means.reshape(-1, 1, means.shape[-1])).sigmoid()
        return join_windows(windows * scores.reshape(means.shape))


class DynamicReLU(nn.Module):
    """DY-ReLU of type B (CANN, section 2.2): the larger of two lines whose slopes and intercepts follow the input."""

    def __init__(self, channels: int, window: int | None = None, reduction: int = 4) -> None:
        super().__init__()
        self.window = window
        self.hyperfunction = _bottleneck(channels, reduction, 4 * channels)

    def forward(self, features: Tensor) -> Tensor:
        """(N, C, X, Y, Z) to the same shape."""
        windows = split_windows(features, self.window)
        deltas = 2 * self.hyperfunction(window_means(windows)) - 1
        slope_1, slope_2, intercept_1, intercept_2 = deltas.chunk(4, -1)
        first = torch.addcmul(intercept_1 / 2, windows, 1 + slope_1)
        second = torch.addcmul(intercept_2 / 2, windows, slope_2)
        return join_windows(second + (first - second).relu_())  # the maximum, with a far cheaper gradient
