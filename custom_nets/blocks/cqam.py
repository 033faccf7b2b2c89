"""The convolutional quadruplet attention module of the MSA paper."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from custom_nets.blocks.conv import safely_convolved
from custom_nets.blocks.windows import join_windows, split_windows


def _maximum(values: Tensor, axis: int) -> Tensor:
    """A processor's `amax` is slow in bfloat16, where folding the axis in halves is up to seven times as fast."""
    if values.dtype != torch.bfloat16 or not values.is_cpu or values.shape[axis] == 1:
        return values.amax(axis, keepdim=True)
    while values.shape[axis] > 1:
        half = (values.shape[axis] + 1) // 2
        values = torch.maximum(values.narrow(axis, 0, half), values.narrow(axis, -half, half))
    return values


class _Maximum(torch.autograd.Function):
    """`amax` whose backward pass skips the count of ties: equal maxima each get the whole gradient."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, axis: int) -> Tensor:
        maximum = _maximum(values, axis)
        ctx.save_for_backward(values, maximum)
        return maximum

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        values, maximum = ctx.saved_tensors
        return torch.eq(values, maximum, out=torch.empty_like(values)).mul_(gradient), None


def z_pool(values: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Eq. 2: the maximum and the mean over one axis, which stays with length one."""
    if not torch.jit.is_scripting() and values.requires_grad:
        maximum = _Maximum.apply(values, axis)
    else:
        maximum = _maximum(values, axis)
    return maximum, values.sum(axis, keepdim=True) / values.shape[axis]


class AttentionBranch(nn.Module):
    """A 3D convolution from two channels to one, batch norm and a sigmoid.

    So narrow a convolution leaves a processor's vector units idle. It is computed as the equal 2D convolution whose
    channels are the last axis and whose weights are a band matrix.
    """

    def __init__(self, kernel_size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.init.kaiming_uniform_(torch.empty(1, 2, *(kernel_size,) * 3), a=5**0.5))
        self.norm = nn.BatchNorm1d(1)

    def forward(self, maximum: Tensor, mean: Tensor) -> Tensor:
        """Two pooled maps of (N, A, B, L) to weights of (N, A, B, L) in 0..1."""
        length, kernel = maximum.shape[-1], self.weight.shape[-1]
        along = torch.arange(length, device=maximum.device)
        taps = torch.arange(kernel, device=maximum.device) - kernel // 2
        band = (along - along[:, None] == taps[:, None, None]).to(self.weight.dtype)  # (tap, out, in)
        weight = torch.einsum("pabt,toi->oabpi", self.weight[0], band).flatten(3).permute(0, 3, 1, 2)
        pooled = torch.cat([maximum, mean], -1).permute(0, 3, 1, 2)
        if torch.jit.is_scripting():
            response = functional.conv2d(pooled, weight, padding=kernel // 2)
        else:
            response = self._eagerly(pooled, weight)
        response = response.permute(0, 2, 3, 1)
        return self.norm(response.reshape(1, 1, -1)).sigmoid().reshape(response.shape)

    def _eagerly(self, pooled: Tensor, weight: Tensor) -> Tensor:
        return safely_convolved(partial(functional.conv2d, padding=weight.shape[-1] // 2), pooled, weight)


class CQAM(nn.Module):
    """Four attention branches, which pool over the channels and over x, y and z, averaged (MSA paper, Fig. 3).

    Args:
        kernel_size: of each branch's convolution.
        window: cells that a spatial branch pools over; None pools the whole axis.
    """

    def __init__(self, kernel_size: int = 7, window: int | None = None) -> None:
        super().__init__()
        self.window = window
        self.over_channels = AttentionBranch(kernel_size)
        self.over_space = nn.ModuleList(AttentionBranch(kernel_size) for _ in range(3))

    def forward(self, features: Tensor) -> Tensor:
        """(N, C, X, Y, Z) to the same shape."""
        windows = split_windows(features, self.window)
        batch, channels, x, y, z = features.shape
        maximum, mean = z_pool(windows, 7)
        weights = self.over_channels(maximum.reshape(batch, x, y, z), mean.reshape(batch, x, y, z)) / 4
        weights = weights.reshape(maximum.shape)
        planes = [[-1, y, z, channels], [-1, x, z, channels], [-1, x, y, channels]]
        for axis, branch in enumerate(self.over_space):
            # The windows along the pooled axis join the batch, which leaves planes of (A, B, C).
            outer, inner = 1 + 2 * axis, 2 + 2 * axis
            maximum, mean = z_pool(windows, inner)
            maximum, mean = maximum.movedim((outer, inner), (1, 2)), mean.movedim((outer, inner), (1, 2))
            attention = branch(maximum.reshape(planes[axis]), mean.reshape(planes[axis])) / 4
            attention = attention.reshape(maximum.shape).movedim((1, 2), (outer, inner))
            weights = weights.add_(attention) if axis > 0 else weights + attention
        # Each branch scales the same input, so the mean of their outputs is one product.
        return join_windows(windows * weights)
