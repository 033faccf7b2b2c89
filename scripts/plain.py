"""The networks as one would first write them, to time against, and to check the fast forms by."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.nn import functional

from custom_nets.blocks.conv import Conv3d
from custom_nets.blocks.cqam import CQAM
from custom_nets.blocks.residual import MSABlock


def plain_cqam(module: CQAM, features: Tensor) -> Tensor:
    """Four rotated branches with a 3D convolution each, pooling over whole axes."""
    outputs = []
    for axis, branch in enumerate([module.over_channels, *module.over_space], 1):
        # Rotated so that the pooled axis comes first and the channels last.
        rotated = features if axis == 1 else features.movedim(1, -1).movedim(axis - 1, 1)
        pooled = torch.cat([rotated.amax(1, keepdim=True), rotated.mean(1, keepdim=True)], 1)
        response = functional.conv3d(pooled, branch.get_parameter("weight"), padding="same")
        scaled = rotated * branch.get_submodule("norm")(response.flatten(2)).sigmoid().reshape(response.shape)
        outputs.append(scaled if axis == 1 else scaled.movedim(1, axis - 1).movedim(-1, 1))
    return sum(outputs[1:], outputs[0]) / 4


def _plain_msa_block(block: MSABlock, features: Tensor) -> Tensor:
    first, *subsets = block.entry(features).chunk(4, 1)
    outputs = [first]
    for scale, subset in zip(block.scales, subsets, strict=True):
        outputs.append(scale(outputs[-1] + subset if len(outputs) > 1 else subset))
    return block.exit(block.attention(torch.cat(outputs, 1)) + block.shortcut(features))


def _plain_conv(conv: Conv3d, features: Tensor) -> Tensor:
    if conv.in_channels == 1:  # the encoder marks its input as channels-last
        features = features.clone(memory_format=torch.contiguous_format)
    return nn.Conv3d.forward(conv, features)


@contextmanager
def plainly(network: nn.Module) -> Iterator[None]:
    """Within it, a paper preset runs on PyTorch's own convolution and memory layout, and on `plain_cqam`."""
    for parameter in network.parameters():
        parameter.data = parameter.data.clone(memory_format=torch.contiguous_format)
    with (
        patch.object(CQAM, "forward", plain_cqam),
        patch.object(MSABlock, "forward", _plain_msa_block),
        patch.object(Conv3d, "forward", _plain_conv),
    ):
        yield
