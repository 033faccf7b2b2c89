"""What a stack of slices must meet to be searched as one volume. `name` is what messages call the series."""

from itertools import groupby, pairwise

import numpy as np

from custom_nets.ct.dicom_headers import Slice
from custom_nets.errors import InputError

SAME_POSITION_MM = 0.02
MAX_SHIFT_MM = 0.5
MAX_STRETCH_MM = 0.25
MAX_BRIDGED_GAP_MM = 5.01
MIN_SLICES_IN_A_RANGE = 10
ALTERNATING_SLICES = 6
ONE_ACQUISITION = "as when phases or breaths share a series. Give one acquisition at a time."


def distances_along(slices: list[Slice]) -> tuple[np.ndarray, np.ndarray]:
    """The direction from the first slice to the last, which under a tilted gantry is not their normal, and how far
    along it each lies."""
    offsets = np.array([one.position for one in slices]) - slices[0].position
    direction = offsets[-1] / np.linalg.norm(offsets[-1])
    return direction, offsets @ direction


def check_one_grid(name: str, stack: list[Slice]) -> None:
    """The slices have one matrix, and their corners lie on parallel lines."""
    direction, along = distances_along(stack)
    first = stack[0]
    for one, distance in zip(stack, along, strict=True):
        shift = one.position - first.position - distance * direction
        stretch = (one.steps - first.steps) * one.shape[::-1]
        if one.shape != first.shape or np.abs(shift).max() > MAX_SHIFT_MM or np.abs(stretch).max() > MAX_STRETCH_MM:
            raise InputError(
                f"{name} mixes fields of view, matrix sizes or tilts ({first.path.name}, {one.path.name}), so its "
                "slices form no volume. Give one reconstruction at a time."
            )


def check_rescale(name: str, stack: list[Slice]) -> None:
    """If none has a rescale, the values are checked for being Hounsfield units already."""
    without = [one for one in stack if one.rescale is None]
    if without and any(one.rescale not in (None, (1, 0)) for one in stack):
        raise InputError(
            f"{name} is not in Hounsfield units throughout: {len(without)} slices, such as {without[0].path.name}, "
            "have lost their RescaleSlope and RescaleIntercept. Export it again."
        )


def check_numbering(name: str, slices: list[Slice]) -> None:
    """Acquisitions may follow one another and swap a slice where they join, but their slices may not take turns."""
    runs = [number for number, _ in groupby(one.acquisition for one in slices)]
    numbers = np.array([one.number for one in slices], float)
    if len(runs) - 1 > 3 * (len(set(runs)) - 1) or _lasts(np.abs(numbers[2:] - numbers[:-2]) == 1):
        raise InputError(f"{name} interleaves slices that are numbered apart, {ONE_ACQUISITION}")


def check_gaps(name: str, slices: list[Slice]) -> None:
    gaps = np.diff(distances_along(slices)[1])
    widest = int(gaps.argmax())
    if gaps[widest] > max(MAX_BRIDGED_GAP_MM, 1.5 * np.percentile(gaps, 50, method="lower")):
        raise InputError(
            f"{name} is missing slices: {gaps[widest]:.1f} mm lie between {slices[widest].path.name} and "
            f"{slices[widest + 1].path.name}, where a nodule could hide. Copy the whole series again."
        )


def check_overlaps(name: str, overlaps: list[tuple[int, Slice, Slice]]) -> None:
    """Two ranges may share the slice where they join. `overlaps` has the index and both slices of each such place."""
    for (index, kept, other), (following, _, _) in pairwise(overlaps):
        if following - index < MIN_SLICES_IN_A_RANGE:
            raise InputError(
                f"{name} holds different images at one position ({kept.path.name}, {other.path.name}), "
                f"{ONE_ACQUISITION}"
            )


def check_neighbours(name: str, hu: np.ndarray) -> None:
    """A slice of (slices, rows, columns) is most like its neighbour, unless two acquisitions take turns."""
    step = max(1, hu.shape[1] // 64)
    sample = hu[:, ::step, ::step].clip(-1024, 1024).astype(np.float32)
    to_next, to_second = (np.square(sample[apart:] - sample[:-apart]).mean((1, 2)) for apart in (1, 2))
    if _lasts(np.minimum(to_next[:-1], to_next[1:]) > 1.1 * to_second):
        raise InputError(f"{name} interleaves slices that do not fit together, {ONE_ACQUISITION}")


def _lasts(flags: np.ndarray) -> bool:
    """Whether a sign of alternation holds for too many slices in a row to be chance."""
    return any(flag and len(list(run)) >= ALTERNATING_SLICES for flag, run in groupby(flags))
