"""Cubic anchors, and the coding of spheres against them. Everything is float32, in an index frame."""

from collections.abc import Sequence

import torch
from monai.apps.detection.utils.anchor_utils import AnchorGeneratorWithAnchorShape
from monai.apps.detection.utils.box_coder import BoxCoder
from torch import Tensor

from custom_nets.networks.detector import VALUES_PER_ANCHOR
from custom_nets.networks.encoder import STRIDE

_CODER = BoxCoder(weights=(1.0,) * 6)


class _ExactAnchorGenerator(AnchorGeneratorWithAnchorShape):
    """MONAI's generator rounds half-sizes, which makes the 5 mm anchor 4 mm."""

    @staticmethod
    def generate_anchors_using_shape(
        anchor_shapes: Tensor, dtype: torch.dtype = torch.float32, device: torch.device | None = None
    ) -> Tensor:
        return torch.cat([-anchor_shapes, anchor_shapes], 1).to(dtype=dtype, device=device) / 2


def anchor_grid(cells: Sequence[int], diameters: Sequence[float]) -> Tensor:
    """(cells * anchors, 6) corners, in the order of `per_anchor`."""
    generator = _ExactAnchorGenerator((1,), [[float(diameter)] * 3 for diameter in diameters])
    (anchors,) = generator.grid_anchors([list(cells)], [[torch.tensor(STRIDE)] * 3])
    return anchors - 0.5  # MONAI counts from a voxel's edge


def per_anchor(output: Tensor) -> tuple[Tensor, Tensor]:
    """A network's (N, 5 anchors, X, Y, Z) as (N, cells * anchors) logits and (N, cells * anchors, 4) offsets."""
    values = output.float().movedim(1, -1).reshape(len(output), -1, VALUES_PER_ANCHOR)
    return values[..., 0], values[..., 1:]


def to_corners(spheres: Tensor) -> Tensor:
    return torch.cat([spheres[:, :3] - spheres[:, 3:4] / 2, spheres[:, :3] + spheres[:, 3:4] / 2], 1)


def to_spheres(corners: Tensor) -> Tensor:
    return torch.cat(
        [(corners[:, :3] + corners[:, 3:]) / 2, (corners[:, 3:] - corners[:, :3]).mean(1, keepdim=True)], 1
    )


def encode(spheres: Tensor, anchors: Tensor) -> Tensor:
    """The MSA paper's Eq. 7: (N, 4) spheres as offsets from their (N, 6) anchors."""
    return _CODER.encode_single(to_corners(spheres), anchors)[:, :4] if len(spheres) else spheres


def decode(offsets: Tensor, anchors: Tensor) -> Tensor:
    """The inverse of `encode`."""
    return to_spheres(_CODER.decode_single(offsets[:, [0, 1, 2, 3, 3, 3]], anchors)) if len(offsets) else offsets
