"""Muon (Jordan et al. 2024) for convolutions. PyTorch's own takes only matrices."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.AdamW):
    """Convolutions step along their orthogonalised momentum, scaled to the size of AdamW's step. The rest use AdamW."""

    def __init__(self, params: Iterable[nn.Parameter], lr: float, weight_decay: float = 0.05) -> None:
        super().__init__(params, lr, weight_decay=weight_decay, foreach=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        hidden: dict[Tensor, Tensor] = {}  # so that AdamW passes these by
        for group in self.param_groups:
            for weight in (one for one in group["params"] if one.ndim > 2 and one.grad is not None):
                # Adam's loader of a checkpoint wants a step in every state.
                state = self.state[weight] = self.state[weight] or {"step": 0, "momentum": torch.zeros_like(weight)}
                ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 1 - MOMENTUM), MOMENTUM).flatten(1)
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(_orthogonal(ahead).view(weight.shape), alpha=0.2 * group["lr"] * max(ahead.shape) ** 0.5)
                hidden[weight], weight.grad = weight.grad, None
        loss = super().step(closure)
        for weight, gradient in hidden.items():
            weight.grad = gradient
        return loss


def _orthogonal(matrix: Tensor) -> Tensor:
    """The matrix with all its singular values brought near 1."""
    (first, third, fifth), matrix = NEWTON_SCHULZ, matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        square = matrix @ matrix.T
        matrix = first * matrix + (third * square + fifth * square @ square) @ matrix
    return matrix
