"""The stages that find the lungs, choose where to search, and give each finding its side."""

from pathlib import Path

import numpy as np
import torch
from monai.transforms import Transform
from scipy import ndimage
from torch.nn import functional

from custom_nets.ct.frames import AIR_HU, world_bounds
from custom_nets.ct.lung_field import LEFT, RIGHT, VOXEL_ML, LungField
from custom_nets.ct.lungs import search_region
from custom_nets.ct.regions import IN_PLANE, MASK_SPACING_MM, Region, dilated, grown
from custom_nets.ct.resampling import resample
from custom_nets.ct.scans import Scan
from custom_nets.ct.threshold_mask import AIR_BELOW_HU, MIN_LUNG_ML, air_filled_lungs
from custom_nets.errors import InputError
from custom_nets.findings.result import Data
from custom_nets.networks.lung_field import LungFieldNet
from custom_nets.networks.runner import Runner

MIN_CHEST_WIDTH_MM = 70
BORDER_CELLS = 3
GROWTH_STEPS = 3
ROOM_AIR_BELOW_HU = -930


class FindLungs(Transform):
    """Adds the `lung_field` of the `scan`, and the region to be `searched`.

    Args:
        lungs: as for `nodules detect`. There is no field where none or a mask is given, and no chest is seen.
        fast: False runs the network as it is, in float32.
    """

    def __init__(self, network: LungFieldNet, lungs: str | Path = "auto", fast: bool = True) -> None:
        self.network, self.lungs, self._run = network, str(lungs), Runner(fast)

    def __call__(self, data: Data) -> Data:
        scan = data["scan"]
        is_crop = np.ptp(world_bounds(scan.image), axis=0)[:2].max() < MIN_CHEST_WIDTH_MM
        if is_crop and self.lungs == "none":
            return data | {"searched": None}
        hu, origin = resample(scan.image, world_bounds(scan.image), MASK_SPACING_MM)
        hu = hu.clip(AIR_HU, 300)
        if field := None if is_crop else self._field_of(hu, origin):
            searched = _region(field, hu, origin) if self.lungs == "auto" else self._given_region(scan)
            return data | {"lung_field": field, "searched": searched}
        if self.lungs in ("auto", "threshold"):
            raise InputError(
                f"{scan.name} has no lungs in view. Give a CT of the chest. For a cube or another crop, "
                "pass `--lungs none`."
            )
        unchecked = "No lung was recognised, so masses were not looked for, and lung may have been left out."
        return data | {"searched": self._given_region(scan), "incomplete": [*data["incomplete"], unchecked]}

    def _given_region(self, scan: Scan) -> Region | None:
        return None if self.lungs == "none" else search_region(scan, self.lungs)

    def _field_of(self, hu: np.ndarray, origin: np.ndarray) -> LungField | None:
        """From the whole scan at 3 mm. None if it shows no chest."""
        # The network's strides are fixed in the world, so that padding a scan does not change what it finds.
        period = 2 * self.network.multiple
        before = np.floor(origin / MASK_SPACING_MM + 0.01).astype(int) % period
        padding = np.column_stack([before, -(before + hu.shape) % period])
        hu = np.pad(hu, padding, constant_values=AIR_HU)
        coarse = functional.avg_pool3d(torch.from_numpy(hu).float()[None, None], 2)
        logits = self._run(self.network, coarse)
        kept = _lung_parts(logits[0, 0].numpy(), coarse[0, 0].numpy())
        if not kept.any():
            return None
        (box,) = ndimage.find_objects(kept.view(np.uint8))
        box = tuple(slice(max(side.start - BORDER_CELLS, 0), side.stop + BORDER_CELLS) for side in box)
        logits = logits[(..., *box)].clone()
        logits[0, ::2].masked_fill_(torch.from_numpy(~dilated(kept[box], 1)), -10)
        maps = functional.interpolate(logits.sigmoid(), scale_factor=2, mode="trilinear")[0].numpy()
        beyond = np.pad(np.zeros(hu.shape - padding.sum(1), bool), padding, constant_values=True)
        fine = tuple(slice(2 * side.start, 2 * side.stop) for side in box)
        start = np.array([side.start for side in fine]) - before
        return _field(hu[fine], beyond[fine], maps, origin + MASK_SPACING_MM * start)


def _lung_parts(logit: np.ndarray, hu: np.ndarray) -> np.ndarray:
    """The field at 6 mm without stray specks. It is empty unless the network is sure of some lung with air in it."""
    labels, count = ndimage.label(logit > 0)

    def millilitres_where(condition: np.ndarray) -> np.ndarray:
        return np.bincount(labels[condition & (labels > 0)], minlength=count + 1) * 8 * VOXEL_ML

    whole, likely, sure = map(millilitres_where, (labels > 0, (logit > 1) & (hu < -200), (logit > 3) & (hu < -200)))
    if likely.sum() < MIN_LUNG_ML:
        return np.zeros(hu.shape, bool)
    kept = (likely > 0.2 * likely.max()) | (sure > 0.005 * likely.sum())
    # A part without air is a lung if it is level with the other. Lower down, it is the liver.
    level = millilitres_where(kept[labels].any((0, 1)) & (hu > -200))
    return (kept | ((whole > 0.02 * whole.max()) & (level > 0.6 * whole)))[labels]


def _field(hu: np.ndarray, beyond: np.ndarray, maps: np.ndarray, origin: np.ndarray) -> LungField:
    """From the network's three maps at 3 mm. The field is grown through the air that adjoins it, to be generous."""
    hu, beyond = np.pad(hu, 1, constant_values=AIR_HU), np.pad(beyond, 1, constant_values=True)
    field, left, lesion = np.pad(maps, [(0, 0), (1, 1), (1, 1), (1, 1)])
    lungs = ((field > 0.5) | (lesion > 0.5)) & ~beyond
    labels, count = ndimage.label((hu < ROOM_AIR_BELOW_HU) & ~lungs, IN_PLANE)
    in_room = np.zeros(count + 1, bool)
    in_room[labels[0, 0]] = True
    outside = in_room[labels] & (labels > 0)
    hazy_below = min(np.median(hu[lungs]) + 150, -200)
    air = (hu < max(AIR_BELOW_HU, hazy_below)) & ~outside & ~beyond
    for _ in range(GROWTH_STEPS):
        lungs |= dilated(lungs, 1) & air
    sides = np.where(left > 0.5, np.uint8(LEFT), np.uint8(RIGHT)) * lungs
    return LungField(hu, sides, lesion * lungs, outside, origin - MASK_SPACING_MM)


def _region(field: LungField, hu: np.ndarray, origin: np.ndarray) -> Region:
    """The field, and each part of the threshold mask that lies mostly in it. Either may miss what the other sees."""
    lungs = np.zeros(hu.shape, bool)
    lungs[tuple((np.argwhere(field.lungs) + np.rint((field.origin - origin) / MASK_SPACING_MM).astype(int)).T)] = True
    labels, count = ndimage.label(air := air_filled_lungs(hu))
    in_chest = 2 * np.bincount(labels[air & lungs], minlength=count + 1) > np.bincount(labels[air], minlength=count + 1)
    return grown(lungs | in_chest[labels], origin)


class AssignSides(Transform):
    """Gives each of the `findings` the side of the lung in which it lies."""

    def __call__(self, data: Data) -> Data:
        if "lung_field" not in data:
            return data
        findings = data["findings"]
        return data | {"findings": findings.with_fields(side=map(data["lung_field"].side_of, findings.centres))}
