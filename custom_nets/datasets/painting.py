"""Painting disease into a healthy chest, at the lung-field network's 6 mm."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from custom_nets.networks.lung_field import FIELD_SPACING_MM

Random = np.random.RandomState


def smooth_noise(rng: Random, shape: tuple[int, ...], knots: int, channels: int = 1) -> Tensor:
    """(channels, X, Y, Z) noise of about unit size, with `knots` independent values along each axis."""
    coarse = torch.from_numpy(rng.standard_normal((1, channels, knots, knots, knots))).float()
    return functional.interpolate(coarse, shape, mode="trilinear", align_corners=True)[0]


def _blurred(mask: Tensor) -> Tensor:
    for axis in range(3):
        mask = sum((mask.roll(step, axis) for step in (-2, -1, 1, 2)), mask) / 5
    return mask


class Painter:
    """Changes a crop, and keeps its map of dense lesions up to date.

    Args:
        hu: (X, Y, Z) Hounsfield units.
        lungs: (2, X, Y, Z) the share of each voxel that lies in the right and in the left lung. Not both are empty.
        lesion: (X, Y, Z) the share that is lesion already.
    """

    def __init__(self, rng: Random, hu: Tensor, lungs: Tensor, lesion: Tensor) -> None:
        self.rng, self.hu, self.lungs, self.lesion = rng, hu, lungs, lesion
        self.field = lungs.sum(0)
        self.inside = (self.field > 0).nonzero()
        self.axes = torch.meshgrid(*(torch.arange(side) * FIELD_SPACING_MM for side in hu.shape), indexing="ij")
        # A mask stops short of the wall. Paint that stopped there too would leave a dark rim that gives it away.
        near = self.field[None, None]
        for kernel in ((3, 1, 1), (1, 3, 1), (1, 1, 3)):
            near = functional.max_pool3d(near, kernel, 1, tuple(side // 2 for side in kernel))
        self.reach = torch.maximum(self.field, near[0, 0] * ((-80 - hu) / rng.uniform(20, 200)).clamp_(0, 1))

    def haze(self) -> None:
        """Ground glass, up to -280 HU. It is still lung to be searched, and no lesion."""
        self._toward(self.rng.uniform(-700, -280), self._part() * (self.reach if self.rng.rand() < 0.7 else self.field))

    def emphysema(self) -> None:
        """Lung as dark as the gas in the bowel."""
        level, kept = self.rng.uniform(-1000, -930), self.rng.uniform(0, 0.7)
        share = self._part() * self.field * ((-250 - self.hu) / 300).clamp_(0, 1)
        usual = self.hu[self.field > 0].median()
        self.hu = torch.lerp(self.hu, level + kept * (self.hu - usual), share)

    def nodules(self) -> None:
        """Up to 300 nodules of about a voxel, which are the detector's to find."""
        count = int(np.exp(self.rng.uniform(0, np.log(300))))
        seeds = torch.zeros_like(self.hu)
        seeds[tuple(self.inside[self.rng.randint(len(self.inside), size=count)].T)] = 1
        for axis in range(3):
            seeds = torch.maximum(seeds, self.rng.uniform(0, 0.7) * seeds.roll(1, axis))
        self.hu = torch.lerp(self.hu, self.hu.clamp(min=20), seeds * self.field)

    def mass(self) -> None:
        """A lumpy mass of 22 to 130 mm. Some have a cavity or a halo, and some grow into the wall."""
        radius = np.exp(self.rng.uniform(np.log(11), np.log(65 if self.rng.rand() < 0.6 else 25)))
        depth = self._blob(radius, self._anywhere())
        share = self._soft(depth) * self._lung_of(depth)
        if self.rng.rand() < 0.15:
            self._toward(self.rng.uniform(-700, -400), (depth / 15 + 1).clamp(0, 1) * self.field)
        self._fill(share, torch.maximum(self.reach, (self.hu > -400).float()) if self.rng.rand() < 0.25 else None)
        if radius > 18 and self.rng.rand() < 0.12:
            cavity = ((depth - radius * self.rng.uniform(0.4, 0.7)) / FIELD_SPACING_MM).clamp_(0, 1)
            self.hu = torch.lerp(self.hu, torch.tensor(-950.0), cavity * self.field)

    def central_mass(self) -> None:
        """A mass of 36 to 90 mm at the hilum or elsewhere on a lung's inner face. Half replace what lies there."""
        side = self.rng.choice(2, p=(share := self.lungs.sum((1, 2, 3)).double().numpy()) / share.sum())
        voxels = (self.lungs[side] > 0).nonzero()
        row = voxels[self.rng.randint(len(voxels))]
        if self.rng.rand() < 0.6:
            hilum = voxels.float().mean(0) + torch.from_numpy(self.rng.normal([0, 1, 1], 3))
            row = voxels[(voxels - hilum)[:, 1:].square().sum(1).argmin()]
        across = self.lungs[side, :, row[1], row[2]].nonzero()
        place = np.array([across.min() if side else across.max(), row[1], row[2]]) + self.rng.normal(0, 1, 3)
        depth = self._blob(self.rng.uniform(18, 45), place)
        self._fill(self._soft(depth) * self._lung_of(depth), torch.ones(()) if self.rng.rand() < 0.5 else None)

    def airless(self) -> None:
        """A whole lung without air, or a lobe or wedge of one."""
        part = torch.ones_like(self.hu)
        for _ in range(self.rng.choice(3, p=[0.35, 0.4, 0.25])):
            part *= self._beyond_a_fissure()
        self._fill(part * self._lung_of(part + smooth_noise(self.rng, self.hu.shape, 2)[0] / 10))

    def _fill(self, share: Tensor, replaced: Tensor | None = None) -> None:
        """Put tissue in place of the lung's air, or of everything that lies in `replaced`."""
        texture = smooth_noise(self.rng, self.hu.shape, self.rng.randint(6, 24))[0]
        tissue = self.rng.uniform(-15, 75) + self.rng.uniform(0, 20) * texture
        if self.rng.rand() < 0.2:  # air in the bronchi, or lung that is not quite solid
            specks = torch.from_numpy(self.rng.standard_normal(self.hu.shape) - 1).float().clamp_(min=0)
            tissue -= self.rng.uniform(50, 400) * specks
        if replaced is not None:
            self.hu = torch.lerp(self.hu, tissue, share * replaced)
        else:
            self.hu = torch.lerp(
                self.hu, torch.maximum(self.hu, tissue), share * (self.reach if self.rng.rand() < 0.85 else self.field)
            )
        self.lesion = torch.maximum(self.lesion, share * self.field)

    def _toward(self, level: float, share: Tensor) -> None:
        """Raise the lung to `level`: by replacing its air, which keeps its vessels, or flatly."""
        flat = self.hu.clamp(min=level)
        usual = min(float(self.hu[self.field > 0].median()), level)
        mixed = self.hu + (-self.hu).clamp_(min=0) * (1 - level / usual)
        self.hu = torch.lerp(self.hu, flat if self.rng.rand() < 0.35 else mixed, share)

    def _part(self) -> Tensor:
        """Both lungs, one lung, a lobe or patches."""
        kind = self.rng.choice(4, p=[0.45, 0.1, 0.25, 0.2])
        if kind == 0:
            return torch.ones_like(self.hu)
        patches = smooth_noise(self.rng, self.hu.shape, self.rng.randint(5, 14))[0]
        if kind == 3:
            return (3 * patches).clamp_(0, 1)
        return self._lung_of(patches) * (1 if kind == 1 else self._beyond_a_fissure())

    def _lung_of(self, score: Tensor) -> Tensor:
        """1 except in and beside the other lung than that in which `score` is highest."""
        best = tuple(self.inside[score[tuple(self.inside.T)].argmax()])
        other = self.lungs[int(self.lungs[0][best] > self.lungs[1][best])]
        beside = torch.maximum(other.roll(1, 0), other.roll(-1, 0))
        for axis in (1, 2):
            beside = torch.maximum(beside, torch.maximum(beside.roll(1, axis), beside.roll(-1, axis)))
        return 1 - torch.maximum(other, beside * (1 - self.field))

    def _anywhere(self) -> np.ndarray:
        """The index of a random place in the lungs."""
        return self.inside[self.rng.randint(len(self.inside))].numpy() + self.rng.rand(3) - 0.5

    def _soft(self, depth: Tensor) -> Tensor:
        """The share of each voxel that lies within a surface, from its depth in millimetres."""
        return (depth / (FIELD_SPACING_MM * self.rng.uniform(1, 1.6)) + 0.5).clamp_(0, 1)

    def _offsets(self, place: np.ndarray) -> Tensor:
        """(3, X, Y, Z) millimetres from an index, along randomly turned axes."""
        offsets = torch.stack([along - FIELD_SPACING_MM * at for along, at in zip(self.axes, place, strict=True)])
        turn = torch.from_numpy(Rotation.from_quat(self.rng.standard_normal(4)).as_matrix()).float()
        return torch.tensordot(turn, offsets, 1)

    def _blob(self, radius: float, place: np.ndarray) -> Tensor:
        """About how many millimetres deep each voxel lies in a lumpy ellipsoid."""
        stretch = torch.from_numpy(np.exp(self.rng.normal(0, 0.22, (3, 1, 1, 1)))).float()
        lumps = smooth_noise(self.rng, self.hu.shape, int(np.clip(300 / radius, 5, 24)))[0]
        distance = (self._offsets(place) * stretch).square_().sum(0).sqrt_()
        depth = radius * (1 + self.rng.uniform(0, 0.35) * lumps) - distance
        if self.rng.rand() < 0.4:  # a tumour spreads along the wall, and meets it at a blunt angle
            depth += self.rng.uniform(0.3, 1.2) * radius * (0.85 - _blurred(self.field)).clamp_(-0.1, 0.5)
        return depth

    def _beyond_a_fissure(self) -> Tensor:
        bend = self.rng.uniform(0, 15) * smooth_noise(self.rng, self.hu.shape, 5)[0]
        return self._soft(self._offsets(self._anywhere())[0] + bend)
