"""A data list's item, ready to be cropped."""

import logging
import math
from pathlib import Path

import numpy as np

from custom_nets.ct.frames import Volume, boxes_to_spheres, world_to_index
from custom_nets.ct.lungs import to_volume
from custom_nets.ct.scans import read_scan
from custom_nets.ct.spheres import contains, diameters
from custom_nets.datasets.datalist import Item

logger = logging.getLogger(__name__)

CLEARANCE_MM = 3


class LabelledScan:
    """A volume and its findings, from an item of `prepare` or of MONAI Label.

    Attributes:
        nodules, excluded, candidates: (N, 4) spheres in the volume's index frame.
        voxels: how many the volume holds.
    """

    def __init__(self, item: Item) -> None:
        self._item = item
        self._in_memory: Volume | None = None
        if Path(item["image"]).suffix == ".npy":
            self.seriesuid: str = item["seriesuid"]
        else:
            scan = read_scan(item["image"])
            self.seriesuid, self._in_memory = scan.seriesuid, to_volume(scan)
        volume = self.volume()
        self.voxels = math.prod(volume.hu.shape)
        self.nodules = world_to_index(boxes_to_spheres(item["box"]), volume.origin)
        covered = volume.covers(self.nodules[:, :3])
        if not covered.all():
            logger.warning("%s: left out %d boxes that lie outside its lungs.", self.seriesuid, (~covered).sum())
        self.nodules = self.nodules[covered]
        self.excluded, self.candidates = (
            world_to_index(np.array(item.get(key, []), float).reshape(-1, 4), volume.origin)
            for key in ("excluded", "candidates")
        )
        self.excluded[:, 3] = diameters(self.excluded)
        self.candidates = self.candidates[volume.covers(self.candidates[:, :3])]

    def volume(self) -> Volume:
        """Cached files are mapped anew each time: a thousand open maps would pass the limit on open files."""
        if self._in_memory is not None:
            return self._in_memory
        hu, lungs = (self._item[key] and np.asarray(np.load(self._item[key], "r")) for key in ("image", "lungs"))
        return Volume(hu, lungs, np.array(self._item["origin"]))

    def is_negative(self, points: np.ndarray) -> np.ndarray:
        """Which of the (N, 3+) indices are clear of every nodule and excluded finding."""
        return contains(np.concatenate([self.nodules, self.excluded]), points, CLEARANCE_MM).sum(1) == 0
