"""Refusing scans that would give a plausible wrong answer or exhaust the memory."""

import math
from collections.abc import Sequence

import numpy as np

from custom_nets.errors import InputError

MAX_VOXELS = 2**30
MAX_LITRES = 1000
MAX_SPACING_MM = 10
MIN_SIDE_MM = 8


def check_geometry(name: str, size: Sequence[int], affine: np.ndarray, is_mask: bool = False) -> None:
    """Check what a header claims, before any voxel is read. A mask may be cropped to a single voxel."""
    if len(size) < 3 or min(size[:3]) < (1 if is_mask else 2) or math.prod(size[3:]) > 1:
        raise InputError(f"{name} has shape {tuple(size)}, which is not one 3D volume. Give one CT volume a file.")
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(f"{name} has no usable spacing or orientation. Export it again from the original scan.")
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    extent = spacing * size[:3]
    spanned_litres = np.prod(np.abs(affine[:3, :3]) @ size[:3]) / 1e6
    if math.prod(size) > MAX_VOXELS or spanned_litres > MAX_LITRES:
        raise InputError(
            f"{name} claims {tuple(size)} voxels over {spanned_litres:,.0f} litres; the limit is {MAX_VOXELS:,} voxels "
            f"and {MAX_LITRES:,} litres. Check its header, or crop it to the chest."
        )
    if spacing.max() > MAX_SPACING_MM or (extent.min() < MIN_SIDE_MM and not is_mask):
        raise InputError(
            f"{name} has a spacing of {spacing.round(4).tolist()} mm and spans {extent.round(1).tolist()} mm. "
            f"The limits are a spacing of {MAX_SPACING_MM} mm and a side of {MIN_SIDE_MM} mm. "
            "Check its units, or give a finer series."
        )


def check_hounsfield(name: str, voxels: np.ndarray) -> None:
    if voxels.dtype.kind == "f" and not np.isfinite([voxels.min(), voxels.max()]).all():
        raise InputError(f"{name} holds NaN or infinite voxels. Replace them with -1024, or export the scan again.")
    step = max(1, round((voxels.size / 2e5) ** (1 / 3)))
    sample = voxels[::step, ::step, ::step]
    air = np.mean((sample > -1100) & (sample < -300))
    # With 1024 added, soft tissue lands where only a little bone belongs, and padding can pass for air.
    shifted_tissue = np.mean((sample > 850) & (sample < 1150))
    if air < 0.001 or shifted_tissue > 0.08:
        raise InputError(
            f"{name} is not in Hounsfield units: its values run from {voxels.min():g} to {voxels.max():g}, and air "
            "should be near -1000 and tissue near 0. Give the scan before any scaling; DICOM needs its "
            "RescaleSlope and RescaleIntercept."
        )
