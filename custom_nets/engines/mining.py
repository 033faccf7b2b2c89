"""Hard negatives from whole scans."""

import numpy as np
from ignite.engine import Events

from custom_nets.ct.frames import world_to_index
from custom_nets.datasets.places import stack_by_scan
from custom_nets.detection.detector import Detector
from custom_nets.engines.trainer import Trainer
from custom_nets.findings.result import MAX_CANDIDATES


class HardNegativeMiner:
    """Searches some training scans between epochs, and has the next crops cut at the worst false positives.

    Args:
        interval: least number of steps between searches. None turns mining off.
        scans: how many whole scans each search takes, at random.
        per_scan: false positives kept of each.
    """

    def __init__(self, detector: Detector, interval: int | None, scans: int = 8, per_scan: int = 60) -> None:
        self.detector, self.interval, self.scans, self.per_scan = detector, interval, scans, per_scan

    def attach(self, trainer: Trainer) -> None:
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._mine)

    def _mine(self, trainer: Trainer) -> None:
        state, dataset = trainer.state, trainer.dataset
        if (
            not self.interval
            or state.epoch % -(-self.interval // state.epoch_length)
            or state.epoch == state.max_epochs
        ):
            return
        whole = [number for number, scan in enumerate(dataset.scans) if scan.is_whole]
        found = [np.empty((0, 5))] * len(dataset.scans)
        for number in np.random.default_rng([dataset.seed, state.epoch, state.rank]).permutation(whole)[: self.scans]:
            scan = dataset.scans[number]
            marks = world_to_index(self.detector.search(scan.volume(), MAX_CANDIDATES).spheres, scan.volume().affine)
            found[number] = marks[scan.is_negative(marks)][: self.per_scan]
        dataset.places.rounds["mined"].append(stack_by_scan(found))
