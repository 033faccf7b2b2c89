"""The region to search: the lungs by thresholding and morphology or from a mask file, grown over wall and hilum."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from custom_nets.ct.frames import AIR_HU, SPACING_MM, Volume, grid_affine, grid_image, resample, world_bounds
from custom_nets.ct.image_files import ENDINGS, read_image
from custom_nets.ct.scans import Scan
from custom_nets.errors import InputError

MASK_SPACING_MM = 3.0
AIR_BELOW_HU = -400
MIN_LUNG_ML = 60
CLOSING_STEPS = 5
MARGIN_STEPS = 2
CONTEXT_MM = 4

_IN_PLANE = np.zeros((3, 3, 3), bool)
_IN_PLANE[:, :, 1] = ndimage.generate_binary_structure(2, 1)


@dataclass(frozen=True)
class Region:
    """A (X, Y, Z) mask on a 3 mm grid along the LPS axes, and the world position of its first voxel."""

    mask: np.ndarray
    origin: np.ndarray

    def bounds(self) -> np.ndarray:
        """(2, 3): the lowest and highest world coordinates that it reaches."""
        (box,) = ndimage.find_objects(self.mask.view(np.uint8))
        edges = np.array([[side.start for side in box], [side.stop for side in box]]) - 0.5
        return self.origin + MASK_SPACING_MM * edges

    def on_grid(self, origin: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The mask on a volume's 1 mm grid."""
        mask = np.pad(self.mask, 1)
        for axis in (2, 1, 0):
            world = origin[axis] + SPACING_MM * np.arange(shape[axis])
            nearest = np.rint((world - self.origin[axis]) / MASK_SPACING_MM).astype(int) + 1
            mask = mask.take(nearest, axis, mode="clip")
        return mask

    def on_image(self, image: sitk.Image) -> sitk.Image:
        """The mask on a scan's own grid."""
        mask = grid_image(self.mask.astype(np.uint8), self.origin, MASK_SPACING_MM)
        return sitk.Resample(mask, image, interpolator=sitk.sitkNearestNeighbor)


def search_region(scan: Scan, lungs: str | Path = "auto") -> Region:
    """Where to look in a scan. `lungs` is auto, a mask file, or a folder of masks named by seriesuid."""
    bounds = world_bounds(scan.image)
    if lungs in ("auto", "threshold"):
        hu, origin = resample(scan.image, bounds, MASK_SPACING_MM)
        mask = _segment(np.ascontiguousarray(hu))
        if not mask.any():
            raise InputError(f"{scan.name} has no lungs in view. For a cube or another crop, pass `--lungs none`.")
    else:
        path = mask_file(Path(lungs), scan.seriesuid)
        share, origin = resample(read_image(path) > 0, bounds, MASK_SPACING_MM, 0, sitk.sitkFloat32)
        mask = share > 0
        if not mask.any():
            raise InputError(f"The mask {path} marks nothing within {scan.name}. Give that scan's own lung mask.")
    return _grown(mask, origin)


def volume_around(scan: Scan, region: Region | None) -> Volume:
    """The Hounsfield units at 1 mm of the box round a region, or of the whole scan."""
    bounds = world_bounds(scan.image)
    if region is not None:
        low, high = region.bounds()
        bounds = np.stack([np.maximum(bounds[0], low - CONTEXT_MM), np.minimum(bounds[1], high + CONTEXT_MM)])
    hu, origin = resample(scan.image, bounds, SPACING_MM)
    return Volume(np.maximum(hu, AIR_HU, order="C"), None, grid_affine(origin))


def to_volume(scan: Scan, lungs: str | Path = "auto") -> Volume:
    """The scan at 1 mm with its `search_region`, or all of it if `lungs` is none."""
    region = None if lungs == "none" else search_region(scan, lungs)
    volume = volume_around(scan, region)
    return replace(volume, searched=region and region.on_grid(volume.origin, volume.hu.shape))


