"""Pictures of the whole chest: two projections with a ring for each finding, and a finding's axial slice."""

from typing import Any

import numpy as np

from custom_nets.ct.frames import AIR_HU
from custom_nets.ct.regions import MASK_SPACING_MM, Region
from custom_nets.findings.table import Findings, Nodule
from custom_nets.reports.drawing import jpeg_url, outline_path, stored_levels
from custom_nets.reports.rings import lay_out
from custom_nets.reports.upright import Upright
from custom_nets.reports.views import CORONAL, SAGITTAL, grey_levels

PIXELS = 320
PICTURE_BYTES = 24_000
DENSEST_HU = 400
LONGEST_CHEST_MM = 450


class Chest:
    """The box that the pictures show: all of the body, and of a very long scan the part round what was searched."""

    def __init__(self, hu: Upright, searched: Region | None, findings: Findings) -> None:
        self.hu, self.searched, self.findings = hu, searched, findings
        strides = np.maximum(1, np.rint(1.3 / np.abs(hu.steps))).astype(int)
        coarse = hu.voxels[:: strides[0], :: strides[1], :: strides[2]].clip(AIR_HU, DENSEST_HU)
        self.means = [coarse.mean(axis, np.float32, keepdims=True) for axis in (1, 0)]
        self.steps = hu.steps * strides
        low, high = np.sort(hu.origin + hu.steps * [np.full(3, -0.5), np.subtract(hu.voxels.shape, 0.5)], axis=0)
        if searched is not None:
            needed = np.vstack([searched.bounds().clip(low, high), findings.centres])
            for axis, mean in enumerate(self.means):
                body = hu.origin[axis] + self.steps[axis] * np.flatnonzero(mean.max(2) > -800)
                shown = np.append(body, needed[:, axis])
                low[axis], high[axis] = max(low[axis], shown.min() - 10), min(high[axis], shown.max() + 10)
            spare = max(40, (LONGEST_CHEST_MM - np.ptp(needed[:, 2])) / 2)
            low[2], high[2] = max(low[2], needed[:, 2].min() - spare), min(high[2], needed[:, 2].max() + spare)
        self.centre, self.width = (low + high) / 2, float(round((high - low)[:2].max()))
        self.pixel = self.width / PIXELS
        self.rows = int(np.ceil(max(high[2] - low[2], self.width / 2) / self.pixel))

    def overviews(self) -> list[dict[str, Any]]:
        """Mean projections from the front and from the side, with lengths in millimetres from the top left."""
        views, height = [], round(self.rows * self.pixel, 2)
        for plane, mean in zip((CORONAL, SAGITTAL), self.means, strict=True):
            through, _, across = plane.axes
            grid = [self._along(0, PIXELS), self._along(1, PIXELS), self._along(2, self.rows)[::-1]]
            grid[through] = self.hu.origin[through : through + 1]
            (picture,) = Upright(mean, self.hu.origin, self.steps, AIR_HU).at(grid).transpose(plane.axes)
            middle = picture[self.rows // 4 : -self.rows // 4, PIXELS // 4 : -PIXELS // 4]  # clear of the room's air
            offsets = self.findings.centres - self.centre
            circles = [offsets[:, across] + self.width / 2, height / 2 - offsets[:, 2], self.findings.spheres[:, 3] / 2]
            view = {"plane": plane.name, "width": self.width, "height": height}
            view["rings"] = lay_out(np.column_stack(circles), self.width, height)
            view["url"] = jpeg_url(grey_levels(picture, (middle.min() - 100, middle.max() + 100)), PICTURE_BYTES)
            if self.searched is not None:
                shadow, origin = self.searched.mask.max(through, keepdims=True), self.searched.origin
                grid[through] = origin[through : through + 1]
                (share,) = Upright(shadow, origin, np.full(3, MASK_SPACING_MM), 0).at(grid).transpose(plane.axes)
                view["searched"] = outline_path(share, self.pixel)
            views.append(view)
        return views

    def slice_through(self, finding: Nodule) -> dict[str, Any]:
        """The whole axial slice, with the finding's place on it in millimetres from the top left."""
        hu = self.hu.at([self._along(0, PIXELS), self._along(1, PIXELS), np.array([finding.z])])[..., 0].T
        at = (finding.centre - self.centre)[:2] + self.width / 2
        view = {"width": self.width, "at": at.round(1).tolist(), "radius": finding.diameter_mm / 2}
        return view | {"url": jpeg_url(stored_levels(hu), PICTURE_BYTES)}

    def _along(self, axis: int, count: int) -> np.ndarray:
        return self.centre[axis] + self.pixel * (np.arange(count) - (count - 1) / 2)
