import pytest
import torch

from custom_nets.blocks.conv import Conv3d
from custom_nets.blocks.cqam import AttentionBranch


@pytest.mark.parametrize("side", [1, 2, 3, 6])
@pytest.mark.parametrize("kind", ["convolution", "attention"])
def test_bfloat16_gives_the_gradient_of_float32_on_an_input_of_any_size(kind, side):
    torch.manual_seed(0)
    if kind == "convolution":
        layer = Conv3d(16, 16, 3, padding=1).to(memory_format=torch.channels_last_3d)
        inputs = [torch.randn(4, 16, side, 6, 6).to(memory_format=torch.channels_last_3d)]
    else:
        layer, inputs = AttentionBranch(7), torch.randn(2, 16, side, side, 64)
    upstream, gradients = torch.randn_like(layer(*inputs)), []
    for enabled in (False, True):
        with torch.autocast("cpu", enabled=enabled):
            gradients += torch.autograd.grad(layer(*inputs).float(), layer.weight, upstream)
    exact, rounded = gradients
    assert (rounded - exact).norm() < 0.05 * exact.norm()
