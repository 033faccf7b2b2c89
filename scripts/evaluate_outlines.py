"""The figures of docs/measuring.md: python -m scripts.evaluate_outlines COMMAND [--bundle FOLDER].

readers SAMPLE LIDC_SAMPLE_DIR [--part held-out]   against LIDC-IDRI's readers, from the detector's marks
phantoms                                           spheres of known volume
"""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import fire
import numpy as np
import pandas as pd
import SimpleITK as sitk
from monai.metrics import compute_roc_auc
from torch import tensor

from custom_nets import NoduleDetector
from custom_nets.ct.closeups import points_of
from custom_nets.ct.image_files import read_image
from custom_nets.findings.table import Findings, Nodule
from custom_nets.measuring.geometry import dice
from custom_nets.measuring.guidelines import DENSITIES
from custom_nets.measuring.ratings import SPICULATED, density_of
from custom_nets.workflows.measure import NoduleMeasurer
from scripts.prepare_outlines import read_readers, read_volumes
from scripts.sphere_phantom import SETTINGS, sphere_phantom

DIAMETERS_MM, SLICES_MM, REPEATS = (4, 6, 8, 12, 20, 30), (0.6, 1.25, 2, 3), 3


def readers(sample: str, source: str, part: str = "validation", bundle: str = "nodule_segmentation") -> None:
    """`part` is validation, or held-out for the training patients that the outline network never saw."""
    volumes, by_name = read_volumes(Path(source)), read_readers(Path(source)).groupby("name")
    group = {"validation": "val-cubes", "held-out": "train-cubes"}[part]
    names = volumes.name[(volumes.group == group) & ((volumes.fold == 0) | (part == "validation"))]
    reference = by_name.mean().assign(readers=by_name.size()).filter(names, axis=0)
    table = reference.join(
        pd.DataFrame(_measured(Path(sample, group), reference, bundle)).set_index("name"), how="inner"
    )
    print(f"{len(table)} nodules: {table.detected.sum()} detected, {table.dice.isna().sum()} without an outline")
    for title, rows in (("all", table), ("detected, 3+ readers", table[table.detected & (table.readers >= 3)])):
        volume, mean = rows.volume.fillna(0) / rows.volume_mm3 - 1, rows["mean"] - (rows.long_mm + rows.short_mm) / 2
        print(
            f"{title} ({len(rows)}): Dice {rows.dice.fillna(0).mean():.3f} (readers {rows.dice_others.mean():.3f}); "
            f"median volume error {volume.abs().median():.1%}, bias {volume.median():+.1%}; "
            f"mean_mm error {mean.abs().mean():.2f}, bias {mean.mean():+.2f}; "
            f"volume change on repeat {rows.change.median():.1%}, 95th percentile {rows.change.quantile(0.95):.1%}"
        )
    _print_ratings(table.dropna(subset="dice"))


def _measured(cubes: Path, reference: pd.DataFrame, bundle: str) -> Iterator[dict[str, Any]]:
    """A nodule that the detector misses is measured from its centre, as a user would mark it."""
    detector, measurer, rng = (
        NoduleDetector(lungs="none", postprocessing=[]),
        NoduleMeasurer(bundle),
        np.random.default_rng(0),
    )
    threshold = detector.config["displayable_configs#threshold"]
    for name, volume in reference.volume_mm3.items():
        image, consensus = (
            read_image(cubes / f"images/{name}.nii.gz"),
            sitk.ReadImage(cubes / f"outlines/{name}.nii.gz"),
        )
        if not len(points := points_of(consensus)):
            continue
        centre, marks = points.mean(0), detector.run_stages(image)["findings"].best_first()
        radius = math.cbrt(0.75 * volume / math.pi)
        hits = [one for one in marks if one.probability >= threshold and math.dist(one.centre, centre) < radius]
        mark = hits[0] if hits else Findings.at(centre, 0, 1)[0]
        (found,) = measurer.measure(image, [mark])
        row = {"name": name, "detected": bool(hits)}
        if found.outline is not None and found.volume_mm3:
            (again,) = measurer.measure(*_repeated(image, mark, rng))
            row |= {
                "dice": dice(found.outline, consensus),
                "change": abs((again.volume_mm3 or 0) / found.volume_mm3 - 1),
            }
            row |= {"volume": found.volume_mm3, "mean": found.mean_mm, "found": found}
        yield row