def check_masks_suffice(lungs: str | Path, scans: int) -> None:
    if scans > 1 and lungs not in ("auto", "threshold", "none") and Path(lungs).is_file():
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


def _segment(hu: np.ndarray) -> np.ndarray:
    """The air-filled organs inside the body that look like lung."""
    # The opening removes the table's shell, so that its foam is not enclosed.
    body = ndimage.binary_opening(hu > AIR_BELOW_HU, _IN_PLANE)
    sides = np.zeros(hu.shape, np.uint8)
    for axis in (0, 1):
        sides += np.logical_or.accumulate(body, axis)
        sides += np.flip(np.logical_or.accumulate(np.flip(body, axis), axis), axis)
    labels, count = ndimage.label((hu < AIR_BELOW_HU) & ~_room_air(hu))

    def millilitres_where(condition: np.ndarray) -> np.ndarray:
        return np.bincount(labels[condition], minlength=count + 1) * MASK_SPACING_MM**3 / 1000

    millilitres = millilitres_where(labels > 0)
    # The field of view can cut a lung open, so only part of it need have the body on three sides of four.
    millilitres[millilitres_where(sides >= 3) < 0.2 * millilitres] = 0
    # Gas in the bowel is as black as the room. Even emphysema leaves vessels and septa.
    millilitres[millilitres_where((hu > -950) & (hu < -600)) < 0.25 * millilitres] = 0
    if millilitres.max() < MIN_LUNG_ML:
        return np.zeros(hu.shape, bool)
    boxes = ndimage.find_objects(labels)
    chest = boxes[millilitres.argmax() - 1][2]
    kept = millilitres >= 0.2 * millilitres.max()
    for label in np.flatnonzero(millilitres >= 0.02 * millilitres.max()):
        # A small part is lung, cut off or collapsed, if it reaches the chest's middle. Lower down it is bowel.
        kept[label] |= boxes[label - 1][2].stop > chest.start + 0.4 * (chest.stop - chest.start)
    return kept[labels]


def _room_air(hu: np.ndarray) -> np.ndarray:
    """In each axial slice, the air that reaches the edge of the field of view and is too dark to be lung."""
    border = np.ones(hu.shape, bool)
    border[1:-1, 1:-1] = False
    padding = ndimage.binary_propagation(border & (hu <= AIR_HU), _IN_PLANE, mask=hu <= AIR_HU)
    labels, count = ndimage.label((hu < AIR_BELOW_HU) & ~padding, _IN_PLANE)
    at_edge = np.bincount(labels[border | ndimage.binary_dilation(padding, _IN_PLANE)], minlength=count + 1) > 0
    dark = np.bincount(labels[hu < -940], minlength=count + 1) > 0.6 * np.bincount(labels.ravel())
    at_edge[0] = False
    return (at_edge & dark)[labels] | padding


def _dilated(mask: np.ndarray, steps: int) -> np.ndarray:
    """Dilation by a near-ball: every third step takes the diagonals too."""
    for step in range(steps):
        source, mask = mask, mask.copy()
        for axis in range(3):
            grown, old = np.moveaxis(mask, axis, 0), np.moveaxis(mask.copy() if step % 3 == 2 else source, axis, 0)
            grown[1:] |= old[:-1]
            grown[:-1] |= old[1:]
    return mask


def _grown(mask: np.ndarray, origin: np.ndarray) -> Region:
    """Close the dents that nodules and vessels make, fill the holes that masses make, and add a margin."""
    (box,) = ndimage.find_objects(mask.view(np.uint8))
    pad = CLOSING_STEPS + MARGIN_STEPS
    outside = ~_dilated(np.pad(mask[box], pad), CLOSING_STEPS)
    labels, _ = ndimage.label(outside)
    closed = ~_dilated(labels == labels[0, 0, 0], CLOSING_STEPS)
    start = np.array([side.start for side in box]) - pad
    return Region(_dilated(closed, MARGIN_STEPS), origin + MASK_SPACING_MM * start)
