"""The plain residual block, and the multi-scale attention block with its ablations."""

from collections.abc import Callable
from pydoc import locate

import torch
from torch import Tensor, nn

from custom_nets.blocks.channel_attention import SqueezeExcitation
from custom_nets.blocks.conv import Conv3d
from custom_nets.blocks.cqam import CQAM
from custom_nets.errors import InputError


def conv_norm(inputs: int, outputs: int, kernel_size: int = 3, stride: int = 1) -> list[nn.Module]:
    return [Conv3d(inputs, outputs, kernel_size, stride, kernel_size // 2, bias=False), nn.BatchNorm3d(outputs)]


def post_activated(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(*conv_norm(inputs, outputs, stride=stride), nn.ReLU(inplace=True))


def pre_activated(inputs: int, outputs: int) -> nn.Sequential:
    conv = Conv3d(inputs, outputs, 3, padding=1, bias=False)
    return nn.Sequential(nn.BatchNorm3d(inputs), nn.ReLU(inplace=True), conv)


def _shortcut(inputs: int, outputs: int) -> nn.Module:
    return nn.Identity() if inputs == outputs else nn.Sequential(*conv_norm(inputs, outputs, 1))


class ResidualBlock(nn.Module):
    """Two convolutions and a shortcut, as in ResNet-18."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*post_activated(inputs, outputs), *conv_norm(outputs, outputs))
        self.shortcut = _shortcut(inputs, outputs)

    def forward(self, features: Tensor) -> Tensor:
        """(N, inputs, X, Y, Z) to (N, outputs, X, Y, Z)."""
        return (self.body(features) + self.shortcut(features)).relu_()


class MSABlock(nn.Module):
    """A convolution, the four-way Res2Net split of Eq. 1, attention and a shortcut (MSA paper, Fig. 2)."""

    def __init__(self, inputs: int, outputs: int, attention: nn.Module, pre_activation: bool = True) -> None:
        super().__init__()
        if outputs % 4:
            raise InputError(f"An MSA block splits its channels in four, so its width cannot be {outputs}.")
        unit = pre_activated if pre_activation else post_activated
        self.entry = unit(inputs, outputs)
        self.scales = nn.ModuleList(unit(outputs // 4, outputs // 4) for _ in range(3))
        self.attention = attention
        self.shortcut = _shortcut(inputs, outputs)
        self.exit = nn.Identity() if pre_activation else nn.ReLU(inplace=True)

    def forward(self, features: Tensor) -> Tensor:
        """(N, inputs, X, Y, Z) to (N, outputs, X, Y, Z)."""
        # Split and joined with the channels last, so that the gradient keeps that fast layout too.
        subsets = self.entry(features).movedim(1, 4).chunk(4, 4)
        outputs = [subsets[0]]
        for index, scale in enumerate(self.scales):
            summed = outputs[-1] + subsets[index + 1] if index > 0 else subsets[1].contiguous()
            outputs.append(scale(summed.movedim(4, 1)).movedim(1, 4))
        joined = torch.cat(outputs, 4).movedim(4, 1)
        return self.exit(self.attention(joined) + self.shortcut(features))


def make_block(kind: str, inputs: int, outputs: int, window: int | None, cqam_kernel: int) -> nn.Module:
    """One of the five blocks of the MSA paper's Table 1 by name, or any `Block(inputs, outputs)` by its dotted path."""
    builders: dict[str, Callable[[], nn.Module]] = {
        "residual": lambda: ResidualBlock(inputs, outputs),
        "res2net": lambda: MSABlock(inputs, outputs, nn.Identity(), pre_activation=False),
        "res2net_preactivated": lambda: MSABlock(inputs, outputs, nn.Identity()),
        "msa_se": lambda: MSABlock(inputs, outputs, SqueezeExcitation(outputs, window)),
        "msa": lambda: MSABlock(inputs, outputs, CQAM(cqam_kernel, window)),
    }
    if kind in builders:
        return builders[kind]()
    if "." in kind and callable(block := locate(kind)):
        return block(inputs, outputs)
    raise InputError(f"There is no block {kind!r}. Choose from {', '.join(builders)}, or give a class's dotted path.")
