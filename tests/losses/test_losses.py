import math

import pytest
import torch
from torch import tensor

from custom_nets.losses.ghm import GHMC, GHMR, GHMLoss
from custom_nets.losses.multitask import MultiTaskLoss

ALL = torch.ones(3, dtype=torch.bool)


def test_multitask_loss_by_hand():
    logits, offsets = tensor([0.8, 0.4, 0.9]).logit(), tensor([[0.5, 0, -3, 0], [7, 7, 7, 7], [7, 7, 7, 7]])
    counted, regressed = tensor([True, True, False]), tensor([True, False, False])
    loss = MultiTaskLoss()(logits, tensor([1.0, 0, 0]), counted, offsets, torch.zeros(3, 4), regressed)
    assert loss.item() == pytest.approx(0.5 * -(math.log(0.8) + math.log(0.6)) / 2 + 0.125 + 2.5)


def test_ghmc_divides_by_the_gradient_density_of_what_is_counted():
    # Gradient norms 0.1, 0.2 and 0.7: two in the lower of two bins and one in the upper, so densities of 4 and 2.
    loss = GHMC(bins=2)(tensor([0.1, 0.2, 0.3, 0.9]).logit(), tensor([0.0, 0, 1, 0]), tensor([1, 1, 1, 0]).bool())
    assert loss.item() == pytest.approx(-(math.log(0.9) + math.log(0.8)) / 4 - math.log(0.3) / 2)


def test_ghmc_averages_counts_over_steps():
    loss = GHMC(bins=2, momentum=0.75)
    loss(torch.full((3,), -3.0), torch.zeros(3), ALL)
    second = loss(tensor([0.1]).logit(), torch.zeros(1), ALL[:1])
    assert second.item() == pytest.approx(-math.log(0.9) / (2 * (0.75 * 3 + 0.25)))


def test_ghmr_by_hand():
    # With mu = 4, differences of 3, -3 and 0 have losses 1, 1 and 0, and gradient norms 0.6, 0.6 and 0.
    assert GHMR(mu=4, bins=2)(tensor([[3.0], [-3], [0]]), torch.zeros(3, 1), ALL).item() == pytest.approx(2 / 4)


@pytest.mark.parametrize("loss", [MultiTaskLoss(), GHMLoss()])
def test_no_nodule_gives_a_finite_loss_and_gradient(loss):
    offsets = torch.ones(3, 4, requires_grad=True)
    value = loss(torch.ones(3), torch.zeros(3), ALL, offsets, torch.zeros(3, 4), ~ALL)
    assert 0 < value < math.inf
    assert not torch.autograd.grad(value, offsets)[0].any()
