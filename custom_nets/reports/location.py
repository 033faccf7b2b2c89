"""Where a finding is, in the terms that a reader needs to find it again."""

import numpy as np

from custom_nets.ct.frames import Volume, affine_of
from custom_nets.ct.location import nearest_slice
from custom_nets.ct.lungs import AIR_BELOW_HU
from custom_nets.ct.scans import Scan

MIDLINE_BAND_MM = 12


def midline(volume: Volume) -> float | None:
    """World x of the gap between the lungs, or None unless two lungs are in view."""
    if volume.searched is None:
        return None
    air = ((volume.hu[:, ::3, ::3] < AIR_BELOW_HU) & volume.searched[:, ::3, ::3]).sum((1, 2))
    third = len(air) // 3
    gap = air[third : len(air) - third]
    if gap.min() >= 0.5 * min(air[:third].max(), air[-third:].max()):
        return None
    return float(volume.origin[0] + third + np.flatnonzero(gap <= gap.min() + 0.1 * np.ptp(gap)).mean())


def side(x: float, midline_x: float | None) -> str:
    if midline_x is None:
        return "Not determined"
    if abs(x - midline_x) < MIDLINE_BAND_MM:
        return "Near the midline"
    return "Left" if x > midline_x else "Right"


def slice_label(scan: Scan, point: np.ndarray) -> str:
    """DICOM's image number, or else the place along the file's most nearly axial axis, counted from one."""
    if scan.slices and (number := nearest_slice(scan.slices, point).number) is not None:
        return f"Image {number}"
    axis = int(np.abs(affine_of(scan.image)[2, :3] / scan.image.GetSpacing()).argmax())
    index = scan.image.TransformPhysicalPointToIndex(point.tolist())[axis]
    return f"Slice {index + 1} of {scan.image.GetSize()[axis]}"
