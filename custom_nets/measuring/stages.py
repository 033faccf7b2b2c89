"""Measuring as stages of a bundle's config."""

import numpy as np
import SimpleITK as sitk
from monai.transforms import Transform
from torch import Tensor, nn

from custom_nets.ct.closeups import points_of
from custom_nets.ct.frames import grid_image, world_bounds
from custom_nets.ct.resampling import resample
from custom_nets.errors import InputError
from custom_nets.findings.result import Data
from custom_nets.findings.table import Findings, Nodule
from custom_nets.measuring.categories import with_density
from custom_nets.measuring.geometry import sizes
from custom_nets.measuring.outlining import Outlined, outline_marks
from custom_nets.measuring.ratings import rated, values_within
from custom_nets.measuring.touching import separated
from custom_nets.networks.runner import Runner

MASS_VOXEL_MM = 2.0


class MeasureNodules(Transform):
    """Outlines, measures, rates and categorises each of `findings` in the `scan`.

    A finding where the network sees no nodule stays as it is, unmeasured. Of two on one nodule, the first stays.
    """

    def __init__(self, network: nn.Module, fast: bool = True) -> None:
        self.network, self.runner = network, Runner(fast)

    def answer(self, close_ups: Tensor) -> Tensor:
        """The network's logits."""
        return self.runner(self.network, close_ups)

    def __call__(self, data: Data) -> Data:
        image, findings = data["scan"].image, list(data["findings"])
        places = [place for place, one in enumerate(findings) if one.kind != "mass"]
        marks = Findings(findings[place] for place in places).spheres
        found, repeats = separated(outline_marks(self.answer, image, marks))
        outlined, dropped = dict(zip(places, found, strict=True)), {places[index] for index in repeats}
        measured = (
            _nodule(one, image, outlined[place]) if place in outlined else _mass(one, image)
            for place, one in enumerate(findings)
            if place not in dropped
        )
        return data | {"findings": Findings(with_density(one, one.density) for one in measured)}


class LeaveOutSmall(Transform):
    """Moves the nodules whose `mean_mm` is under `min_mm` to `too_small`. Masses and unmeasured findings stay."""

    def __init__(self, min_mm: float = 0) -> None:
        self.min_mm = float(min_mm)  # a viewer may send text
        if not 0 <= self.min_mm < np.inf:
            raise InputError(f"The least size must be 0 mm or more, not {min_mm}.")

    def __call__(self, data: Data) -> Data:
        findings = data["findings"]
        small = [one.kind != "mass" and one.mean_mm is not None and one.mean_mm < self.min_mm for one in findings]
        return data | {"findings": findings.where(np.logical_not(small)), "too_small": findings.where(small)}


def _nodule(nodule: Nodule, image: sitk.Image, found: Outlined | None) -> Nodule:
    if found is None:
        return nodule
    outline, hu = found.outline, values_within(found.outline, image)
    x, y, z = points_of(outline).mean(0).round(3)
    fields = sizes(outline, found.extent) | rated(outline, hu, found.ratings)
    return nodule.with_fields(x=x, y=y, z=z, outline=outline, mean_hu=float(round(hu.mean())), **fields)


def _mass(mass: Nodule, image: sitk.Image) -> Nodule:
    """It keeps its own outline, which is measured on a grid along the LPS axes."""
    if mass.outline is None:
        return mass
    shares, origin = resample(mass.outline, world_bounds(mass.outline), MASS_VOXEL_MM, 0, np.float32)
    outline = grid_image((shares >= 0.5).astype(np.uint8), origin, MASS_VOXEL_MM)
    return mass.with_fields(mean_hu=float(round(values_within(outline, image).mean())), **sizes(outline))
