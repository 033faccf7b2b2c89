"""The findings' outlines as one label map on a scan's own grid."""

from itertools import product

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from custom_nets.ct.frames import affine_of, image_from
from custom_nets.findings.table import Findings


def has_outline(findings: Findings) -> list[bool]:
    return [one.outline is not None and bool(sitk.GetArrayViewFromImage(one.outline).any()) for one in findings]


def label_map(grid: sitk.Image, findings: Findings) -> sitk.Image:
    """An image on `grid` in which a voxel's value is the number of the finding that it lies in, or 0.

    Every finding that has an outline gets at least one voxel. Where two overlap, the smaller one wins.
    """
    outlined, affine = findings.where(has_outline(findings)), affine_of(grid)
    labels = np.zeros(grid.GetSize()[::-1], np.min_scalar_type(max(outlined.column("finding"), default=0)))
    voxels = {one.finding: _voxels_in(one.outline, affine, grid.GetSize()) for one in outlined if one.outline}
    for number in sorted(voxels, key=lambda number: -len(voxels[number][0])):
        labels[voxels[number]] = number
    for one in outlined:
        if not (labels[voxels[one.finding]] == one.finding).any():
            labels[_nearest_free(labels, np.linalg.solve(affine, [*one.centre, 1])[2::-1])] = one.finding
    return image_from(labels, affine)


def outline_in(labels: sitk.Image, number: int | None) -> sitk.Image | None:
    """One finding's outline from a label map, in a box with a voxel to spare."""
    mask = labels == number
    boxes = ndimage.find_objects(sitk.GetArrayViewFromImage(mask).T)
    return sitk.ConstantPad(mask[boxes[0]], [1] * 3, [1] * 3) if boxes else None


def _voxels_in(outline: sitk.Image, affine: np.ndarray, size: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """The z, y and x indices of the voxels whose centres the outline holds.

    An outline that lies between two slices is cut through its middle, and that cut goes on the nearer slice.
    """
    mask = sitk.GetArrayViewFromImage(outline)
    spans = [np.flatnonzero(mask.any(others))[[0, -1]] + [-1, 1] for others in ((0, 1), (0, 2), (1, 2))]
    corners = np.array(list(product(*spans, [1]))) @ np.linalg.solve(affine, affine_of(outline)).T[:, :3]
    low, high = (np.clip(np.rint(end), 0, np.subtract(size, 1)).astype(int) for end in (corners.min(0), corners.max(0)))
    middle = corners[:, 2].mean()
    for shift in (0, middle - round(middle)):
        box = affine.copy()
        box[:, 3] = affine @ [low[0], low[1], low[2] + shift, 1]
        reference = image_from(np.zeros((high - low + 1)[::-1], np.uint8), box)
        inside = sitk.GetArrayFromImage(sitk.Resample(outline, reference, outputPixelType=sitk.sitkFloat32)) >= 0.5
        if inside.any():
            break
    return tuple((np.argwhere(inside) + low[::-1]).T)


def _nearest_free(labels: np.ndarray, index_zyx: np.ndarray) -> tuple[int, ...]:
    plane = int(np.clip(round(index_zyx[0]), 0, len(labels) - 1))
    free = np.argwhere(labels[plane] == 0)
    return (plane, *free[np.linalg.norm(free - index_zyx[1:], axis=1).argmin()])
