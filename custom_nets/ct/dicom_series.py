"""Building a volume from DICOM slices by their true positions."""

import logging

import numpy as np
import SimpleITK as sitk

from custom_nets.ct import dicom_conditions as conditions
from custom_nets.ct.checks import check_geometry
from custom_nets.ct.dicom_headers import Slice
from custom_nets.ct.dicom_pixels import read_pixels
from custom_nets.ct.frames import image_from

logger = logging.getLogger(__name__)

OFF_GRID_MM = 0.1
FINEST_REBUILT_MM = 0.5


def read_series(name: str, stack: list[Slice]) -> tuple[sitk.Image, list[Slice]]:
    """The volume of a series' stack in Hounsfield units, and its slices without repeats."""
    at_position = [[stack[0]]]
    for one in stack[1:]:
        if np.linalg.norm(one.position - at_position[-1][0].position) > conditions.SAME_POSITION_MM:
            at_position.append([])
        at_position[-1].append(one)
    slices = [group[0] for group in at_position]
    conditions.check_one_grid(name, stack)
    conditions.check_rescale(name, stack)
    conditions.check_numbering(name, slices)
    conditions.check_gaps(name, slices)
    affine, places = _slice_grid(name, slices)
    check_geometry(name, (*slices[0].shape[::-1], max(len(slices), round(places[-1]) + 1)), affine)
    hu = read_pixels(slices)
    overlaps = _overlaps(at_position, hu)
    conditions.check_overlaps(name, overlaps)
    conditions.check_neighbours(name, hu)
    for _, kept, other in overlaps:
        logger.warning("%s has two ranges that share a slice: took %s, not %s.", name, kept.path.name, other.path.name)
    return image_from(_evenly_spaced(hu, places), affine), slices


def _overlaps(at_position: list[list[Slice]], hu: np.ndarray) -> list[tuple[int, Slice, Slice]]:
    """Each further image at a position that is no mere copy, with that position's index and first slice."""
    repeats = [(index, group[0], one) for index, group in enumerate(at_position) for one in group[1:]]
    images = read_pixels([one for _, _, one in repeats]) if repeats else hu[:0]
    different = {
        (repeat[0], hash(image.tobytes())): repeat
        for repeat, image in zip(repeats, images, strict=True)
        if not np.array_equal(image, hu[repeat[0]])
    }
    return list(different.values())


def _slice_grid(name: str, slices: list[Slice]) -> tuple[np.ndarray, np.ndarray]:
    """The affine of an even grid from the first slice to the last, and each slice's index on it."""
    direction, along = conditions.distances_along(slices)
    gaps = np.sort(np.diff(along))
    step, places = along[-1] / len(gaps), np.arange(len(slices), dtype=float)
    if np.abs(along - step * places).max() > OFF_GRID_MM:
        logger.warning("%s has missing or uneven slices, up to %.1f mm apart: rebuilt by position.", name, gaps[-1])
        # As fine as its thinnest range, so that no slice of it is stepped over. The odd small gap is a join.
        usual = gaps[(len(gaps) - 1) // 2]
        finest = min(usual, max(gaps[:3][-1], FINEST_REBUILT_MM))
        step = along[-1] / round(along[-1] / finest)
        places = (along / step).round(3)
    affine = np.eye(4)
    affine[:3] = np.column_stack([slices[0].steps, step * direction, slices[0].position])
    return affine, places


def _evenly_spaced(hu: np.ndarray, places: np.ndarray) -> np.ndarray:
    if np.array_equal(places, np.arange(len(hu))):
        return hu
    voxels = np.empty((round(places[-1]) + 1, *hu.shape[1:]), np.int16)
    for index, source in enumerate(np.interp(np.arange(len(voxels)), places, np.arange(len(hu)))):
        below, share = int(source), source % 1
        voxels[index] = np.rint((1 - share) * hu[below] + share * hu[below + 1]) if share else hu[below]
    return voxels
