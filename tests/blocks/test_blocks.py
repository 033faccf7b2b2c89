"""Each block against its equation, written out the slow and obvious way."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional

from custom_nets.blocks.channel_attention import CIU, DynamicReLU, SqueezeExcitation
from custom_nets.blocks.conv import Conv3d
from custom_nets.blocks.cqam import CQAM, z_pool
from custom_nets.blocks.gate import AttentionGate
from custom_nets.blocks.residual import MSABlock
from scripts.plain import plain_cqam


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def sigmoid(value):
    return 1 / (1 + math.exp(-value))


def test_z_pool_is_maximum_and_mean():
    maximum, mean = z_pool(torch.tensor([[1.0, -2.0], [5.0, -4.0]]), 0)
    assert (maximum.tolist(), mean.tolist()) == ([[5, -2]], [[3, -3]])


@pytest.mark.parametrize("kernel", [3, 7])
def test_cqam_equals_four_rotated_branches_with_their_gradients(kernel):
    module, features = CQAM(kernel), torch.randn(2, 8, 4, 5, 6, requires_grad=True)
    results = []
    for output in (module(features), plain_cqam(module, features)):
        results.append([output, *torch.autograd.grad(output.square().sum(), [features, *module.parameters()])])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-3)


def test_cqam_in_windows_does_not_see_far_along_an_axis():
    features = torch.randn(1, 8, 12, 4, 4)
    changed = features.clone()
    changed[:, :, 8:] += 5
    for window, unchanged in ((4, True), (None, False)):
        module = CQAM(3, window).eval()
        assert torch.allclose(module(features)[:, :, :4], module(changed)[:, :, :4], atol=1e-6) == unchanged


@pytest.mark.parametrize(
    "build", [lambda w: CQAM(3, w), CIU, lambda w: DynamicReLU(8, w), lambda w: SqueezeExcitation(8, w)]
)
def test_one_window_is_the_papers_pooling(build):
    whole, windowed, features = build(None), build(4), torch.randn(2, 8, 4, 4, 4)
    windowed.load_state_dict(whole.state_dict())
    torch.testing.assert_close(windowed(features), whole(features))


def test_msa_block_follows_equation_1():
    block = MSABlock(4, 4, nn.Identity()).eval()
    for unit, gain in zip([block.entry, *block.scales], (1, 2, 3, 5), strict=True):
        nn.init.dirac_(unit[2].weight).data *= gain
    features = torch.tensor([1.0, 2, 3, -4]).reshape(1, 4, 1, 1, 1)
    # Pre-activation makes x = 1, 2, 3, 0. Then y = 1, 2 * 2, 3 * (4 + 3), 5 * (21 + 0), and the shortcut is added.
    assert block(features).flatten().tolist() == pytest.approx([1 + 1, 4 + 2, 21 + 3, 105 - 4], rel=1e-4)


def test_attention_comes_before_the_shortcut():
    features = torch.randn(1, 4, 2, 2, 2)
    torch.testing.assert_close(MSABlock(4, 4, nn.Threshold(math.inf, 0))(features), features)


def test_ciu_convolves_neighbouring_channel_means():
    module = CIU()
    module.conv.weight.data = torch.tensor([[[1.0, 0, -1]]])
    features = torch.tensor([[0.0, 2], [1, 3], [4, 4]]).reshape(1, 3, 2, 1, 1)
    scores = [sigmoid(0 - 2), sigmoid(1 - 4), sigmoid(2 - 0)]
    torch.testing.assert_close(module(features), features * torch.tensor(scores).reshape(1, 3, 1, 1, 1))


def set_deltas(activation, deltas):
    nn.init.zeros_(activation.hyperfunction[2].weight)
    activation.hyperfunction[2].bias.data = torch.logit((torch.tensor(deltas) + 1) / 2)


def test_dynamic_relu_is_the_larger_of_two_lines():
    module = DynamicReLU(1)
    set_deltas(module, [0.5, -0.25, 0.4, -0.2])
    output = module(torch.tensor([2.0, -4]).reshape(1, 1, 2, 1, 1))
    assert output.flatten().tolist() == pytest.approx([1.5 * 2 + 0.2, -0.25 * -4 - 0.1], abs=1e-5)


def test_gate_scales_the_encoder_by_one_coefficient_a_voxel():
    gate = AttentionGate(2)
    set_deltas(gate.activation, [0.0] * 4)
    for layer, weight in ((gate.from_encoder, [1.0, 1]), (gate.from_decoder, [2.0, 0]), (gate.coefficient, [0.5])):
        layer.weight.data = torch.tensor(weight).reshape(layer.weight.shape)
    gate.from_encoder.bias.data[0], gate.coefficient.bias.data[0] = 1, -1
    encoded = torch.tensor([[1.0, -3], [2, -4]]).reshape(1, 2, 2, 1, 1)
    coefficients = torch.tensor([sigmoid(0.5 * (3 + 2 + 1) - 1), sigmoid(-1)]).reshape(2, 1, 1)
    torch.testing.assert_close(gate(encoded, torch.ones_like(encoded)), encoded * coefficients)


def test_fast_convolution_equals_pytorchs():
    conv, features = Conv3d(3, 5, 3, 2, 1), torch.randn(1, 3, 6, 7, 8)
    torch.testing.assert_close(conv(features), functional.conv3d(features, conv.weight, conv.bias, 2, 1))


@pytest.mark.parametrize("length", [1, 2, 3, 6, 7, 32])
def test_the_maximum_is_exact_in_bfloat16(length):
    values = torch.randn(4, length, 5).bfloat16()
    assert torch.equal(z_pool(values, 1)[0], values.amax(1, keepdim=True))
