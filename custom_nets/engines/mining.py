"""Hard negatives from whole scans."""

import math

import numpy as np
from ignite.engine import Events

from custom_nets.ct.frames import world_to_index
from custom_nets.datasets.places import Spots
from custom_nets.datasets.samples import PlaceDataset
from custom_nets.detection.detector import Detector
from custom_nets.engines.distributed import own_share
from custom_nets.engines.trainer import Trainer
from custom_nets.findings.result import MAX_CANDIDATES


class HardNegativeMiner:
    """Searches training scans in turn between epochs, and has `dataset` cut later crops at the worst false positives.

    Args:
        interval: least number of steps between searches. None turns mining off.
        scans: how many whole scans a search takes, or more if the run would else leave some out.
        per_scan: false positives kept of each.
    """

    def __init__(
        self, detector: Detector, dataset: PlaceDataset, interval: int | None, scans: int = 8, per_scan: int = 60
    ) -> None:
        self.detector, self.dataset, self.interval = detector, dataset, interval
        self.scans, self.per_scan = scans, per_scan

    def attach(self, trainer: Trainer) -> None:
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._mine)

    def _mine(self, trainer: Trainer) -> None:
        state, scans = trainer.state, self.dataset.scans
        epochs_apart = math.ceil((self.interval or 0) / state.epoch_length)
        if not epochs_apart or state.epoch % epochs_apart or state.epoch == state.max_epochs:
            return
        whole = [number for number, scan in enumerate(scans) if scan.is_whole]
        order = np.random.default_rng(self.dataset.seed).permutation(whole).tolist()
        order = own_share(order) or order
        count = min(len(order), max(self.scans, math.ceil(len(order) / ((state.max_epochs - 1) // epochs_apart))))
        found = [np.empty((0, 4))] * len(scans)
        for turn in range(count):
            number = order[((state.epoch // epochs_apart - 1) * count + turn) % len(order)]
            volume = scans[number].volume()
            marks = world_to_index(self.detector.search(volume, MAX_CANDIDATES).spheres, volume.affine)
            found[number] = marks[scans[number].is_negative(marks)][: self.per_scan]
        self.dataset.places.rounds["mined"].append(Spots.by_scan(found))
