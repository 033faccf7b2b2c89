"""The cube in which the outline network sees one nodule, for training and for measuring alike."""

import math
from dataclasses import dataclass, field

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from custom_nets.ct.frames import affine_of

SIDE = 32
WINDOW_HU = (-1024, 300)
FIRST_SPAN_MM = 14.0
"""The span that is assumed before anything is known of a nodule."""


@dataclass(frozen=True)
class CloseUp:
    """A cube of `SIDE` voxels round the world point `centre`, wide enough for a nodule of `span_mm`.

    Attributes:
        pose: (3, 3) rotation and flips from the cube's axes to the world's.
    """

    centre: np.ndarray
    span_mm: float = FIRST_SPAN_MM
    pose: np.ndarray = field(default_factory=lambda: np.eye(3))

    @property
    def step_mm(self) -> float:
        return (1.8 * self.span_mm + 10) / SIDE

    @property
    def origin(self) -> np.ndarray:
        """The world position of the first voxel."""
        return self.centre - self.pose.sum(1) * self.step_mm * (SIDE - 1) / 2

    def cut(self, image: sitk.Image) -> Tensor:
        """(S, S, S) of an image on any grid, whose edge is drawn out."""
        cube = sitk.Resample(
            image,
            (SIDE,) * 3,
            outputOrigin=self.origin.tolist(),
            outputSpacing=(self.step_mm,) * 3,
            outputDirection=self.pose.ravel().tolist(),
            outputPixelType=sitk.sitkFloat32,
            useNearestNeighborExtrapolator=True,
        )
        return torch.from_numpy(sitk.GetArrayFromImage(cube).T)

    def network_input(self, hu: Tensor) -> Tensor:
        """(2, S, S, S): the window mapped to -1..1, and the logarithm of the voxel's size."""
        low, high = WINDOW_HU
        scaled = (hu.clamp(low, high) - low) * (2 / (high - low)) - 1
        return torch.stack([scaled, torch.full_like(scaled, math.log(self.step_mm))])


def points_of(mask: sitk.Image) -> np.ndarray:
    """(N, 3) world positions of a mask's voxels."""
    affine = affine_of(mask)
    return np.argwhere(sitk.GetArrayViewFromImage(mask))[:, ::-1] @ affine[:3, :3].T + affine[:3, 3]


def span_of(points: np.ndarray) -> float:
    """The diameter of a ball whose points spread as these (N, 3) do. A long nodule spans more than its volume says."""
    return 2 * math.sqrt(5 / 3 * points.var(0).sum())
