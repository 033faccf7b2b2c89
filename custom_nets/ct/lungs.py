"""The region to search: the lungs by the network, by thresholding or from a mask file, grown over wall and hilum."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from custom_nets.ct.frames import AIR_HU, SPACING_MM, Volume, grid_affine, world_bounds
from custom_nets.ct.image_files import ENDINGS, read_image
from custom_nets.ct.regions import MASK_SPACING_MM, Region, grown
from custom_nets.ct.resampling import resample
from custom_nets.ct.scans import Scan
from custom_nets.ct.threshold_mask import air_filled_lungs
from custom_nets.errors import InputError

NAMED_CHOICES = ("auto", "threshold", "none")
"""The values of `lungs` that are not a mask's path."""
CONTEXT_MM = 4


def search_region(scan: Scan, lungs: str | Path = "auto") -> Region:
    """Where to look in a scan. `lungs` is auto, threshold, a mask file, or a folder of masks named by seriesuid."""
    if lungs == "auto":
        from custom_nets.workflows.lung_field import shipped_stage  # no other choice needs a network

        return shipped_stage()({"scan": scan})["searched"]
    bounds = world_bounds(scan.image)
    if lungs == "threshold":
        hu, origin = resample(scan.image, bounds, MASK_SPACING_MM)
        mask = air_filled_lungs(hu)
        if not mask.any():
            raise InputError(
                f"The threshold mask finds no air-filled lung in {scan.name}. For hazy or very dark lungs, use the "
                "default model with `--lungs auto`. For a cube or another crop, pass `--lungs none`."
            )
    else:
        path = mask_file(Path(lungs), scan.seriesuid)
        share, origin = resample(read_image(path) > 0, bounds, MASK_SPACING_MM, 0, np.float32)
        mask = share > 0
        if not mask.any():
            raise InputError(f"The mask {path} marks nothing within {scan.name}. Give that scan's own lung mask.")
    return grown(mask, origin)


def volume_around(scan: Scan, region: Region | None) -> Volume:
    """The Hounsfield units at 1 mm of the box round a region, or of the whole scan."""
    bounds = world_bounds(scan.image)
    if region is not None:
        low, high = region.bounds()
        bounds = np.stack([np.maximum(bounds[0], low - CONTEXT_MM), np.minimum(bounds[1], high + CONTEXT_MM)])
    hu, origin = resample(scan.image, bounds, SPACING_MM)
    return Volume(np.maximum(hu, AIR_HU, out=hu), None, grid_affine(origin))


def to_volume(scan: Scan, lungs: str | Path = "auto") -> Volume:
    """The scan at 1 mm with its `search_region`, or all of it if `lungs` is none."""
    region = None if lungs == "none" else search_region(scan, lungs)
    volume = volume_around(scan, region)
    return replace(volume, searched=region.on_grid(volume.origin, volume.hu.shape) if region else None)


def check_masks_suffice(lungs: str | Path, scans: int) -> None:
    if scans > 1 and lungs not in NAMED_CHOICES and Path(lungs).is_file():
        raise InputError(
            f"{lungs} is one scan's mask, and there are {scans} scans. Give a folder of masks named by id."
        )


def mask_file(path: Path, seriesuid: str) -> Path:
    if not path.is_dir():
        return path
    for ending in ENDINGS:
        if (path / f"{seriesuid}{ending}").is_file():
            return path / f"{seriesuid}{ending}"
    raise InputError(f"{path} holds no mask named {seriesuid}. Add it, or pass `--lungs auto`.")
