"""Scans with lung masks, for training the lung-field network."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from custom_nets.ct.frames import AIR_HU, grid_image, world_bounds
from custom_nets.ct.image_files import read_image
from custom_nets.ct.lungs import mask_file
from custom_nets.ct.regions import MASK_SPACING_MM
from custom_nets.ct.resampling import resample
from custom_nets.ct.scans import find_scans
from custom_nets.datasets.samples import Sample, SeededDataset
from custom_nets.errors import InputError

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
