"""The papers' lung mask: air inside the body, found by thresholding and morphology."""

import numpy as np
from scipy import ndimage

from custom_nets.ct.frames import AIR_HU
from custom_nets.ct.regions import IN_PLANE, MASK_SPACING_MM, dilated

AIR_BELOW_HU = -400
MIN_LUNG_ML = 60


def air_filled_lungs(hu: np.ndarray) -> np.ndarray:
    """The air-filled organs inside the body that look like lung, in (X, Y, Z) HU at 3 mm."""
    # The opening removes the table's shell, so that its foam is not enclosed.
    # It equals `ndimage.binary_opening`, which is slower.
    body = dilated(~(dilated(hu <= AIR_BELOW_HU, 1, in_plane=True) | _border(hu)), 1, in_plane=True)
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
    border = _border(hu)
    padding = ndimage.binary_propagation(border & (hu <= AIR_HU), IN_PLANE, mask=hu <= AIR_HU)
    labels, count = ndimage.label((hu < AIR_BELOW_HU) & ~padding, IN_PLANE)
    at_edge = np.bincount(labels[border | dilated(padding, 1, in_plane=True)], minlength=count + 1) > 0
    dark = np.bincount(labels[hu < -940], minlength=count + 1) > 0.6 * np.bincount(labels.ravel())
    at_edge[0] = False
    return (at_edge & dark)[labels] | padding


def _border(hu: np.ndarray) -> np.ndarray:
    """The outermost voxels of each axial slice."""
    border = np.ones(hu.shape, bool)
    border[1:-1, 1:-1] = False
    return border
