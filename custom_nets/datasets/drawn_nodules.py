"""Nodules drawn with a known edge, among vessels, walls and neighbours. They teach what soft, real cubes cannot."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from custom_nets.ct.closeups import SIDE, CloseUp

UNKNOWN = -1.0
_OFFSETS = torch.cartesian_prod(*[torch.arange(SIDE) - (SIDE - 1) / 2] * 3).T.contiguous()


class Scene:
    """What a close-up shows of a nodule at the world's origin, before any scanner blurs it.

    Shapes are (S * S * S,) depths in millimetres, positive inside.
    """

    def __init__(self, view: CloseUp, diameter_mm: float, rng: np.random.Generator) -> None:
        self.rng, self.radius, self.step = rng, diameter_mm / 2, view.step_mm
        self.points = _OFFSETS * self.step + _tensor(view.centre)[:, None]
        self.tissue_hu = rng.uniform(-40, 100)
        self.hu = torch.full((SIDE**3,), rng.uniform(-950, -720))

    def draw(self, empty: bool = False) -> tuple[Tensor, Tensor, list[float]]:
        """(S, S, S) Hounsfield units, the (S, S, S) share of each voxel that is nodule, and the ratings from 0 to 1."""
        rng, radius = self.rng, self.radius
        nodule = self._lump(np.zeros(3), radius) - 1000 * empty
        ratings = self._fill(nodule)
        for _ in range(rng.integers(6)):
            thickness = rng.uniform(0.4, 2)
            self._paint(self._vessel(radius + thickness + rng.uniform(1, 12), thickness), self.tissue_hu)
        for _ in range(rng.choice(3, p=[0.55, 0.35, 0.1]) * (not empty)):
            thickness = rng.uniform(0.4, min(0.65 * radius, 3.5))
            self._paint(self._vessel((radius + thickness) * rng.random() ** 0.4, thickness), self.tissue_hu)
        if rng.random() < 0.15:
            other = radius * rng.uniform(0.6, 1.6)
            neighbour = self._lump(self._direction() * (radius + other) * rng.uniform(0.85, 1.15), other)
            self._paint(neighbour, self.tissue_hu)
            nodule = torch.minimum(nodule, (nodule - neighbour) / 2)
        if rng.random() < 0.4:
            wall = self._wall(radius * rng.uniform(0.4, 1.1) + rng.choice([0, 0, rng.uniform(0, 8)]))
            self._paint(wall, self.tissue_hu + rng.uniform(-30, 30), over=True)
            self._paint(wall - rng.uniform(2, 15), rng.choice([-100, 40, 400]), over=True)
            nodule = torch.minimum(nodule, -wall)
        shape = (SIDE,) * 3
        share = (nodule / self.step + 0.5).clamp(0, 1)
        return self.hu.reshape(shape), share.reshape(shape), [UNKNOWN] * len(ratings) if empty else ratings

    def _fill(self, nodule: Tensor) -> list[float]:
        rng, kind = self.rng, self.rng.choice(["solid", "calcified", "hazy", "cored"], p=[0.7, 0.08, 0.11, 0.11])
        if kind in ("solid", "calcified"):
            self._paint(nodule, self.tissue_hu if kind == "solid" else rng.uniform(400, 1200))
            if self.radius > 4 and rng.random() < 0.15:  # a speck of calcium at the rim is no benign pattern
                speck = self._lump(self._direction() * self.radius * rng.uniform(0.5, 0.8), rng.uniform(0.8, 1.6))
                self._paint(torch.minimum(speck, nodule), rng.uniform(300, 900))
            if self.radius > 4 and rng.random() < 0.12:  # a cavity belongs to its nodule
                self._paint(nodule - self.radius * rng.uniform(0.2, 0.7), rng.uniform(-1000, -850), over=True)
                return [1, 0, UNKNOWN, UNKNOWN]
            return [1, float(kind == "calcified"), 0, UNKNOWN]
        self._paint(nodule, min(float(self.hu[0]) + rng.uniform(130, 400), -480))
        if kind == "hazy" or self.radius < 3:
            return [0, 0, UNKNOWN, UNKNOWN]
        core = self._lump(self._direction() * self.radius * rng.uniform(0, 0.3), self.radius * rng.uniform(0.3, 0.65))
        self._paint(torch.minimum(core, nodule), self.tissue_hu)
        return [0.5, 0, UNKNOWN, UNKNOWN]

    def _paint(self, shape: Tensor, hu: float, over: bool = False) -> None:
        painted = self.hu + (shape / min(self.step, 0.8) + 0.5).clamp(0, 1) * (float(hu) - self.hu)
        self.hu = painted if over else torch.maximum(self.hu, painted)

    def _direction(self) -> np.ndarray:
        return Rotation.random(random_state=self.rng).as_matrix()[0]

    def _distance(self, centre: np.ndarray, matrix: np.ndarray) -> Tensor:
        return (_tensor(matrix) @ (self.points - _tensor(centre)[:, None])).square().sum(0).sqrt()

    def _lump(self, centre: np.ndarray, radius: float) -> Tensor:
        """An ellipsoid with lobes."""
        rng, irregular = self.rng, self.rng.random()
        stretch = np.exp(irregular * rng.uniform(-0.3, 0.3, (3, 1)))
        waves = (_tensor(rng.normal(0, 2 / radius, (3, 3))) @ self.points + _tensor(rng.uniform(0, 7, (3, 1)))).sin()
        ellipsoid = radius - self._distance(centre, stretch * Rotation.random(random_state=rng).as_matrix())
        return ellipsoid + 0.08 * irregular * radius * waves.sum(0)

    def _vessel(self, distance: float, radius: float) -> Tensor:
        across = Rotation.random(random_state=self.rng).as_matrix()[:2]
        return radius - self._distance(across[0] * distance, across)

    def _wall(self, distance: float) -> Tensor:
        """Curved away from the nodule, as the heart is, or round it, as the ribs are."""
        direction, curve = self._direction(), self.rng.uniform(20, 150) + 2 * self.radius
        if self.rng.random() < 0.3:
            return curve - self._distance(direction * (distance + curve), np.eye(3))
        return self._distance(direction * (distance - curve), np.eye(3)) - curve


def _tensor(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
