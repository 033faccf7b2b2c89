"""Building a volume from DICOM slices by their true positions."""

import logging
from collections import Counter
from functools import lru_cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from custom_nets.ct.checks import check_geometry
from custom_nets.ct.dicom_headers import Slice
from custom_nets.ct.frames import image_from
from custom_nets.ct.image_files import itk_path
from custom_nets.errors import InputError

logger = logging.getLogger(__name__)

SAME_POSITION_MM = 0.02
OFF_GRID_MM = 0.1
MAX_BRIDGED_GAP_MM = 5.01


def main_stack(slices: list[Slice]) -> list[Slice]:
    """The slices in the series' commonest plane, in order along its normal. This drops scouts and reference images."""
    planes = [(*one.shape, *one.steps.round(2).ravel()) for one in slices]
    commonest = slices[planes.index(Counter(planes).most_common(1)[0][0])]
    normal = np.cross(*commonest.steps.T)
    stack = [one for one in slices if np.abs(normal @ one.steps).max() < 1e-3 and one.shape == commonest.shape]
    return sorted(stack, key=lambda one: float(one.position @ normal))


def _read_frames(path: Path) -> np.ndarray:
    try:
        frames = sitk.GetArrayFromImage(sitk.ReadImage(itk_path(path), imageIO="GDCMImageIO"))
    except RuntimeError as error:
        raise InputError(
            f"The pixels of {path} cannot be decoded: it is truncated or damaged. Copy it again."
        ) from error
    return frames.clip(max=np.iinfo(np.int16).max).astype(np.int16)


def read_series(name: str, stack: list[Slice]) -> tuple[sitk.Image, list[Slice]]:
    """The volume of a `main_stack` in Hounsfield units, and its slices without repeats."""
    read_frames = lru_cache(maxsize=2)(_read_frames)

    def pixels(one: Slice) -> np.ndarray:
        return read_frames(one.path)[one.frame]

    slices, repeats = stack[:1], []
    for one in stack[1:]:
        if np.linalg.norm(one.position - slices[-1].position) > SAME_POSITION_MM:
            slices.append(one)
        else:
            repeats.append((slices[-1], one))
    affine, places = _slice_grid(name, slices)
    count = round(places[-1]) + 1
    check_geometry(name, (*slices[0].shape[::-1], count), affine)
    for kept, repeat in repeats:
        if not np.array_equal(pixels(kept), pixels(repeat)):
            raise InputError(
                f"{name} holds different images at one position ({kept.path.name}, {repeat.path.name}), "
                "as when phases share a series. Give one phase at a time."
            )
    voxels = np.empty((count, *slices[0].shape), np.int16)
    for index, source in enumerate(np.interp(np.arange(count), places, np.arange(len(slices)))):
        below, share = int(source), source % 1
        voxels[index] = pixels(slices[below])
        if share:
            voxels[index] = np.rint((1 - share) * voxels[index] + share * pixels(slices[below + 1]))
    return image_from(voxels, affine), slices


def _slice_grid(name: str, slices: list[Slice]) -> tuple[np.ndarray, np.ndarray]:
    """The affine of an even grid from the first slice to the last, and each slice's index on it."""
    offsets = np.array([one.position for one in slices]) - slices[0].position
    length = np.linalg.norm(offsets[-1])
    direction = offsets[-1] / length  # not the slices' normal, if the gantry was tilted
    along = offsets @ direction
    off_line = np.abs(offsets - np.outer(along, direction)).max() > 0.5
    if off_line or np.ptp([one.steps for one in slices], axis=0).max() > 2e-3:
        raise InputError(
            f"{name} mixes fields of view, so its slices form no volume. Give one reconstruction at a time."
        )
    gaps = np.diff(along)
    step = length / len(gaps)
    places = np.arange(len(slices), dtype=float)
    if np.abs(along - step * places).max() > OFF_GRID_MM:
        widest, usual = int(gaps.argmax()), np.sort(gaps)[(len(gaps) - 1) // 2]
        if gaps[widest] > max(MAX_BRIDGED_GAP_MM, 1.5 * usual):
            raise InputError(
                f"{name} is missing slices: {gaps[widest]:.1f} mm lie between {slices[widest].path.name} and "
                f"{slices[widest + 1].path.name}, where a nodule could hide. Copy the whole series again."
            )
        logger.warning("%s has missing or uneven slices, up to %.1f mm apart: rebuilt by position.", name, gaps[widest])
        step = length / round(length / usual)
        places = (along / step).round(3)
    affine = np.eye(4)
    affine[:3] = np.column_stack([slices[0].steps, step * direction, slices[0].position])
    return affine, places