def _repeated(image: sitk.Image, mark: Nodule, rng: np.random.Generator) -> tuple[sitk.Image, list[Nodule]]:
    """The cube shifted, turned by up to 10 degrees about each axis, with 20 HU of new noise, and marked anew."""
    move = sitk.Euler3DTransform(
        mark.centre.tolist(), *np.radians(rng.uniform(-10, 10, 3)), rng.uniform(-2, 2, 3).tolist()
    )
    moved = sitk.Resample(
        sitk.Cast(image, sitk.sitkFloat32), move, sitk.sitkBSpline, useNearestNeighborExtrapolator=True
    )
    x, y, z = move.GetInverse().TransformPoint(mark.centre.tolist()) + rng.normal(0, 0.5, 3)
    return sitk.AdditiveGaussianNoise(moved, 20, seed=int(rng.integers(1, 2**31))), [mark.with_fields(x=x, y=y, z=z)]


def _print_ratings(table: pd.DataFrame) -> None:
    rated = pd.DataFrame([vars(one) for one in table.found], table.index)
    theirs, ours = (
        classes.map(DENSITIES.index).to_numpy() for classes in (table.texture.map(density_of), rated.density)
    )
    kappa = 1 - np.square(theirs - ours).mean() / np.square(theirs[:, None] - ours).mean()
    print(f"Density: quadratic kappa {kappa:.3f}", pd.crosstab(table.texture.map(density_of), rated.density), sep="\n")
    for name, truth in (("calcified", table.calcified > 0.5), ("spiculated", table.spiculation >= SPICULATED)):
        said = rated[name]
        print(
            f"{name}: {(said & truth).sum()} of {truth.sum()}, and {(said & ~truth).sum()} of {(~truth).sum()} others"
        )
    auc = compute_roc_auc(tensor(rated.suspicion.tolist()), tensor((table.malignancy > 3).tolist()))
    print(f"suspicion: mean error {(rated.suspicion - table.malignancy).abs().mean():.2f}, AUC for over 3 {auc:.3f}")


def phantoms(bundle: str = "nodule_segmentation") -> None:
    """Each sphere is scanned `REPEATS` times in each setting, with another phase, direction, noise and mark."""
    measurer, rng, rows = NoduleMeasurer(bundle), np.random.default_rng(0), []
    for seed, (diameter, slice_mm, setting, _) in enumerate(product(DIAMETERS_MM, SLICES_MM, SETTINGS, range(REPEATS))):
        image = sphere_phantom([(0, 0, 0, diameter)], slice_mm, setting, seed)
        (found,) = measurer.measure(image, [rng.normal(0, 0.5, 3)])
        volume, mean = (found.volume_mm3 or 0) / (math.pi / 6 * diameter**3) - 1, (found.mean_mm or 0) - diameter
        rows.append((diameter, slice_mm, setting, 100 * volume, mean, found.density == "solid" and not found.calcified))
    table = pd.DataFrame(rows, columns=["diameter", "slice", "setting", "volume", "mean", "solid"])
    print("Volume error, %", table.pivot_table("volume", "diameter", ["setting", "slice"]).round(), sep="\n")
    print("Error of mean_mm", table.pivot_table("mean", "diameter", "setting").round(1), sep="\n")
    variances = table.groupby(["diameter", "slice", "setting"]).volume.var().groupby(["diameter", "slice"]).mean()
    print("Deviation of the volume between repeats, %", (variances**0.5).unstack().round(1), sep="\n")
    print(f"Solid and not calcified: {table.solid.sum()} of {len(table)}")


if __name__ == "__main__":
    fire.Fire({"readers": readers, "phantoms": phantoms})
