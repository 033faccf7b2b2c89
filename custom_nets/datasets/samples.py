"""The data set of the detectors and the classifier: random places in labelled scans, for a transform to crop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from monai.data import Dataset
from torch import Tensor

from custom_nets.datasets.datalist import Item
from custom_nets.datasets.labelled_scan import LabelledScan
from custom_nets.datasets.places import Negative, PlaceSampler, Shares, Spots, random_tissue

Sample = dict[str, Any]


@dataclass(frozen=True)
class Sampling:
    """What an epoch is made of.

    Attributes:
        crop_size: side of a crop in voxels.
        shares: where crops are cut.
        crops_per_scan: if given, an epoch has this many crops for each training scan, whatever `steps_per_epoch` is.
        mosaic: a detector's sample is this many crops along each side. Alone, a small crop is nearly all edge,
            and the network would then behave otherwise in a whole scan.
    """

    crop_size: int
    shares: Shares
    crops_per_scan: int | None = None
    mosaic: int = 1


class SeededDataset(Dataset):
    """Random samples that are the same for a given seed, epoch and index, whatever the number of workers.

    A subclass draws each sample with the generator that it is given. MONAI's random transforms are seeded from it too.
    """

    def __init__(self, data: list[Item], transform: Callable | None, length: int, seed: int = 0) -> None:
        super().__init__(data, transform)
        self.length, self.seed = length if data else 0, seed
        self._epoch = torch.zeros((), dtype=torch.long).share_memory_()  # so that lasting workers follow it
        self._transform_state = np.random.RandomState()

    def __len__(self) -> int:
        return self.length

    def set_epoch(self, epoch: int) -> None:
        self._epoch.fill_(epoch)

    def draw(self, rng: np.random.Generator) -> Sample:
        raise NotImplementedError

    def _transform(self, index: int) -> Sample:
        if index >= self.length:
            raise IndexError(index)
        rng = np.random.default_rng([self.seed, int(self._epoch), index])
        self._transform_state.seed(rng.integers(2**32))
        return self.transform.set_random_state(state=self._transform_state)(self.draw(rng))


class PlaceDataset(SeededDataset):
    """Each sample starts as the `places` of its crops, and the generator `rng` to pose them with.

    Args:
        length: samples an epoch, unless `sampling` sets it.
        negative: chooses a random place without a nodule in a scan.
    """

    def __init__(
        self,
        data: list[Item],
        transform: Callable | None,
        sampling: Sampling,
        length: int,
        negative: Negative = random_tissue,
        seed: int = 0,
    ) -> None:
        self.crops_per_sample = sampling.mosaic**3
        if sampling.crops_per_scan:
            length = math.ceil(len(data) * sampling.crops_per_scan / self.crops_per_sample)
        super().__init__(data, transform, length, seed)
        self.scans = [LabelledScan(item) for item in data]
        self.places = PlaceSampler(self.scans, sampling.shares, negative)

    def draw(self, rng: np.random.Generator) -> Sample:
        return {"places": [self.places.draw(rng) for _ in range(self.crops_per_sample)], "rng": rng}

    def state_dict(self) -> dict[str, list[dict[str, Tensor]]]:
        """The false marks that it remembers."""
        return {
            origin: [{name: torch.from_numpy(values) for name, values in vars(spots).items()} for spots in rounds]
            for origin, rounds in self.places.rounds.items()
        }

    def load_state_dict(self, state: dict[str, list[dict[str, Tensor]]]) -> None:
        for origin, rounds in state.items():
            self.places.rounds[origin].extend(Spots(one["numbers"].numpy(), one["spheres"].numpy()) for one in rounds)
