"""Scans with lung masks, and the random crops of them on which the lung-field network is trained."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import torch
from monai.transforms import Randomizable, Transform
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from custom_nets.ct.frames import AIR_HU, grid_image, resample, world_bounds
from custom_nets.ct.image_files import read_image
from custom_nets.ct.lungs import mask_file
from custom_nets.ct.regions import MASK_SPACING_MM
from custom_nets.ct.scans import find_scans
from custom_nets.datasets.painting import Painter, smooth_noise
from custom_nets.datasets.samples import Sample, SeededDataset
from custom_nets.errors import InputError
from custom_nets.networks.lung_field import FIELD_SPACING_MM

PARTS = ("right", "left", "lesion", "unsure")


class ChestDataset(SeededDataset):
    """Each sample starts as a random scan: (X, Y, Z) HU at 3 mm, and 0 or one more than the part's place in `PARTS`.

    A scan is kept in memory once it is read, which takes about 5 MB.

    Args:
        dataset_dir: a folder with `images`, and with `masks` of the same names. Of a list, one that is named twice
            is drawn twice as often.
        labels: the values in a mask that mean each of `PARTS`. Any other value is outside the lungs.
    """

    def __init__(
        self,
        dataset_dir: str | Path | Sequence[str | Path] | None,
        labels: Mapping[str, Sequence[int]],
        transform: Callable,
        length: int,
        seed: int = 0,
    ) -> None:
        folders = [dataset_dir] if isinstance(dataset_dir, str | Path) else dataset_dir or []
        super().__init__([item for folder in folders for item in _items(Path(folder))], transform, length, seed)
        self.labels = labels
        self._read: dict[Path, Sample] = {}

    def draw(self, rng: np.random.Generator) -> Sample:
        item = self.data[int(rng.integers(len(self.data)))]
        if item["mask"] not in self._read:
            self._read[item["mask"]] = _chest(item["source"].read().image, item["mask"], self.labels)
        return self._read[item["mask"]]


def _items(folder: Path) -> list[dict[str, Any]]:
    if not ((folder / "images").is_dir() and (folder / "masks").is_dir()):
        raise InputError(f"{folder} needs a folder `images` of scans, and a folder `masks` of files named alike.")
    return [
        {"seriesuid": source.seriesuid, "source": source, "mask": mask_file(folder / "masks", source.seriesuid)}
        for source in find_scans(folder / "images")
    ]


def _chest(image: sitk.Image, mask_path: Path, labels: Mapping[str, Sequence[int]]) -> Sample:
    hu, origin = resample(image, world_bounds(image), MASK_SPACING_MM)
    mask, grid = read_image(mask_path), grid_image(hu, origin, MASK_SPACING_MM)
    values = sitk.GetArrayFromImage(sitk.Resample(mask, grid, interpolator=sitk.sitkNearestNeighbor)).T
    parts = np.select([np.isin(values, labels.get(part, [])) for part in PARTS], range(1, len(PARTS) + 1))
    if sitk.GetArrayViewFromImage(mask).any() and not np.isin(parts, (1, 2)).any():
        raise InputError(
            f"The mask {mask_path} marks no lung within its scan, by the labels {dict(labels)}. "
            "Set `labels` to the values that it uses, and check that it belongs to that scan."
        )
    return {"image": np.ascontiguousarray(hu.clip(AIR_HU, 300)), "label": np.ascontiguousarray(parts, np.uint8)}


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
        """(X, Y, Z) HU, and (4, X, Y, Z) of 0 and 1 for `PARTS`."""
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
