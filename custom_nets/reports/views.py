"""Pictures of a scan, in the radiological orientation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk

from custom_nets.ct.resampling import plane_stack

LUNG_WINDOW_HU = (-1350, 150)


@dataclass(frozen=True)
class Plane:
    """World directions of a picture's right and down, and the letters at its left, right, top and bottom."""

    name: str
    right: tuple[int, int, int]
    down: tuple[int, int, int]
    letters: str

    @property
    def axes(self) -> tuple[int, int, int]:
        """The world's axes through the planes, down the rows and along the columns."""
        down, right = int(np.abs(self.down).argmax()), int(np.abs(self.right).argmax())
        return 3 - down - right, down, right

    def values(
        self, image: sitk.Image, centre: np.ndarray, width_mm: float, pixels: int, planes: int = 1, gap_mm: float = 1
    ) -> np.ndarray:
        """(planes, pixels, pixels) round the world point `centre`. The planes advance to left, back or head."""
        axes = np.column_stack([self.right, self.down, np.abs(np.cross(self.right, self.down))])
        steps = axes * [width_mm / pixels, width_mm / pixels, gap_mm]
        return plane_stack(image, centre, steps, (pixels, pixels, planes))

    def stack(self, image: sitk.Image, centre: np.ndarray, *geometry: Any) -> np.ndarray:
        """The `values` as grey levels in the lung window."""
        return grey_levels(self.values(image, centre, *geometry), LUNG_WINDOW_HU)


AXIAL = Plane("Axial", (1, 0, 0), (0, 1, 0), "RLAP")
CORONAL = Plane("Coronal", (1, 0, 0), (0, 0, -1), "RLSI")
SAGITTAL = Plane("Sagittal", (0, 1, 0), (0, 0, -1), "APSI")
PLANES = (AXIAL, CORONAL, SAGITTAL)


def grey_levels(hu: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    return ((hu.clip(*window) - window[0]) * (255 / (window[1] - window[0]))).astype(np.uint8)
