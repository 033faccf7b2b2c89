"""CANN's improved attention gate."""

from torch import Tensor, nn

from custom_nets.blocks.channel_attention import DynamicReLU
from custom_nets.blocks.conv import Conv3d


class AttentionGate(nn.Module):
    """Scales a skip connection by one coefficient a voxel, computed with the decoder's features (CANN, Eq. 1)."""

    def __init__(self, channels: int, window: int | None = None) -> None:
        super().__init__()
        inner = channels // 2
        self.from_encoder = Conv3d(channels, inner, 1)
        self.from_decoder = Conv3d(channels, inner, 1, bias=False)
        self.activation = DynamicReLU(inner, window)
        self.coefficient = nn.Linear(inner, 1)

    def forward(self, encoded: Tensor, decoded: Tensor) -> Tensor:
        """Two tensors of (N, C, X, Y, Z) to the gated `encoded`."""
        joint = self.activation(self.from_encoder(encoded) + self.from_decoder(decoded))
        return encoded * self.coefficient(joint.movedim(1, 4)).sigmoid().movedim(4, 1)
