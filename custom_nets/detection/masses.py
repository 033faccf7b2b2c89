"""The stage that turns the lung field's dense lesions into findings, one for each."""

import math
from typing import cast

import numpy as np
import SimpleITK as sitk
from monai.transforms import Transform
from scipy import ndimage

from custom_nets.ct.frames import grid_image
from custom_nets.ct.lung_field import LungField
from custom_nets.ct.regions import MASK_SPACING_MM, dilated
from custom_nets.ct.resampling import resample
from custom_nets.findings.result import Data
from custom_nets.findings.table import Findings, Nodule

MASS_MM = 30
"""Radiologists call a lesion above this size a mass. Here it is the diameter of a sphere of the same volume."""
UNMARKED_MASS_MM = 25
"""A lesion with no mark of half its width is listed from this size on, since nothing else would list all of it."""
LEAST_LESION_ML = 1.5
DENSE_ABOVE_HU = -350
VESSEL_RADIUS_MM = 3
GROWTH_STEPS = 3


class ReportMasses(Transform):
    """Adds a finding of the kind mass for each large lesion, whatever the threshold, and merges the marks in a lesion.

    In a smaller lesion, marks that overlap become one nodule.
    """

    def __call__(self, data: Data) -> Data:
        if "lung_field" not in data:
            return data
        field, findings = data["lung_field"], data["findings"]
        for box, mask in field.lesions(LEAST_LESION_ML):
            if lesion := _outlined(data["scan"].image, field, box, mask):
                findings = _merged(findings, lesion)
        return data | {"findings": findings}


def _merged(findings: Findings, lesion: Nodule) -> Findings:
    inside = [one.kind == "nodule" and _touches(lesion, one) for one in findings]
    marks, others = findings.where(inside).best_first(), findings.where(np.logical_not(inside))
    marked = (marks.column("diameter_mm") >= lesion.diameter_mm / 2).any()
    if lesion.diameter_mm >= (MASS_MM if marked else UNMARKED_MASS_MM):
        probability = max(one.probability for one in (lesion, *marks))
        return Findings((*others, lesion.with_fields(probability=probability)))
    partial = [any(_overlap(one, other) for other in marks if other is not one) for one in marks]
    if parts := marks.where(partial):  # each saw a part, so none has the place or size of the whole
        whole = {"x": lesion.x, "y": lesion.y, "z": lesion.z}
        merged = parts[0].with_fields(**whole, diameter_mm=max(lesion.diameter_mm, parts[0].diameter_mm))
        return Findings((*others, *marks.where(np.logical_not(partial)), merged))
    return findings


def _overlap(one: Nodule, other: Nodule) -> bool:
    """Marks that merely touch may be two nodules, and are left for their outlines to tell."""
    return math.dist(one.centre, other.centre) < 0.8 * (one.diameter_mm + other.diameter_mm) / 2


def _touches(lesion: Nodule, mark: Nodule) -> bool:
    """Whether the inner half of a mark reaches the outline. A nodule that lies beside a mass stays a finding."""
    outline = cast(sitk.Image, lesion.outline)
    spacing, voxels = outline.GetSpacing()[0], sitk.GetArrayViewFromImage(outline).T
    index, reach = (mark.centre - outline.GetOrigin()) / spacing, max(mark.diameter_mm / 4 / spacing, 1)
    start, stop = (np.rint(index + step).clip(0).astype(int) for step in (-reach, reach + 1))
    near = np.argwhere(voxels[tuple(map(slice, start, stop))]) + start
    return bool((np.linalg.norm(near - index, axis=1) <= reach).any())


def _outlined(image: sitk.Image, field: LungField, box: tuple[slice, ...], mask: np.ndarray) -> Nodule | None:
    """A lesion with its edge redrawn from the scan's own values, or None if nothing in it is dense.

    Against air the scan shows the edge. Against the wall, heart and hilum only the network can say where it is.
    """
    seed = np.zeros(field.lungs.shape, bool)
    seed[box] = mask
    corners = np.array([[side.start for side in box], [side.stop - 1 for side in box]])
    bounds = field.origin + MASK_SPACING_MM * (corners + np.array([[-1], [1]]) * (GROWTH_STEPS + 1))
    spacing = 1.0 if np.prod(np.ptp(bounds, axis=0)) < 100**3 else 2.0
    hu, origin = resample(image, bounds, spacing)
    grid = grid_image(hu, origin, spacing)

    def on_grid(coarse: np.ndarray) -> np.ndarray:
        share = grid_image(coarse.astype(np.float32), field.origin, MASK_SPACING_MM)
        return sitk.GetArrayFromImage(sitk.Resample(share, grid)).T > 0.5

    dense = ndimage.uniform_filter(hu, 3 if spacing == 1 else 1) > DENSE_ABOVE_HU
    core = on_grid(np.where(dilated(seed, 1), field.lesion, 0)) & dense
    if not core.any():
        return None
    steps = int(VESSEL_RADIUS_MM / spacing + 0.5)
    room = core | (dense & on_grid(dilated(seed, GROWTH_STEPS) & (field.lungs > 0)))
    labels, _ = ndimage.label(core | (room & dilated(~dilated(~room, steps), steps)))
    overlaps = np.bincount(labels[core])
    outline = ndimage.binary_fill_holes(np.isin(labels, np.flatnonzero(overlaps > 0.05 * overlaps.max())))

    voxels = np.argwhere(outline)
    middle = voxels.mean(0)
    if not outline[tuple(np.rint(middle).astype(int))]:  # as in a crescent
        middle = voxels[np.linalg.norm(voxels - middle, axis=1).argmin()]
    diameter, probability = spacing * np.cbrt(6 / np.pi * len(voxels)), np.percentile(field.lesion[box][mask], 90)
    (lesion,) = Findings.at((origin + spacing * middle).round(3), diameter.round(3), round(float(probability), 4))
    return lesion.with_fields(kind="mass", outline=grid_image(outline.astype(np.uint8), origin, spacing))
