"""A data list's item, ready to be cropped."""

import copy
import logging
from functools import lru_cache
from pathlib import Path

import numpy as np

from custom_nets.ct.frames import Volume, boxes_to_spheres, grid_affine, world_to_index
from custom_nets.ct.lungs import to_volume
from custom_nets.ct.scans import read_scan
from custom_nets.ct.spheres import contains, diameters
from custom_nets.datasets.datalist import Item

logger = logging.getLogger(__name__)

CLEARANCE_MM = 3
MIRROR_REACH_MM = 3
WHOLE_SCAN_VOXELS = 10**6


class LabelledScan:
    """A volume and its findings, from an item of `prepare` or of MONAI Label.

    Attributes:
        nodules, excluded, candidates: (N, 4) spheres in the volume's index frame.
        soft_label: (N,) the probability to teach for each nodule.
        shape: of the volume.
        is_whole: it is a scan, and no small cut-out.
    """

    def __init__(self, item: Item) -> None:
        self.item = item
        self._in_memory: Volume | None = None
        if Path(item["image"]).suffix == ".npy":
            self.seriesuid: str = item["seriesuid"]
        else:
            scan = read_scan(item["image"])
            self.seriesuid, self._in_memory = scan.seriesuid, to_volume(scan)
        volume = self.volume()
        self.shape = np.array(volume.hu.shape)
        self.is_whole = volume.hu.size > WHOLE_SCAN_VOXELS
        if not self.is_whole:
            self._in_memory = copy.deepcopy(volume)
        self.nodules = world_to_index(boxes_to_spheres(item["box"]), volume.affine)
        covered = volume.covers(self.nodules[:, :3])
        if not covered.all():
            logger.warning("%s: left out %d boxes that lie outside its lungs.", self.seriesuid, (~covered).sum())
        self.soft_label = np.array(item.get("soft_label", np.ones(len(covered))))[covered]
        self.nodules = self.nodules[covered]
        self.excluded, self.candidates = (
            world_to_index(np.array(item.get(key, []), float).reshape(-1, 4), volume.affine)
            for key in ("excluded", "candidates")
        )
        self.excluded[:, 3] = diameters(self.excluded)
        self.candidates = self.candidates[volume.covers(self.candidates[:, :3])]

    def volume(self) -> Volume:
        return _mapped(self) if self._in_memory is None else self._in_memory

    def is_inner(self, points: np.ndarray) -> np.ndarray:
        """Which of the (..., 3+) indices are clear of the edge, where a vessel and its mirror image make a blob."""
        return (np.abs(points[..., :3] - (self.shape - 1) / 2) < self.shape / 2 - MIRROR_REACH_MM).all(-1)

    def is_negative(self, points: np.ndarray, clearance: float = CLEARANCE_MM) -> np.ndarray:
        """Which of the (N, 3+) indices are clear of the edge, and of every nodule and excluded finding."""
        return self.is_inner(points) & ~contains(np.concatenate([self.nodules, self.excluded]), points, clearance).any(
            1
        )


@lru_cache(maxsize=32)  # a thousand open maps would pass the limit on open files
def _mapped(scan: LabelledScan) -> Volume:
    hu, lungs = (scan.item[key] and np.asarray(np.load(scan.item[key], "r")) for key in ("image", "lungs"))
    return Volume(hu, lungs, grid_affine(scan.item["origin"]))
