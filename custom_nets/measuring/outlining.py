"""From bare points to outlines and ratings, by looks that close in on each nodule."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
import torch
from scipy import ndimage
from scipy.special import expit, logit
from torch import Tensor
from torch.nn import functional

from custom_nets.ct.closeups import CloseUp, points_of, span_of
from custom_nets.ct.frames import grid_image
from custom_nets.measuring.geometry import largest_part
from custom_nets.networks.outliner import RATINGS

REACH_MM = 3
"""An outline belongs to a mark only if it comes this near, so that no finding moves to another lesion."""
OUTLINE_LEVEL, EXTENT_LEVEL = 0.43, 0.31
"""Where the network's probability gives the readers' volume, and their axes, on held-out training patients."""
MAX_LOOKS = 4
SETTLED = 0.15
WIDENING = 1.25
"""The network's smooth outline spans less than the readers' ragged one, to which its training was scaled."""
MAX_SPAN_MM = 70
MAX_VOXEL_MM = 0.5
FLIPS = ((), (2, 3), (2, 4), (3, 4))
BATCH = 32

Network = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Outlined:
    """What the network saw at the world point `mark`.

    Attributes:
        extent: the outline with its doubtful rim. Readers' axes end at the tips that a smooth outline rounds off.
        ratings: each of `RATINGS`, from 0 to 1.
    """

    mark: np.ndarray
    outline: sitk.Image
    extent: sitk.Image
    ratings: dict[str, float]


def outline_marks(network: Network, image: sitk.Image, spheres: np.ndarray) -> list[Outlined | None]:
    """For each of (N, 4) world spheres the nodule at its centre, or None.

    Every nodule is first seen in the same width, so the given diameter does not sway its size. That only starts a
    second try where the outline is missing or under half as wide, as when a cavity's wall lay outside the first look.
    """
    found = _close_in(network, image, [CloseUp(sphere[:3]) for sphere in spheres])
    doubtful = [index for index, one in enumerate(found) if spheres[index, 3] > 2 * _span(one)]
    wider = [CloseUp(spheres[index, :3], min(spheres[index, 3], MAX_SPAN_MM)) for index in doubtful]
    for index, second in zip(doubtful, _close_in(network, image, wider), strict=True):
        if _span(second) > 1.5 * _span(found[index]):
            found[index] = second
    return found


def _span(one: Outlined | None) -> float:
    return span_of(points_of(one.outline)) if one else 0


def _close_in(network: Network, image: sitk.Image, views: list[CloseUp]) -> list[Outlined | None]:
    """Each look is centred on, and scaled to, the outline of the one before."""
    marks, unsettled = [view.centre for view in views], list(range(len(views)))
    for _ in range(MAX_LOOKS):
        looked, unsettled = unsettled, []
        for index, shares in zip(looked, _look(network, image, [views[index] for index in looked]), strict=True):
            view = views[index]
            views[index] = _closer(view, shares[0].numpy(), marks[index])
            if abs(math.log(views[index].span_mm / view.span_mm)) > SETTLED:
                unsettled.append(index)
    return list(map(_outlined, views, _look(network, image, views, FLIPS), marks))


def _look(network: Network, image: sitk.Image, views: list[CloseUp], flips: tuple = ((),)) -> list[Tensor]:
    """(5, S, S, S) for each view: the network's answers from 0 to 1, averaged over mirror images."""
    answers: list[Tensor] = []
    for start in range(0, len(views), BATCH // len(flips)):
        cubes = torch.stack([view.network_input(view.cut(image)) for view in views[start:][: BATCH // len(flips)]])
        mirrored = network(torch.cat([cubes.flip(axes) for axes in flips])).sigmoid().split(len(cubes))
        answers += torch.stack([one.flip(axes) for one, axes in zip(mirrored, flips, strict=True)]).mean(0)
    return answers


def _part_at(mark: np.ndarray, view: CloseUp, inside: np.ndarray) -> np.ndarray:
    """(S, S, S) the connected part of `inside` that is nearest to the mark. It is empty if none is within reach."""
    parts, _ = ndimage.label(inside)
    voxels = np.argwhere(parts)
    distances = np.linalg.norm(view.origin + voxels * view.step_mm - mark, axis=1)
    near = parts[tuple(voxels[distances < REACH_MM + view.step_mm / 2].T)]
    return parts == (np.bincount(near).argmax() if len(near) else -1)


def _closer(view: CloseUp, shares: np.ndarray, mark: np.ndarray) -> CloseUp:
    """The view that suits what this one showed. Where it showed nothing, the nodule may be small."""
    points = view.origin + np.argwhere(_part_at(mark, view, shares > 0.5)) * view.step_mm
    if not len(points):
        return CloseUp(mark, 5)
    return CloseUp(points.mean(0), min(max(WIDENING * span_of(points), 3), MAX_SPAN_MM))


def _outlined(view: CloseUp, answers: Tensor, mark: np.ndarray) -> Outlined | None:
    part = _part_at(mark, view, answers[0].numpy() > OUTLINE_LEVEL)
    if not part.any():
        return None
    shares = np.pad(np.where(part | (answers[0].numpy() <= OUTLINE_LEVEL), answers[0].numpy(), 0), 1)
    box = tuple(slice(along.start, along.stop + 2) for along in ndimage.find_objects(part.astype(np.uint8))[0])
    origin = view.origin + np.array([along.start - 1 for along in box]) * view.step_mm
    outline, extent = (_over(level, shares[box], origin, view.step_mm) for level in (OUTLINE_LEVEL, EXTENT_LEVEL))
    return Outlined(mark, outline, extent, dict(zip(RATINGS, answers[1:, 0, 0, 0].tolist(), strict=True)))


def _over(level: float, shares: np.ndarray, origin: np.ndarray, step_mm: float) -> sitk.Image:
    """The largest part over a level, on a finer grid. The odds are scaled first, so that a sure edge does not move."""
    scaled = torch.from_numpy(expit(logit(shares) - logit(level)))
    factor = max(3, math.ceil(step_mm / MAX_VOXEL_MM))
    size = [(side - 1) * factor + 1 for side in shares.shape]
    fine = functional.interpolate(scaled[None, None], size, mode="trilinear", align_corners=True)[0, 0].numpy()
    return grid_image(largest_part(fine > 0.5).astype(np.uint8), origin, step_mm / factor)
