"""From samples with boxes to a batch with a target for each anchor."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from monai.utils import convert_to_tensor
from torch import Tensor
from torch.utils.data import default_collate

from custom_nets.detection.anchors import anchor_grid, encode, to_spheres
from custom_nets.detection.matching import NEGATIVE, NO_NODULE, POSITIVE, IoUMatcher, NearestMatcher, distances
from custom_nets.networks.encoder import STRIDE

IGNORED_MARGIN = 2
_STACKED = ("image", "counted", "source_scan", "source_sphere")


@dataclass(frozen=True)
class AnchorTargets:
    """A data loader's `collate_fn`, so that it follows every transform and runs in the loader's workers.

    A sample has an `image` of (1, X, Y, Z) and a `box` of (N, 6) corners in voxels. It may have `soft_label`,
    `ignored_box` and `counted`. The batch's `label` is a dictionary of tensors with a row for each sample:

        positive, negative: (A,) the anchors that answer for a nodule, and for none. The rest are ignored.
        counted: (A,) the anchors that are clear of a crop's edge.
        probability: (A,) what each anchor is taught.
        regressed: (A,) the anchors that are taught `offsets`, of (A, 4).
    """

    anchor_diameters: Sequence[float]
    matcher: IoUMatcher | NearestMatcher

    def __call__(self, samples: list[dict[str, Any]]) -> dict[str, Any]:
        return default_collate(
            [{key: _plain(one[key]) for key in _STACKED if key in one} | {"label": self.of(one)} for one in samples]
        )

    def of(self, sample: dict[str, Any]) -> dict[str, Tensor]:
        """A positive wins over excluded findings and uncounted cells."""
        cells = tuple(side // STRIDE for side in sample["image"].shape[1:])
        anchors = _anchors(cells, tuple(self.anchor_diameters))
        nodules, ignored = (_spheres(sample.get(key, ())) for key in ("box", "ignored_box"))
        labels, nodule = torch.full((len(anchors),), NEGATIVE), torch.full((len(anchors),), NO_NODULE)
        if len(nodules):
            labels, nodule = self.matcher(anchors, nodules)
        counted = _plain(sample.get("counted", torch.ones(cells))).flatten() > 0
        counted = counted.repeat_interleave(len(self.anchor_diameters))
        excluded = (distances(anchors, ignored) < ignored[:, 3] / 2 + IGNORED_MARGIN).any(1)
        positive = labels == POSITIVE
        regressed = (nodule != NO_NODULE) & (counted | positive)
        probability, offsets = torch.zeros(len(anchors)), torch.zeros(len(anchors), 4)
        probability[positive] = _plain(sample.get("soft_label", torch.ones(len(nodules)))).float()[nodule[positive]]
        offsets[regressed] = encode(nodules[nodule[regressed]], anchors[regressed])
        return {
            "positive": positive,
            "negative": (labels == NEGATIVE) & counted & ~excluded,
            "counted": counted,
            "probability": probability,
            "regressed": regressed,
            "offsets": offsets,
        }


_anchors = cache(anchor_grid)


def _plain(values: Any) -> Tensor:
    return convert_to_tensor(values, wrap_sequence=True, track_meta=False)


def _spheres(boxes: Any) -> Tensor:
    """MONAI's boxes count from a voxel's edge, and an index from its centre."""
    return to_spheres(_plain(boxes).float().reshape(-1, 6) - 0.5)
