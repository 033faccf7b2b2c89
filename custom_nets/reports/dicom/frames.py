"""A label map on the slices that were really taken, which are fewer than its planes where a gap was bridged."""

from collections import defaultdict

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from custom_nets.ct.frames import affine_of


def labelled_slices(labels: sitk.Image, positions: ArrayLike) -> dict[int, np.ndarray]:
    """The (rows, columns) labels of each slice that has any, by its place among the slices' world `positions`.

    A finding that lies wholly within a gap goes on the nearest slice.
    """
    voxels = sitk.GetArrayViewFromImage(labels)
    places = np.linalg.solve(affine_of(labels), np.insert(positions, 3, 1, axis=1).T)[2]
    planes = np.rint(places.round(2)).astype(int).tolist()
    planes_of = defaultdict(list)
    for plane in np.flatnonzero(voxels.max((1, 2))).tolist():
        for number in numbers_in(voxels[plane]):
            planes_of[number].append(plane)
    labelled = {plane for its_planes in planes_of.values() for plane in its_planes}
    frames = {index: voxels[plane].copy() for index, plane in enumerate(planes) if plane in labelled}
    for number, its_planes in planes_of.items():
        if set(its_planes).isdisjoint(planes):
            middle = its_planes[len(its_planes) // 2]
            frame = frames.setdefault(int(np.abs(places - middle).argmin()), np.zeros_like(voxels[middle]))
            frame[(voxels[middle] == number) & (frame == 0)] = number
    return frames


def numbers_in(frame: np.ndarray) -> list[int]:
    return np.unique(frame[frame > 0]).tolist()


def nearest_slice(positions: ArrayLike, steps: np.ndarray, point: np.ndarray) -> int:
    """Which of the slices at `positions`, with the (3, 2) `steps` within them, passes closest to a world point."""
    return int(np.abs(np.subtract(positions, point) @ np.cross(*steps.T)).argmin())
