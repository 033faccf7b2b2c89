"""A bundle's inference steps, run as MONAI Label runs them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from custom_nets.detection.detector import Detector

Data = dict[str, Any]


@dataclass(frozen=True)
class Pipeline:
    """Reading is apart from finding, so that a batch can read ahead."""

    preprocessing: Sequence[Callable[[Data], Data]]
    detector: Detector
    postprocessing: Sequence[Callable[[Data], Data]]

    def read(self, image: Any) -> Data:
        data = {"image": image}
        for transform in self.preprocessing:
            data = transform(data)
        return data

    def find(self, data: Data) -> Data:
        data = data | self.detector(data["image"][None])[0]
        for transform in self.postprocessing:
            data = transform(data)
        return data
