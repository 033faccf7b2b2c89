"""From Hounsfield units to a network's input."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from custom_nets.errors import InputError


@dataclass(frozen=True)
class Intensity:
    """The window, and whether to blank what lies outside the lungs, as the papers do."""

    low_hu: float
    high_hu: float
    blank_outside_lungs: bool = False

    def blanked(self, hu: np.ndarray, searched: np.ndarray | None) -> Tensor:
        """`hu` as a float32 tensor, still in Hounsfield units."""
        values = hu.astype(np.float32)
        if self.blank_outside_lungs and searched is not None:
            values[~searched] = self.low_hu + (self.high_hu - self.low_hu) * 170 / 255
        return torch.from_numpy(values)

    def check_fits(self, hu: np.ndarray) -> None:
        """An image that a transform has scaled out of the window shows the network nothing, and would look clean."""
        lowest = hu[::2, ::2, ::2].min()
        if not lowest < self.low_hu + 0.55 * (self.high_hu - self.low_hu):
            raise InputError(
                f"The detector's input has no air: its lowest value is {lowest:g}, and its window is {self.low_hu} to "
                f"{self.high_hu}. The stages before the detector must leave the image in Hounsfield units."
            )

    def scaled(self, hu: Tensor) -> Tensor:
        """The window mapped to -1..1, in place."""
        half_width = (self.high_hu - self.low_hu) / 2
        return hu.clamp_(self.low_hu, self.high_hu).sub_(self.low_hu + half_width).div_(half_width)
