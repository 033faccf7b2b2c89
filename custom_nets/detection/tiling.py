"""Running a detector over a volume of any size in bounded memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from custom_nets.errors import InputError
from custom_nets.networks.detector import VALUES_PER_ANCHOR, DetectionNetwork, anchor_logits
from custom_nets.networks.encoder import STRIDE

MARGIN = STRIDE


@dataclass(frozen=True)
class Tiling:
    """Tiles of at most `size` voxels a side, of which a rim of `halo` voxels is only context.

    The size is part of the model, since attention over whole axes depends on it.
    """

    size: int
    halo: int

    def __call__(
        self, hu: Tensor, searched: np.ndarray, network: DetectionNetwork, run: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """The network's output for a whole volume, with a logit of minus infinity wherever nothing is searched.

        Args:
            hu: (X, Y, Z) volume.
            searched: (X/4, Y/4, Z/4) cells to search, rounded up.
            run: applies the network to a tile of `hu`, which it may overwrite.
        """
        if (
            self.size % network.size_multiple
            or (self.size - 2 * self.halo) % network.size_multiple
            or self.halo % STRIDE
        ):
            raise InputError(f"The tile size, and twice its halo, must be multiples of {network.size_multiple}.")
        output = torch.zeros(VALUES_PER_ANCHOR * len(network.anchor_diameters), *searched.shape)
        for spans in product(*(self._spans(side, network) for side in hu.shape)):
            sources, paddings, in_tile, in_output = zip(*spans, strict=True)
            if searched[in_output].any():
                # The edge is drawn out, since a vessel and its mirror image would make a blob.
                padding = [width for widths in reversed(paddings) for width in widths]
                tile = functional.pad(hu[None, *sources], padding, "replicate")[0]
                output[:, *in_output] = run(tile)[:, *in_tile]
        anchor_logits(output[None]).masked_fill_(~torch.from_numpy(searched), -math.inf)
        return output[None]

    def _spans(self, side: int, network: DetectionNetwork) -> list[tuple[slice, tuple[int, int], slice, slice]]:
        """Along one axis, each tile's voxels and padding, the cells kept of it, and their place in the output."""
        length, cells = side + 2 * MARGIN, math.ceil(side / STRIDE)
        step, spans = self.size - 2 * self.halo, []
        for start in range(0, max(length - 2 * self.halo, 1), step):
            size = self.size
            if network.attention_window is not None:
                size = min(size, math.ceil((length - start) / network.size_multiple) * network.size_multiple)
            shift = (start - MARGIN) // STRIDE
            first = shift + self.halo // STRIDE if start else 0
            stop = cells if start + size >= length else shift + (size - self.halo) // STRIDE
            low, high = start - MARGIN, start - MARGIN + size
            source, padding = slice(max(low, 0), high), (max(-low, 0), max(high - side, 0))
            spans.append((source, padding, slice(first - shift, stop - shift), slice(first, stop)))
        return spans
