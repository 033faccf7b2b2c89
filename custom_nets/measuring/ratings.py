"""Density, solid core, calcium and the other ratings, from the network's answers and the scan's own values."""

from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from custom_nets.measuring.geometry import largest_part, like, sizes
from custom_nets.measuring.guidelines import NON_SOLID, PART_SOLID, SOLID

SOLID_HU = -300
"""Halfway between ground glass and soft tissue."""
VESSEL_MM = 1.5
PLAIN_CORE_MM = 4
"""A nodule with a solid core of this size is not non-solid, whatever the network says."""
CALCIUM_HU = 200
DENSE_CALCIUM_HU = 350
SPICULATED = 2.5


def on_scale(share: float) -> float:
    """From 0..1 to LIDC-IDRI's 1..5."""
    return 1 + 4 * share


def density_of(texture: float) -> str:
    """LIDC-IDRI's scale of 1 to 5, cut in three."""
    return NON_SOLID if texture < 7 / 3 else PART_SOLID if texture <= 11 / 3 else SOLID


def values_within(outline: sitk.Image, image: sitk.Image) -> np.ma.MaskedArray:
    """(Z, Y, X) the scan's Hounsfield units on an outline's grid, masked outside the outline."""
    hu = sitk.Resample(image, outline, outputPixelType=sitk.sitkFloat32, useNearestNeighborExtrapolator=True)
    return np.ma.masked_array(sitk.GetArrayFromImage(hu), sitk.GetArrayViewFromImage(outline) == 0)


def rated(outline: sitk.Image, hu: np.ma.MaskedArray, ratings: dict[str, float]) -> dict[str, Any]:
    """The fields of a `Nodule` that say what it is made of. `hu` comes from `values_within`."""
    middle, peak = np.percentile(hu.compressed(), [50, 99])
    # The network's window ends at 300 HU. And calcium clears a nodule, so the scan's values must bear it out.
    calcified = bool(middle >= DENSE_CALCIUM_HU or (ratings["calcified"] > 0.5 and peak >= CALCIUM_HU))
    density, core_mm = density_of(on_scale(ratings["texture"])), _core_mm(outline, hu)
    if density == NON_SOLID and core_mm >= PLAIN_CORE_MM:
        density = PART_SOLID
    return {
        "density": SOLID if calcified else density,
        "core_mm": core_mm,
        "calcified": calcified,
        "spiculated": on_scale(ratings["spiculation"]) >= SPICULATED,
        "suspicion": round(on_scale(ratings["malignancy"]), 1),
    }


def _core_mm(outline: sitk.Image, hu: np.ma.MaskedArray) -> float:
    """The mean diameter of the largest solid part, without thin vessels; 0 if there is none."""
    solid, width = hu.filled(SOLID_HU) > SOLID_HU, 2 * round(VESSEL_MM / 2 / outline.GetSpacing()[0] - 0.5) + 1
    thick = ndimage.maximum_filter(ndimage.minimum_filter(solid, width), width)
    return sizes(like(outline, largest_part(thick)))["mean_mm"] if thick.any() else 0.0
