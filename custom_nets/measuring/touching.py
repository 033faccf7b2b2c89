"""Outlines that overlap: either two nodules touch, or one nodule was marked twice."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from custom_nets.ct.closeups import points_of
from custom_nets.ct.frames import world_bounds
from custom_nets.measuring.geometry import largest_part, like, on_grid_of
from custom_nets.measuring.outlining import Outlined

WAIST = 0.8
"""Two marks lie on two nodules if the outline narrows between them to this share of its depth at both."""
LEAST_KEPT = 0.1


def separated(found: list[Outlined | None]) -> tuple[list[Outlined | None], set[int]]:
    """The outlines without any overlap, and the places in the list of marks that repeat an earlier one's nodule."""
    found, repeats = list(found), set[int]()
    boxes = {index: world_bounds(one.outline) for index, one in enumerate(found) if one}
    for first, second in combinations(boxes, 2):
        one, other = found[first], found[second]
        if (
            not (one and other)
            or (boxes[first][0] > boxes[second][1]).any()
            or (boxes[second][0] > boxes[first][1]).any()
        ):
            continue
        line = np.linspace(one.mark, other.mark, 32)
        own, others = _depths(one.outline, line), _depths(other.outline, line)
        deepest = np.maximum(own, others)
        if own[-1] and others[0] and deepest.min() >= WAIST * min(deepest[0], deepest[-1]):
            found[second] = None
            repeats.add(second)
            continue
        # A mark that lies beside a nodule, and was given that one's outline, must not take a part of it.
        if (others[0] and not deepest[-1]) or (own[-1] and not deepest[0]):
            found[second if deepest[0] else first] = None
            continue
        # What both claim is cut in the plane where balls round the marks, as deep as these lie, would meet.
        squared = np.square(points_of(one.outline)[:, None] - line[[0, -1]]).sum(2) - [own[0] ** 2, others[-1] ** 2]
        found[first] = kept = _without(one, other, where=squared[:, 0] > squared[:, 1])
        found[second] = _without(other, kept) if kept else other
    return found, repeats


def _depths(outline: sitk.Image, points: np.ndarray) -> np.ndarray:
    """How many millimetres inside the outline each of (N, 3) world points lies; 0 outside."""
    step = outline.GetSpacing()[0]
    depth = ndimage.distance_transform_edt(sitk.GetArrayViewFromImage(outline).T, step)
    return ndimage.map_coordinates(depth, ((points - outline.GetOrigin()) / step).T, order=1)


def _without(one: Outlined, other: Outlined, where: np.ndarray | bool = True) -> Outlined | None:
    """`one` less its voxels that `other` claims. None if little is left, since it then had outlined its neighbour."""
    mask = sitk.GetArrayFromImage(one.outline) > 0
    kept = ~(on_grid_of(one.outline, other.outline)[mask] & where)
    mask[mask.copy()] = kept
    if kept.mean() < LEAST_KEPT:
        return None
    rest = like(one.outline, largest_part(mask))
    return one if kept.all() else replace(one, outline=rest, extent=rest)
