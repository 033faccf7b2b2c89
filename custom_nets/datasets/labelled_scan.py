"""A data list's item, ready to be cropped."""

import logging
from functools import lru_cache
from pathlib import Path
from typing import Literal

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
        self._unprepared: Volume | None = None
        if Path(item["image"]).suffix == ".npy":
            self.seriesuid: str = item["seriesuid"]
        else:
            scan = read_scan(item["image"])
            self.seriesuid, self._unprepared = scan.seriesuid, to_volume(scan)
        volume = self._unprepared or _mapped(self)
        self.shape = np.array(volume.hu.shape)
        self.is_whole = volume.hu.size > WHOLE_SCAN_VOXELS
        boxes = np.array(item["box"], float).reshape(-1, 6)
        self.nodules = world_to_index(boxes_to_spheres(boxes), volume.affine)
        drawn = (boxes[:, 3:] > 0).all(1)  # Slicer's plug-in also submits an ROI that was never placed
        kept = drawn & volume.covers(self.nodules[:, :3])
        if outside := (drawn & ~kept).sum():
            logger.warning("%s: left out %d boxes that lie outside its lungs.", self.seriesuid, outside)
        self.soft_label = np.array(item.get("soft_label", np.ones(len(kept))))[kept]
        self.nodules = self.nodules[kept]
        self.excluded, self.candidates = (
            world_to_index(np.array(item.get(key, []), float).reshape(-1, 4), volume.affine)
            for key in ("excluded", "candidates")
        )
        self.excluded[:, 3] = diameters(self.excluded)
        self.candidates = self.candidates[volume.covers(self.candidates[:, :3])]

    def volume(self) -> Volume:
        return self._unprepared or (_mapped if self.is_whole else _loaded)(self)

    def is_inner(self, points: np.ndarray) -> np.ndarray:
        """Which of the (..., 3+) indices are clear of the edge, where a vessel and its mirror image make a blob."""
        return (np.abs(points[..., :3] - (self.shape - 1) / 2) < self.shape / 2 - MIRROR_REACH_MM).all(-1)

    def is_negative(self, points: np.ndarray, clearance: float = CLEARANCE_MM) -> np.ndarray:
        """Which of the (N, 3+) indices are clear of the edge, and of every nodule and excluded finding."""
        findings = np.concatenate([self.nodules, self.excluded])
        return self.is_inner(points) & ~contains(findings, points, clearance).any(1)


def _read(item: Item, mmap_mode: Literal["r"] | None) -> Volume:
    hu, searched = (item[key] and np.asarray(np.load(item[key], mmap_mode)) for key in ("image", "lungs"))
    return Volume(hu, searched, grid_affine(item["origin"]))


@lru_cache(maxsize=32)  # a thousand open maps would pass the limit on open files
def _mapped(scan: LabelledScan) -> Volume:
    return _read(scan.item, "r")


@lru_cache(maxsize=1500)  # cut-outs are drawn too often to be opened each time
def _loaded(scan: LabelledScan) -> Volume:
    return _read(scan.item, None)
