"""The measures of an outline: a mask of 0 and 1 on a grid of cubic voxels along the LPS axes."""

import math
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from custom_nets.findings.table import Segment

_ANGLES = np.radians(np.arange(0, 180, 2))
_DIRECTIONS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)])


def sizes(outline: sitk.Image, extent: sitk.Image | None = None) -> dict[str, Any]:
    """The fields of a `Nodule` that its outline decides. The axes are those of `extent`, if that is given."""
    volume, axes = volume_of(outline), axial_axes(outline if extent is None else extent)
    long, short = (math.dist(*ends) for ends in axes)
    return {
        "volume_mm3": round(volume, 1),
        "diameter_mm": round(math.cbrt(6 * volume / math.pi), 2),
        "long_mm": round(long, 1),
        "short_mm": round(short, 1),
        "mean_mm": round((long + short) / 2, 1),
        "axes": axes,
    }


def volume_of(outline: sitk.Image) -> float:
    return int(np.count_nonzero(sitk.GetArrayViewFromImage(outline))) * math.prod(outline.GetSpacing())


def on_grid_of(outline: sitk.Image, other: sitk.Image) -> np.ndarray:
    """(Z, Y, X) bool: the voxels of an outline's grid that lie in another outline."""
    return sitk.GetArrayFromImage(sitk.Resample(other, outline, interpolator=sitk.sitkNearestNeighbor)) > 0


def dice(outline: sitk.Image, other: sitk.Image) -> float:
    """The overlap is counted on the first one's grid, which should be the finer."""
    shared = on_grid_of(outline, other)[sitk.GetArrayViewFromImage(outline) > 0].mean() * volume_of(outline)
    return 2 * shared / (volume_of(outline) + volume_of(other))


def axial_axes(outline: sitk.Image) -> tuple[Segment, Segment]:
    """The longest chord in any axial plane, and the width across it in that plane, both from edge to edge."""
    mask = sitk.GetArrayViewFromImage(outline) > 0
    planes, rows = np.nonzero(mask.any(2))
    # Only the ends of each row can be farthest in any direction.
    ends = mask.argmax(2)[planes, rows], mask.shape[2] - 1 - mask[..., ::-1].argmax(2)[planes, rows]
    points = np.column_stack([np.column_stack(ends).ravel(), rows.repeat(2)]).astype(float)
    planes, reach = planes.repeat(2), points @ _DIRECTIONS
    starts = np.flatnonzero(np.diff(planes, prepend=-1))
    widths = np.maximum.reduceat(reach, starts) - np.minimum.reduceat(reach, starts)
    # Where planes tie, as they do near a ball's middle, the one with the most area decides.
    areas = mask.sum((1, 2))[planes[starts]]
    widest, angle = np.unravel_index((widths + 1e-6 * areas[:, None]).argmax(), widths.shape)
    plane, along = planes[starts[widest]], _DIRECTIONS[:, angle]
    points, across = points[planes == plane], np.array([-along[1], along[0]])

    def segment(direction: np.ndarray) -> Segment:
        first, last = points[np.argsort(points @ direction)[[0, -1]]]
        half = direction * ((last - first) @ direction + 1) / 2
        start, stop = ([*((first + last) / 2 + side * half), float(plane)] for side in (-1, 1))
        to_world = outline.TransformContinuousIndexToPhysicalPoint
        return to_world(start), to_world(stop)

    return segment(along), segment(across)


def largest_part(mask: np.ndarray) -> np.ndarray:
    """The largest connected part of a mask that is not empty."""
    parts, _ = ndimage.label(mask)
    return parts == np.bincount(parts[mask]).argmax()


def like(outline: sitk.Image, mask_zyx: np.ndarray) -> sitk.Image:
    """Another mask on an outline's grid."""
    image = sitk.GetImageFromArray(mask_zyx.astype(np.uint8))
    image.CopyInformation(outline)
    return image
