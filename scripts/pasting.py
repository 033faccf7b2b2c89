"""Real nodules pasted into the whole training scans.

The sample's nodules come from hundreds of patients and most of its false marks from seven. Pasting keeps a network from
telling the two apart by the patient. Only density above the donor's own lung is added, so there is no seam.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from custom_nets.ct.frames import Volume, index_to_world
from custom_nets.ct.image_files import read_image
from custom_nets.ct.spheres import contains
from custom_nets.datasets.labelled_scan import LabelledScan

REACH = 14
MAX_DIAMETER_MM = 18
MIN_SOFT_LABEL = 0.9
PER_SCAN = 70
TISSUE_HU, DENSE_HU, BARE_AIR_HU = 50, -500, -950
MAX_DENSE_SHARE = 0.2


@dataclass(frozen=True)
class Donor:
    """A nodule in a box of 2 REACH + 1 voxels a side.

    Attributes:
        filling: each voxel's share of soft tissue, as against lung. Calcium is above 1.
        outline: the voxels within the readers' outline.
        row: its centre from the box's middle, its diameter and its soft label.
    """

    filling: np.ndarray
    outline: np.ndarray
    row: np.ndarray


def _box(middle: np.ndarray) -> tuple[slice, ...]:
    return tuple(slice(at - REACH, at + REACH + 1) for at in middle)


def donor(cube: LabelledScan, masks: Path) -> Donor | None:
    """A cube's nodule, unless it is doubtful, large, or so attached that it would bring the chest wall along."""
    if not len(cube.nodules) or cube.soft_label[0] < MIN_SOFT_LABEL or cube.nodules[0, 3] > MAX_DIAMETER_MM:
        return None
    middle = np.rint(cube.nodules[0, :3]).astype(int)
    mask = sitk.GetArrayFromImage(read_image(masks / f"{cube.seriesuid}.nii.gz")).T > 0
    if (middle < REACH).any() or (middle + REACH >= cube.shape).any() or mask.shape != tuple(cube.shape):
        return None
    hu, outline = cube.volume().hu[_box(middle)], mask[_box(middle)]
    distance = ndimage.distance_transform_edt(~outline)
    around = hu[(distance > 1.5) & (distance < 3.5)]
    if not outline.any() or (around > DENSE_HU).mean() > MAX_DENSE_SHARE:
        return None
    lung = np.median(around)
    filling = ((hu - lung) / (TISSUE_HU - lung)).clip(0) * ((3 - distance) / 1.5).clip(0, 1)
    return Donor(filling, outline, np.append(cube.nodules[0] - [*middle, 0], cube.soft_label[0]))


def pasted(scan: LabelledScan, donors: list[Donor], rng: np.random.Generator) -> tuple[Volume, np.ndarray]:
    """The scan with more nodules, and all of its nodules as rows of world x, y, z, diameter and soft label."""
    volume, rows = scan.volume(), np.column_stack([scan.nodules, scan.soft_label])
    hu = volume.hu.copy()
    while len(rows) < PER_SCAN:
        middle, given = rng.integers(REACH, scan.shape - REACH), donors[rng.integers(len(donors))]
        place, taken = hu[_box(middle)], np.concatenate([rows[:, :4], scan.excluded])
        covered = place[given.outline]
        in_lung = (covered > DENSE_HU).mean() < MAX_DENSE_SHARE and (covered < BARE_AIR_HU).mean() < 0.7
        if in_lung and volume.covers(middle[None])[0] and not contains(taken, middle[None], MAX_DIAMETER_MM).any():
            place += np.rint(given.filling * (TISSUE_HU - place).clip(0)).astype(hu.dtype)
            rows = np.vstack([rows, given.row + np.append(middle, [0, 0])])
    return replace(volume, hu=hu), np.column_stack([index_to_world(rows[:, :4], volume.affine), rows[:, 4]])
