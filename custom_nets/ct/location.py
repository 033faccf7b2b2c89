"""A scan's slices: how thick and how far apart they are, and on which a point lies."""

from contextlib import suppress

import numpy as np

from custom_nets.ct.frames import affine_of
from custom_nets.ct.scans import Scan


def slice_numbers(scan: Scan, points: np.ndarray) -> list[int]:
    """For (N, 3) world points, DICOM's image number, or else the place along the file's axial axis, counted from 1."""
    if counted_as(scan) == "image":
        normal = np.cross(*scan.slices[0].steps.T)
        heights = np.array([one.position for one in scan.slices]) @ normal
        return [scan.slices[index].number or 0 for index in np.abs((points @ normal)[:, None] - heights).argmin(1)]
    affine = affine_of(scan.image)
    axis = int(np.abs(affine[2, :3] / scan.image.GetSpacing()).argmax())
    index = np.floor((points - affine[:3, 3]) @ np.linalg.inv(affine)[axis, :3] + 0.5).astype(int)
    return (index.clip(0, scan.image.GetSize()[axis] - 1) + 1).tolist()


def counted_as(scan: Scan) -> str:
    """What `slice_numbers` counts: image or slice."""
    return "image" if scan.slices and all(one.number is not None for one in scan.slices) else "slice"


def widest_uneven_gap(scan: Scan) -> float | None:
    """The most millimetres between two slices, if some are missing or uneven."""
    gaps = np.linalg.norm(np.diff([one.position for one in scan.slices], axis=0), axis=1) if scan.slices else np.ones(1)
    return float(gaps.max()) if gaps.max() > 1.25 * gaps.min() else None


def stated_thickness(scan: Scan) -> float:
    """DICOM's SliceThickness in millimetres, or 0 if there is none."""
    header = scan.slices[0].header() if scan.slices else None
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        with suppress(AttributeError, LookupError):
            header = getattr(header, groups)[0].PixelMeasuresSequence[0]
    with suppress(TypeError, ValueError):
        return float(getattr(header, "SliceThickness", 0))
    return 0
