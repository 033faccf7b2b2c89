"""The encoder that both detectors and the classifier share."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from custom_nets.blocks.pool import MaxPool3d
from custom_nets.blocks.residual import conv_norm, make_block, post_activated

STRIDE = 4
"""The side in voxels of a cell of a detector's output."""


@dataclass(frozen=True)
class Layout:
    """The shape of an encoder.

    Attributes:
        block: residual, res2net, res2net_preactivated, msa_se or msa, or the dotted path of a block of your own.
        stem_width: channels of the two plain convolutions at the start.
        stem_stride: stride of the first of them.
        widths: channels of each stage.
        depths: blocks in each stage.
        pool_first: each stage starts with its max pool (MSA), or else ends with it (CANN's Table 1).
        attention_window: side in input voxels of the cubes in which attention pools; None pools whole axes.
        cqam_kernel: kernel size of CQAM's convolutions.
        first_width: channels of the stem's first convolution, if not `stem_width`.
        strided_stem: with `pool_first`, the stem's second convolution has a stride of 2 in place of the first pool,
            which saves seven eighths of its work.
        fine_block: the kind of block at strides up to 4, where most of the time goes, if not `block`.
    """

    block: str
    stem_width: int
    stem_stride: int
    widths: Sequence[int]
    depths: Sequence[int]
    pool_first: bool = True
    attention_window: int | None = None
    cqam_kernel: int = 7
    first_width: int | None = None
    strided_stem: bool = False
    fine_block: str | None = None

    def window(self, stride: int) -> int | None:
        """The attention window in cells of `stride` voxels."""
        return None if self.attention_window is None else self.attention_window // stride

    def stage(self, inputs: int, outputs: int, depth: int, stride: int) -> nn.Sequential:
        """`depth` blocks. With none, the channels are only mixed, cell by cell."""
        if not depth:
            return nn.Sequential(*conv_norm(inputs, outputs, 1), nn.ReLU(inplace=True))
        kind = self.fine_block if self.fine_block and stride <= STRIDE else self.block
        widths = [inputs] + [outputs] * (depth - 1)
        return nn.Sequential(*(make_block(kind, w, outputs, self.window(stride), self.cqam_kernel) for w in widths))


class Encoder(nn.Module):
    """A stem, then stages of blocks with a max pool each.

    Attributes:
        widths: channels of the last features at each stride.
        slab: voxels along x that the stem takes at a time, in a large input.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.stem_stride, self.pool_first, self.slab = layout.stem_stride, layout.pool_first, 64
        width, stride = layout.stem_width, layout.stem_stride
        first, strided = layout.first_width or width, layout.strided_stem and layout.pool_first
        self.stem = nn.Sequential(*post_activated(1, first, stride), *post_activated(first, width, 2 if strided else 1))
        self.stem_pool = nn.Identity() if strided else MaxPool3d(2)
        self.pool = MaxPool3d(2)
        self.stages = nn.ModuleList()
        self.widths: dict[int, int] = {}
        for outputs, depth in zip(layout.widths, layout.depths, strict=True):
            stage_stride = 2 * stride if layout.pool_first else stride
            self.stages.append(layout.stage(width, outputs, depth, stage_stride))
            width, stride = outputs, 2 * stride
            self.widths[stage_stride] = self.widths[stride] = width
        self.output_strides = [stride for stride in sorted(self.widths) if stride >= STRIDE]

    def forward(self, image: Tensor) -> list[Tensor]:
        """(N, 1, X, Y, Z) to the last features at each stride from `STRIDE` up, finest first."""
        # With one channel both layouts hold the same bytes, and only explicit strides say which is meant.
        image = image[:, 0].contiguous().unsqueeze(4).movedim(4, 1)
        features = self._pooled_stem(image) if self.pool_first else self.stem(image)
        stride = self.stem_stride
        by_stride: dict[int, Tensor] = {}
        for index, stage in enumerate(self.stages):
            if self.pool_first:
                features = stage(self.pool(features) if index else features)  # the stem has had its pool
            else:
                by_stride[stride] = stage(features)
                features = self.pool(by_stride[stride])
            stride *= 2
            by_stride[stride] = features
        return [by_stride[stride] for stride in self.output_strides]

    def _pooled_stem(self, image: Tensor) -> Tensor:
        """In a scan, the stem's features would be the largest tensor by far. So they are pooled slab by slab."""
        if self.training or image.shape[2] <= self.slab * 2:
            return self.stem_pool(self.stem(image))
        cell, slabs = 2 * self.stem_stride, []
        for start in range(0, image.shape[2], self.slab):
            halo = min(start, cell)
            pooled = self.stem_pool(self.stem(image[:, :, start - halo : start + self.slab + cell]))
            slabs.append(pooled[:, :, halo // cell : (halo + self.slab) // cell])
        return torch.cat(slabs, 2)
