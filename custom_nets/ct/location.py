"""On which of a scan's slices a point lies."""

import numpy as np

from custom_nets.ct.dicom_headers import Slice
from custom_nets.ct.frames import affine_of
from custom_nets.ct.scans import Scan


def nearest_slice(slices: list[Slice], point: np.ndarray) -> Slice:
    normal = np.cross(*slices[0].steps.T)
    return slices[np.abs((point - np.array([one.position for one in slices])) @ normal).argmin()]


def slice_number(scan: Scan, point: np.ndarray) -> int:
    """DICOM's image number, or else the place along the file's most nearly axial axis, counted from one."""
    if scan.slices and (number := nearest_slice(scan.slices, point).number) is not None:
        return number
    axis = int(np.abs(affine_of(scan.image)[2, :3] / scan.image.GetSpacing()).argmax())
    return min(max(scan.image.TransformPhysicalPointToIndex(point.tolist())[axis] + 1, 1), scan.image.GetSize()[axis])
