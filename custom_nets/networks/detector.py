"""The encoder-decoder and anchor head of both detectors."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from custom_nets.blocks.channel_attention import CIU
from custom_nets.blocks.conv import Conv3d
from custom_nets.blocks.gate import AttentionGate
from custom_nets.errors import InputError
from custom_nets.networks.encoder import STRIDE, Encoder, Layout
from custom_nets.networks.weights import StrictNetwork

PRIOR_PROBABILITY = 0.01
VALUES_PER_ANCHOR = 5
"""A logit, then the four offsets of Eq. 6."""


def anchor_logits(output: Tensor) -> Tensor:
    """A view of a detector's (N, 5 anchors, X, Y, Z) output that holds only the logits: (N, anchors, X, Y, Z)."""
    return output[:, ::VALUES_PER_ANCHOR]


class UpsamplingStage(nn.Module):
    """Doubles the resolution, joins the skip connection, gated or not, and runs a stage of blocks."""

    def __init__(self, inputs: int, skip_width: int, gate: AttentionGate | None, blocks: nn.Module) -> None:
        super().__init__()
        deconvolution = nn.ConvTranspose3d(inputs, skip_width, 2, 2, bias=False)
        self.up = nn.Sequential(deconvolution, nn.BatchNorm3d(skip_width), nn.ReLU(inplace=True))
        self.gate = gate
        self.blocks = blocks

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        features = self.up(features)
        return self.blocks(torch.cat([features, skip if self.gate is None else self.gate(skip, features)], 1))


class DetectionNetwork(StrictNetwork):
    """The MSA Faster R-CNN (doi:10.1038/s41598-022-05372-y) or CANN (doi:10.3390/electronics11101600).

    Args:
        layout: the encoder, and the kind of block throughout.
        decoder_widths: channels of each decoder stage, coarse to fine. The last must end at stride 4.
        decoder_depths: blocks in each of them, or 0 for a pointwise convolution alone.
        anchor_diameters: of each cell's cubic anchors, in voxels.
        gated_strides: the skip connections that pass through an attention gate.
        ciu: put the channel interaction unit before the head.
        head_width: channels of the head's hidden layer.

    Attributes:
        size_multiple: each side of the input must be a multiple of this.
    """

    def __init__(
        self,
        layout: Layout,
        decoder_widths: Sequence[int],
        decoder_depths: Sequence[int],
        anchor_diameters: Sequence[float] = (5, 10, 20),
        gated_strides: Sequence[int] = (),
        ciu: bool = False,
        head_width: int = 64,
    ) -> None:
        super().__init__()
        self.anchor_diameters, self.attention_window, self.ciu = anchor_diameters, layout.attention_window, ciu
        self.encoder = Encoder(layout)
        stride = max(self.encoder.widths)
        if stride != STRIDE * 2 ** len(decoder_widths):
            raise InputError(f"{len(decoder_widths)} decoder stages do not lead from stride {stride} to {STRIDE}.")
        self.size_multiple = math.lcm(stride, layout.attention_window or 1)
        width = self.encoder.widths[stride]
        self.decoder = nn.ModuleList()
        for outputs, depth in zip(decoder_widths, decoder_depths, strict=True):
            stride //= 2
            skip_width = self.encoder.widths[stride]
            gate = AttentionGate(skip_width, layout.window(stride)) if stride in gated_strides else None
            blocks = layout.stage(2 * skip_width, outputs, depth, stride)
            self.decoder.append(UpsamplingStage(width, skip_width, gate, blocks))
            width = outputs
        self.interaction = CIU(layout.window(STRIDE)) if ciu else nn.Identity()
        output = Conv3d(head_width, VALUES_PER_ANCHOR * len(anchor_diameters), 1)
        nn.init.normal_(output.weight, std=0.01)
        prior_logit = math.log(PRIOR_PROBABILITY / (1 - PRIOR_PROBABILITY))
        output.bias = nn.Parameter(torch.tensor([prior_logit, 0, 0, 0, 0]).repeat(len(anchor_diameters)))
        self.head = nn.Sequential(Conv3d(width, head_width, 1), nn.ReLU(inplace=True), output)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, image: Tensor) -> Tensor:
        """(N, 1, X, Y, Z) to (N, 5 anchors, X/4, Y/4, Z/4): each anchor's logit and the four offsets of Eq. 6."""
        for side in image.shape[2:]:
            if side % self.size_multiple != 0:
                raise InputError(f"The input's sides must be multiples of {self.size_multiple}, and one is {side}.")
        skips = self.encoder(image)
        features = skips.pop()
        for stage in self.decoder:
            features = stage(features, skips.pop())
        return self.head(self.interaction(features))
