"""The network that outlines and rates the nodule in the middle of a close-up."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from custom_nets.blocks.residual import ResidualBlock, post_activated
from custom_nets.networks.weights import StrictNetwork

RATINGS = ("texture", "calcified", "spiculation", "malignancy")
"""LIDC-IDRI's scales from 1 to 5, but for `calcified`: the share of readers who saw a benign pattern of calcium."""


class OutlineNetwork(StrictNetwork):
    """A U-Net that works at half resolution and below, and gives eight voxels of the outline from each cell.

    Args:
        widths: channels at strides 2, 4 and 8.
    """

    def __init__(self, widths: Sequence[int] = (32, 64, 64), dropout: float = 0.2) -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.fine = nn.Sequential(*post_activated(10, fine), *post_activated(fine, fine))
        self.middle = nn.Sequential(*post_activated(fine, middle, stride=2), *post_activated(middle, middle))
        self.coarse = nn.Sequential(*post_activated(middle, coarse, stride=2), ResidualBlock(coarse, coarse))
        self.to_middle, self.up_middle = nn.Linear(coarse, 8 * middle), post_activated(middle, middle)
        self.to_fine, self.up_fine = nn.Linear(middle, 8 * fine), post_activated(fine, fine)
        self.outline = nn.Linear(2 * fine, 8)
        nn.init.constant_(self.outline.bias, -4)  # few voxels are nodule
        self.ratings = nn.Sequential(
            nn.Linear(fine + middle + coarse, 96), nn.ReLU(), nn.Dropout(dropout), nn.Linear(96, len(RATINGS))
        )

    def forward(self, image: Tensor) -> Tensor:
        """(N, 2, S, S, S) close-ups to (N, 5, S, S, S) logits: the outline, then each of `RATINGS` in every voxel.

        A rating's sigmoid is its place on its scale, from 0 to 1.
        """
        fine = self.fine(_cells(image))
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.up_middle(middle + _unfolded(self.to_middle(coarse.movedim(1, 4))))
        decoded = self.up_fine(fine + _unfolded(self.to_fine(middle.movedim(1, 4))))
        cells = self.outline(torch.cat([fine.movedim(1, 4), decoded.movedim(1, 4)], 4))
        inside = cells.detach().sigmoid().mean(4)[:, None].float()
        pooled = [_mean_within(features, inside) for features in (fine, middle, coarse)]
        ratings, outline = self.ratings(torch.cat(pooled, 1)), _unfolded(cells).contiguous()
        return torch.cat([outline, ratings[:, :, None, None, None] + torch.zeros_like(outline)], 1)


def _cells(image: Tensor) -> Tensor:
    """(N, 10, S/2, S/2, S/2): each cell's eight voxels, their size, and the cell's distance from the middle."""
    count, side = image.shape[0], image.shape[2] // 2
    voxels = image[:, 0].reshape(count, side, 2, side, 2, side, 2).permute(0, 1, 3, 5, 2, 4, 6).flatten(4)
    squares = torch.linspace(-2, 2, side, device=image.device).square()
    distance = (squares[:, None, None] + squares[:, None] + squares).sqrt().expand(count, -1, -1, -1) - 1
    return torch.cat([voxels, torch.stack([image[:, 1, ::2, ::2, ::2], distance], 4)], 4).movedim(4, 1)


def _unfolded(cells: Tensor) -> Tensor:
    """(N, S, S, S, 8 C) to (N, C, 2 S, 2 S, 2 S), with the channels last in memory."""
    count, side = cells.shape[0], cells.shape[1]
    voxels = cells.reshape(count, side, side, side, 2, 2, 2, -1).permute(0, 1, 4, 2, 5, 3, 6, 7)
    return voxels.reshape(count, 2 * side, 2 * side, 2 * side, -1).movedim(4, 1)


def _mean_within(features: Tensor, inside: Tensor) -> Tensor:
    """(N, C) the mean of (N, C, S, S, S) features, weighted by a (N, 1, ...) outline of that size or a multiple."""
    weights = nn.functional.avg_pool3d(inside, inside.shape[2] // features.shape[2]).flatten(2) + 1e-5
    weights = weights / weights.sum(2, keepdim=True)
    return (weights.to(features.dtype) @ features.movedim(1, 4).flatten(1, 3))[:, 0]
