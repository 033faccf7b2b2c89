"""Disease drawn into a real scan on its own grid, for tests and figures. It shares no code with training's painter."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from custom_nets.ct.frames import affine_of

Shape = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""From offsets along x, y and z in millimetres to whether they lie within it."""


def ball(diameter: float) -> Shape:
    return lambda x, y, z: x**2 + y**2 + z**2 < diameter**2 / 4


def _star(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    return sum(np.abs(along) ** 0.75 for along in (x, y, z)) < 38**0.75


# Training paints lumpy ellipsoids, and lungs cut by planes. None of these is either.
UNSEEN_SHAPES: dict[str, Shape] = {
    "cube": lambda x, y, z: np.maximum(np.maximum(abs(x), abs(y)), abs(z)) < 18,
    "rod": lambda x, y, z: (np.hypot(x, y) < 13) & (abs(z) < 40),
    "dumbbell": lambda x, y, z: ball(34)(x, y, abs(z) - 15),
    "ring": lambda x, y, z: np.hypot(np.hypot(y, z) - 22, x) < 11,
    "star": _star,
    "disc": lambda x, y, z: (np.hypot(x, y) < 32) & (abs(z) < 10),
}


@dataclass
class EditedScan:
    """(Z, Y, X) Hounsfield units to change, with the world position and the LUNA16 label of each voxel."""

    original: sitk.Image
    hu: np.ndarray
    world: list[np.ndarray]
    labels: np.ndarray

    @classmethod
    def of(cls, image: sitk.Image, luna16_mask: sitk.Image) -> "EditedScan":
        """The image's axes must be the world's."""
        affine = affine_of(image)
        along = [affine[axis, 3] + affine[axis, axis] * np.arange(side) for axis, side in enumerate(image.GetSize())]
        labels = sitk.GetArrayFromImage(sitk.Resample(luna16_mask, image, interpolator=sitk.sitkNearestNeighbor))
        world = [one.astype(np.float32) for one in np.ix_(*along[::-1])[::-1]]
        return cls(image, sitk.GetArrayFromImage(image), world, labels)

    def lung(self, side: str | None = None) -> np.ndarray:
        return (self.labels == {"left": 3, "right": 4}[side]) if side else (self.labels == 3) | (self.labels == 4)

    def place(self, side: str, where: str = "within") -> np.ndarray:
        """A world point within a lung, on its outer wall, at its hilum, or beside the spine."""
        z, y, _ = np.nonzero(self.lung(side)[::2, ::2, ::2])
        row, level = 2 * int(np.percentile(y, 40 if where == "hilum" else 55)), 2 * int(np.percentile(z, 60))
        line = self.world[0].ravel()[self.lung(side)[level, row]]
        outer, inner = (line.max(), line.min()) if side == "left" else (line.min(), line.max())
        across = {"within": (outer + inner) / 2, "wall": 0.85 * outer + 0.15 * inner, "hilum": inner, "spine": inner}[
            where
        ]
        return np.array([across, self.world[1].ravel()[row], self.world[2].ravel()[level]], float)

    def within(self, shape: Shape, centre: np.ndarray) -> np.ndarray:
        return shape(*(along - np.float32(at) for along, at in zip(self.world, centre, strict=True)))

    def fill(self, where: np.ndarray, hu: float = 35) -> float:
        """Put noisy tissue there, and return the diameter of a sphere of the lung that it took."""
        self.hu[where] = np.random.default_rng(0).normal(hu, 15, where.sum())
        return float(np.cbrt(6 / np.pi * (where & self.lung()).sum() * np.prod(self.original.GetSpacing())))

    def shift_lung(self, where: np.ndarray, to_hu: float) -> None:
        """Bring the lung's usual value to `to_hu`, and leave its vessels at theirs."""
        values = self.hu[where].astype(np.float32)
        self.hu[where] = np.where(values < 0, values * to_hu / np.median(values), values)

    @property
    def image(self) -> sitk.Image:
        image = sitk.GetImageFromArray(self.hu)
        image.CopyInformation(self.original)
        return image
