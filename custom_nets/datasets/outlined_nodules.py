"""The outlined nodules of prepared sets, each with the part of its scan that a close-up can reach."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from custom_nets.ct.closeups import SIDE, CloseUp, points_of, span_of
from custom_nets.ct.frames import grid_image
from custom_nets.datasets.datalist import Item
from custom_nets.datasets.drawn_nodules import UNKNOWN
from custom_nets.networks.outliner import RATINGS


@dataclass(frozen=True)
class OutlinedNodule:
    """Positions are LPS world millimetres.

    Attributes:
        ratings: each of `RATINGS` from 0 to 1, or `UNKNOWN`.
        readers: how many rated it. What more of them saw is taught more often.
    """

    image: sitk.Image
    outline: sitk.Image
    centre: np.ndarray
    span_mm: float
    ratings: list[float]
    readers: int = 1


def outlined_nodules(item: Item) -> Iterator[OutlinedNodule]:
    for entry in item.get("outlines", []):
        outline, hu = sitk.ReadImage(entry["mask"]), np.load(item["image"], "r")
        points = points_of(outline)
        centre, span_mm = points.mean(0), span_of(points)
        reach = CloseUp(centre, max(span_mm, 14)).step_mm * SIDE
        start, stop = (np.maximum(np.rint(centre - item["origin"] + side * reach), 0).astype(int) for side in (-1, 1))
        image = grid_image(hu[tuple(map(slice, start, stop))], item["origin"] + start)
        ratings = [entry.get(name, UNKNOWN) for name in RATINGS]
        yield OutlinedNodule(image, outline, centre, span_mm, ratings, entry.get("readers", 1))
