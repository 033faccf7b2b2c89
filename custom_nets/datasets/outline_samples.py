"""Samples that teach the outline network: close-ups of outlined nodules, and of drawn ones."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from monai.transforms import RandomizableTrait, Transform
from torch import Tensor

from custom_nets.ct.closeups import FIRST_SPAN_MM, SIDE, CloseUp
from custom_nets.datasets.augmentation import Augmentation
from custom_nets.datasets.datalist import Item
from custom_nets.datasets.drawn_nodules import UNKNOWN, Scene
from custom_nets.datasets.outlined_nodules import OutlinedNodule, outlined_nodules
from custom_nets.datasets.protocols import rescanned, scanned
from custom_nets.datasets.samples import Sample, SeededDataset
from custom_nets.errors import InputError

CLEAR_LUNG_HU = -780
FIRST_LOOK_SHARE = 0.2
EMPTY_SHARE = 0.04
DRAWN_MM = (3, 36)


class OutlineDataset(SeededDataset):
    """Each sample starts as an outlined `nodule`, or None for a drawn one, and the generator `rng` to pose it with.

    Args:
        teacher: the logits of a trained outline network. It gives the ratings that the data lack, so that a network
            which learns from masks alone still rates nodules.
    """

    def __init__(
        self,
        data: list[Item],
        transform: Callable,
        length: int,
        teacher: Callable[[Tensor], Tensor],
        drawn_share: float = 0.2,
        seed: int = 0,
    ) -> None:
        super().__init__([item for item in data if item.get("outlines")], transform, length, seed)
        if data and not self.data:
            raise InputError("No nodule of the training scans has an outline. Give `nodules prepare` masks as labels.")
        self.nodules = [_fully_rated(one, teacher) for item in self.data for one in outlined_nodules(item)]
        self.drawn_share, self._tickets = drawn_share, [one for one in self.nodules for _ in range(one.readers)]

    def draw(self, rng: np.random.Generator) -> Sample:
        nodule = self._tickets[rng.integers(len(self._tickets))]
        return {"nodule": None if rng.random() < self.drawn_share else nodule, "rng": rng}


class RandCloseUp(Transform, RandomizableTrait):
    """Makes a sample of `OutlineDataset` a (2, S, S, S) `image` and its (5, S, S, S) `label`, for `OutlineLoss`."""

    def __call__(self, data: Sample) -> Sample:
        return real_sample(data["nodule"], data["rng"]) if data["nodule"] else drawn_sample(data["rng"])


def _fully_rated(nodule: OutlinedNodule, teacher: Callable[[Tensor], Tensor]) -> OutlinedNodule:
    if UNKNOWN not in nodule.ratings:
        return nodule
    view = CloseUp(nodule.centre, nodule.span_mm)
    taught = teacher(view.network_input(view.cut(nodule.image))[None])[0, 1:, 0, 0, 0].sigmoid()
    return replace(nodule, ratings=np.where(np.equal(nodule.ratings, UNKNOWN), taught, nodule.ratings).tolist())


def real_sample(nodule: OutlinedNodule, rng: np.random.Generator) -> Sample:
    """A close-up of the nodule, or now and then of clear lung beside it."""
    # Readers draw slice by slice, and a tilt hides where the slices were. So most close-ups have none.
    pose = Augmentation(zoom=(0.87, 1.15), rotate=True, tilt_degrees=20 * (rng.random() < 0.2)).pose(rng)
    view = replace(_view(nodule.centre, nodule.span_mm, rng), pose=pose * np.exp(rng.normal(0, 0.05, 3)))
    if rng.random() < 1.5 * EMPTY_SHARE:
        aside = replace(view, centre=nodule.centre + _direction(rng) * (0.75 * nodule.span_mm + rng.uniform(5, 10)))
        hu, middle = aside.cut(nodule.image), slice(SIDE // 2 - 2, SIDE // 2 + 2)
        if hu[middle, middle, middle].mean() < CLEAR_LUNG_HU:
            return _sample(aside, rescanned(hu, aside.step_mm, rng), torch.zeros_like(hu), [UNKNOWN] * 4)
    return _sample(view, rescanned(view.cut(nodule.image), view.step_mm, rng), view.cut(nodule.outline), nodule.ratings)


def drawn_sample(rng: np.random.Generator) -> Sample:
    diameter = float(np.exp(rng.uniform(*np.log(DRAWN_MM))))
    view = _view(np.zeros(3), diameter, rng)
    hu, outline, ratings = Scene(view, diameter, rng).draw(empty=rng.random() < EMPTY_SHARE)
    return _sample(view, scanned(hu, view.step_mm, rng), outline, ratings)


def _view(centre: np.ndarray, span_mm: float, rng: np.random.Generator) -> CloseUp:
    """A first look from anywhere in the nodule, or a later one, whose width varies too much to give the size away."""
    if rng.random() < FIRST_LOOK_SHARE:
        return CloseUp(centre + _direction(rng) * rng.uniform(0, 0.35) * span_mm + rng.normal(0, 0.6, 3), FIRST_SPAN_MM)
    shift = rng.normal(0, 0.04 * span_mm + 0.3, 3) * rng.choice([0.7, 1.2, 2], p=[0.5, 0.4, 0.1])
    return CloseUp(centre + shift, (span_mm + 5) * np.exp(np.clip(rng.normal(0, 0.22), -0.5, 0.5)) - 5)


def _direction(rng: np.random.Generator) -> np.ndarray:
    direction = rng.normal(size=3)
    return direction / np.linalg.norm(direction)


def _sample(view: CloseUp, hu: Tensor, outline: Tensor, ratings: list[float]) -> Sample:
    everywhere = torch.tensor(ratings, dtype=torch.float32).reshape(-1, 1, 1, 1).expand(-1, *outline.shape)
    return {"image": view.network_input(hu), "label": torch.cat([outline[None], everywhere])}
