"""The stage that says why a lesion could have gone unseen."""

from collections.abc import Iterator

import numpy as np
from monai.transforms import Transform

from custom_nets.ct.frames import affine_of, world_to_index
from custom_nets.ct.location import stated_thickness, widest_uneven_gap
from custom_nets.ct.lung_field import SIDES, VOXEL_ML, LungField
from custom_nets.ct.meta_tensors import from_meta_tensor
from custom_nets.ct.regions import MASK_SPACING_MM
from custom_nets.ct.scans import Scan
from custom_nets.findings.result import Data

MAX_SLICE_MM, MAX_UNSEEN_MM = 5, 2.5
MISSING_UNDER = 0.3
"""Of the other lung's volume. A healthy left lung has 0.65 or more of the right's."""
AIRLESS_UNDER = 0.42
"""The share of air in a lung. It is about 0.85 on breathing in, and 0.6 on breathing out."""
CUT_OVER = 0.2
"""The area of a lung's cut face, over its volume to the power of 2/3. Its widest cross-section has about 0.8."""
UNSEARCHED_OVER = 0.03


class CheckCompleteness(Transform):
    """Adds a sentence to `incomplete` for thick slices, and for lung that is missing, airless, cut off or left out."""

    def __call__(self, data: Data) -> Data:
        reasons = [*data["incomplete"], *_thick_slices(data["scan"])]
        if field := data.get("lung_field"):
            reasons += [*_unseen_lung(field), *_unsearched_lung(field, data)]
        return data | {"incomplete": reasons}


def _thick_slices(scan: Scan) -> Iterator[str]:
    steps = affine_of(scan.image)[:3, :3]
    # A tilted gantry makes the step from slice to slice longer than the distance between their planes.
    apart = (1 / np.linalg.norm(np.linalg.inv(steps), axis=1)).max()
    stated, widest = stated_thickness(scan), max(apart, widest_uneven_gap(scan) or 0)
    if (thickness := max(widest, stated)) > MAX_SLICE_MM + 0.05:
        yield f"The slices are {thickness:.3g} mm thick or apart. Above {MAX_SLICE_MM} mm, small nodules go unseen."
    elif (unseen := widest - (stated or apart)) > MAX_UNSEEN_MM + 0.05:
        yield f"Up to {unseen:.3g} mm between two slices is in neither, and could hide a small nodule."


def _unseen_lung(field: LungField) -> Iterator[str]:
    lungs, faces = {name: field.lungs == label for label, name in SIDES.items()}, field.cut_faces()
    largest = max(lung.sum() for lung in lungs.values())
    cut = []
    for name, lung in lungs.items():
        if lung.sum() < MISSING_UNDER * largest:
            yield f"The {name} lung is missing, collapsed or out of view: {lung.sum() * VOXEL_ML:.0f} mL were seen."
            continue
        air = (field.hu[lung] / -1000).clip(0, 1).mean()
        if air < AIRLESS_UNDER:
            yield f"The {name} lung is largely airless ({air:.0%} air), which can hide a lesion."
        if (faces & lung).sum() > CUT_OVER * lung.sum() ** (2 / 3):
            cut.append(name)
    if cut:
        which = f"The {cut[0]} lung is" if len(cut) == 1 else "Both lungs are"
        yield f"{which} cut short by the edge of the scan. What lies beyond was not searched."


def _unsearched_lung(field: LungField, data: Data) -> Iterator[str]:
    """What a mask or a cropping transform has kept from the detector. Masses are reported wherever they lie."""
    volume, searched = from_meta_tensor(data["image"], None), data["searched"]
    coarse = (slice(None, None, 2),) * 3
    for label, name in SIDES.items():
        voxels = np.argwhere((field.lungs[coarse] == label) & (field.lesion[coarse] < 0.5))
        points = field.origin + 2 * MASK_SPACING_MM * voxels
        left_out = ~(volume.covers(world_to_index(points, volume.affine)) & (not searched or searched.covers(points)))
        if left_out.sum() > UNSEARCHED_OVER * len(points):
            yield (
                f"Part of the {name} lung was not searched: {left_out.mean():.0%} of it lies outside the mask or crop."
            )
