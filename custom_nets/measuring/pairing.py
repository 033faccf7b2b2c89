"""Which findings of two scans are the same, and whether a finding's place in the other scan holds anything."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

from custom_nets.ct.frames import affine_of
from custom_nets.findings.table import Nodule

SLACK_MM = 3
LUNG_BELOW_HU, LEAST_CONTRAST_HU = -400, 50
UNPAIRED = 10.0


def reach_mm(first_mm: np.ndarray | float, second_mm: np.ndarray | float) -> np.ndarray:
    """How far apart the centres of one finding at these two diameters may lie, since it can grow to one side."""
    return SLACK_MM + np.minimum(np.maximum(first_mm, second_mm) / 3, np.minimum(first_mm, second_mm))


def pair_up(first: np.ndarray, second: np.ndarray) -> list[tuple[int, int]]:
    """One-to-one rows of two sets of (N, 4) spheres in one frame. Nearness decides, then likeness of size."""
    sizes = first[:, None, 3], second[None, :, 3]
    distance = np.linalg.norm(first[:, None, :3] - second[None, :, :3], axis=-1) / reach_mm(*sizes)
    cost = np.where(distance <= 1, distance + 0.5 * np.abs(np.log(sizes[0] / sizes[1])), UNPAIRED)
    return [
        (row, column) for row, column in zip(*linear_sum_assignment(cost), strict=True) if distance[row, column] <= 1
    ]


def covers(image: sitk.Image, centre: np.ndarray, diameter_mm: float) -> bool:
    """Whether a sphere lies wholly within what was scanned. Padding, which has one value throughout, was not."""
    ends = centre + np.vstack([np.eye(3), -np.eye(3)]) * diameter_mm / 2
    index = _indices(image, ends)
    inside = ((index >= -0.5) & (index <= np.array(image.GetSize()) - 0.5)).all()
    values = _values(image, centre + _ball(max(diameter_mm, 6)))
    return bool(inside and not (np.ptp(values) == 0 and values[0] < LUNG_BELOW_HU))


def share_present(finding: Nodule, own: sitk.Image, other: sitk.Image, place: np.ndarray) -> float:
    """How much of what sets a finding off from the lung is at `place` in the other scan: 1 if all, 0 if none."""
    within, around = _ball(finding.diameter_mm), _ball(finding.diameter_mm + 12)
    around = around[np.linalg.norm(around, axis=1) > finding.diameter_mm / 2 + 2]
    if finding.outline is not None:
        inside = _values(finding.outline, finding.centre + within, "constant") >= 0.5
        within = within[inside] if inside.any() else within

    def contrast(image: sitk.Image, centre: np.ndarray) -> float:
        lung = _values(image, centre + around)
        level = np.median(lung[lung <= max(LUNG_BELOW_HU, lung.min())])
        return float(_values(image, centre + within).mean() - level)

    return contrast(other, place) / max(contrast(own, finding.centre), LEAST_CONTRAST_HU)


def _ball(diameter_mm: float) -> np.ndarray:
    """(N, 3) offsets that fill a sphere evenly."""
    points = np.mgrid[-1:1:15j, -1:1:15j, -1:1:15j].reshape(3, -1).T
    return points[np.linalg.norm(points, axis=1) <= 1] * diameter_mm / 2


def _indices(image: sitk.Image, points: np.ndarray) -> np.ndarray:
    return np.linalg.solve(affine_of(image)[:3, :3], (points - image.GetOrigin()).T).T


def _values(image: sitk.Image, points: np.ndarray, outside: str = "nearest") -> np.ndarray:
    voxels = sitk.GetArrayViewFromImage(image).T
    return ndimage.map_coordinates(voxels, _indices(image, points).T, np.float32, order=1, mode=outside)
