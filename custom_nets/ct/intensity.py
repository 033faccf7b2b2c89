"""From Hounsfield units to a network's input."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Intensity:
    """The window, and whether to blank what lies outside the lungs, as the papers do."""

    low_hu: float
    high_hu: float
    blank_outside_lungs: bool = False

    def blanked(self, hu: np.ndarray, lungs: np.ndarray | None) -> Tensor:
        """`hu` as a float32 tensor, still in Hounsfield units."""
        values = hu.astype(np.float32)
        if self.blank_outside_lungs and lungs is not None:
            values[~lungs] = self.low_hu + (self.high_hu - self.low_hu) * 170 / 255
        return torch.from_numpy(values)

    def scaled(self, hu: Tensor) -> Tensor:
        """The window mapped to -1..1, in place."""
        half_width = (self.high_hu - self.low_hu) / 2
        return hu.clamp_(self.low_hu, self.high_hu).sub_(self.low_hu + half_width).div_(half_width)
