"""The random crops of chests on which the lung-field network is trained."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from monai.transforms import Randomizable, Transform
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from custom_nets.ct.frames import AIR_HU
from custom_nets.ct.regions import MASK_SPACING_MM
from custom_nets.datasets.painting import Painter, smooth_noise
from custom_nets.datasets.samples import Sample
from custom_nets.networks.lung_field import FIELD_SPACING_MM


class RandChestCrop(Randomizable, Transform):
    """A warped crop at 6 mm with disease painted in, seen through a random field of view.

    `image` becomes (1, X, Y, Z) HU, and `label` the network's three maps, with -1 where a map is not known.

    Args:
        size: of the crop, in voxels.
        chances: how often, on average, each method of `Painter` is applied to a crop, in that order. At most 2.
    """

    def __init__(self, size: Sequence[int], chances: Mapping[str, float]) -> None:
        self.size, self.chances = tuple(size), chances
        along = [(torch.arange(side) - (side - 1) / 2) * FIELD_SPACING_MM for side in size]
        self.offsets = torch.stack(torch.meshgrid(*along, indexing="ij"))

    def __call__(self, data: Sample) -> Sample:
        hu, parts = self._cut(data["image"], data["label"])
        lungs, lesion, unsure = parts[:2], parts[2], parts[3] > 0
        if lungs.sum() > 100:
            painter = Painter(self.R, hu, lungs, lesion)
            for disease, chance in self.chances.items():
                for _ in range(self.R.binomial(2, chance / 2)):
                    getattr(painter, disease)()
            hu, lesion = painter.hu, painter.lesion
        hu = self._scanned(hu)
        seen = self._field_of_view()
        field = (lungs.sum(0) + parts[2]) * seen
        left = torch.where(lungs.sum(0) * seen > 0, lungs[1], -1)
        label = torch.stack([field, left, lesion * seen]).masked_fill_(unsure & seen, -1)
        return {"image": hu.masked_fill_(~seen, AIR_HU)[None], "label": label}

    def _cut(self, hu: np.ndarray, parts: np.ndarray) -> tuple[Tensor, Tensor]:
        """(X, Y, Z) HU, and (4, X, Y, Z) of 0 and 1 for `chests.PARTS`."""
        turn = Rotation.from_rotvec(self.R.normal(0, [0.08, 0.08, 0.15])).as_matrix()
        zoom = np.exp(self.R.normal(0.03, 0.12) + self.R.normal(0, 0.07, 3))
        # The heart's side helps to tell it from a mass, so mirrored chests stay rare, as they are in life.
        flips = np.where(self.R.rand(3) < [0.2, 0.05, 0.05], -1, 1)
        shape = np.array(hu.shape)
        centre = shape / 2 + shape * self.R.uniform(-1, 1, 3) * [0.17, 0.08, 0.5 if self.R.rand() < 0.4 else 0.2]
        millimetres = torch.tensordot(torch.from_numpy(turn * zoom * flips).float(), self.offsets, 1)
        millimetres += self.R.uniform(0, 9) * smooth_noise(self.R, self.size, 5, channels=3)
        index = millimetres.movedim(0, -1) / MASK_SPACING_MM + torch.from_numpy(centre).float()
        grid = (index * torch.from_numpy(2 / shape).float() - 1).flip(-1)[None]
        above_air = torch.from_numpy(hu).float().sub_(AIR_HU)[None, None]
        cut = functional.grid_sample(above_air, grid, align_corners=False)[0, 0] + AIR_HU
        nearest = (index.floor().long() + 1).movedim(-1, 0).numpy()
        values = np.pad(parts, 1).take(np.ravel_multi_index(tuple(nearest), tuple(shape + 2), mode="clip"))
        order = [2, 1, 3, 4] if flips[0] < 0 else [1, 2, 3, 4]
        return cut, torch.from_numpy(np.stack([values == part for part in order])).float()

    def _scanned(self, hu: Tensor) -> Tensor:
        """With another scanner's thick slices, calibration and noise."""
        if self.R.rand() < 0.3:
            hu = torch.lerp(hu, (hu.roll(1, 2) + hu.roll(-1, 2)) / 2, self.R.uniform(0, 0.5))
        noise = torch.from_numpy(self.R.standard_normal(self.size)).float() * self.R.exponential(12)
        return hu * self.R.normal(1, 0.02) + self.R.normal(0, 12) + noise

    def _field_of_view(self) -> Tensor:
        """(X, Y, Z) bool: all of the crop, or a slab, one side, a tight box or a small circle of it."""
        x, y, z = self.offsets
        seen = torch.ones(self.size, dtype=torch.bool)
        if self.R.rand() < 0.2:
            seen &= (z - self.R.normal(0, 40)).abs() < self.R.uniform(9, 90)
        if self.R.rand() < 0.13:
            seen &= self.R.choice([-1, 1]) * x > self.R.uniform(-25, 45)
        if self.R.rand() < 0.25:
            for along, low, high in ((x, 100, 160), (y, 65, 115)):
                seen &= (along > -self.R.uniform(low, high)) & (along < self.R.uniform(low, high))
        if self.R.rand() < 0.15:
            seen &= torch.hypot(x - self.R.normal(0, 20), y - self.R.normal(0, 15)) < self.R.uniform(70, 160)
        return seen
