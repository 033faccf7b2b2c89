"""The false-positive reduction classifier."""

import torch
from torch import Tensor, nn

from custom_nets.blocks.pool import MaxPool3d
from custom_nets.errors import InputError
from custom_nets.networks.encoder import Encoder, Layout
from custom_nets.networks.weights import StrictNetwork


class CandidateClassifier(StrictNetwork):
    """Tells whether the centre of a crop is a nodule (MSA paper, Fig. 5).

    Args:
        layout: the encoder.
        crop_size: side in voxels of the crops that it is trained on and given.
        dropout: before the last layer.
    """

    def __init__(self, layout: Layout, crop_size: int, dropout: float = 0.5) -> None:
        super().__init__()
        self.crop_size = crop_size
        self.encoder = Encoder(layout)
        self.pool = MaxPool3d(2)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(layout.widths[-1], 1))
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, crops: Tensor) -> Tensor:
        """(N, 1, S, S, S) to logits of (N, 1)."""
        if crops.shape[2] != self.crop_size:
            raise InputError(f"This classifier takes crops of {self.crop_size} voxels a side, not {crops.shape[2]}.")
        return self.head(self.pool(self.encoder(crops)[-1]).mean((2, 3, 4)))
