"""The figures of docs/lungs.md: python -m scripts.evaluate_lung_field SAMPLE LESIONS_CSV [--bundle DIR].

Only the lung field's stages run, with no detector, so a lesion counts as found only if it is reported as a mass.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import fire
import numpy as np
import pandas as pd
import SimpleITK as sitk

from custom_nets.ct.image_files import read_image
from custom_nets.ct.scans import read_scan
from custom_nets.detection.completeness import CheckCompleteness
from custom_nets.detection.masses import ReportMasses
from custom_nets.detection.stages import ResampleLungs, apply_stages
from custom_nets.findings.csv_tables import XYZ
from custom_nets.findings.result import Data
from custom_nets.findings.table import Findings
from custom_nets.workflows.bundles import stage_of
from scripts.edited_scans import UNSEEN_SHAPES, EditedScan, ball
from scripts.prepare_chests import HELD_OUT

Examine = Callable[[Path | sitk.Image], Data]
Row = dict[str, Any]
BALLS = [(60, "wall"), (60, "hilum"), (60, "spine"), (70, "within"), (36, "wall"), (36, "within"), (44, "hilum")]


def coverage(data: Data, lung: np.ndarray) -> Row:
    searched = sitk.GetArrayFromImage(data["searched"].on_image(data["scan"].image)) > 0
    return {"lung_searched": searched[lung].mean(), "times_its_volume": searched.sum() / lung.sum()}


def real_scans(examine: Examine, sample: Path, lesions: pd.DataFrame) -> Iterator[Row]:
    """Every patient twice: cropped to the lungs at 1 mm, and whole at 3 mm."""
    for path in sorted([*sample.glob("*-scans/images/*"), *sample.glob("*-chests/images/*")]):
        name, group, data = path.name.removesuffix(".nii.gz"), path.parts[-3], examine(path)
        masses, known = data["findings"], lesions[lesions.seriesuid == name]
        at_known = np.array([(np.linalg.norm(known[XYZ] - one.centre, axis=1) < 25).any() for one in masses], bool)
        row = {
            "group": group,
            "scan": name,
            "held_out": group.startswith("val") or name in HELD_OUT,
            "known_mm": known.diameter_mm.max(),
            "found_mm": [round(one.diameter_mm) for one in masses.where(at_known)],
            "other_masses": masses.where(~at_known).spheres.round().astype(int).tolist(),
            "incomplete": " ".join(data["incomplete"])[:40],
            "cpu_s": data["cpu_s"],
        }
        if (mask := path.parents[1] / "masks" / path.name).exists():
            labels = sitk.GetArrayFromImage(read_image(mask))
            # Label 5, the trachea, has leaked over a whole lung in one of LUNA16's masks.
            row |= coverage(data, np.isin(labels, (3, 4, 5) if (labels == 5).mean() > 0.01 else (3, 4)))
        yield row


def drawn_disease(examine: Examine, image: sitk.Image, mask: sitk.Image) -> Iterator[Row]:
    cases = [(f"ball of {size} mm, {where}", ball(size), where) for size, where in BALLS]
    cases += [(name, shape, "within") for name, shape in UNSEEN_SHAPES.items()]
    for side in ("left", "right"):
        for name, shape, where in [*cases, ("filled lung", None, "within")]:
            scan = EditedScan.of(image, mask)
            drawn = scan.within(shape, scan.place(side, where)) if shape else scan.lung(side)
            diameter, data = scan.fill(drawn), examine(scan.image)
            hits = [one for one in data["findings"] if drawn[image.TransformPhysicalPointToIndex(one.centre)[::-1]]]
            error = abs(hits[0].diameter_mm / diameter - 1) if hits else np.nan
            yield {"case": name, "once": len(hits) == 1, "size_error": error, "incomplete": bool(data["incomplete"])}
    for hu in (-350, -965):
        scan = EditedScan.of(image, mask)
        scan.shift_lung(scan.lung(), hu)
        data = examine(scan.image)
        yield {"case": f"lungs at {hu} HU", "incomplete": bool(data["incomplete"]), **coverage(data, scan.lung())}


def main(sample: str, lesions_csv: str, bundle: str = "lung_field_segmentation") -> None:
    find_lungs = stage_of(bundle, device="cpu")

    def examine(source: Path | sitk.Image) -> Data:
        scan, start = read_scan(source), time.process_time()
        data = find_lungs({"scan": scan, "incomplete": [], "findings": Findings()})
        seconds = time.process_time() - start
        return apply_stages([ResampleLungs(), ReportMasses(), CheckCompleteness()], data | {"cpu_s": seconds})

    print(pd.DataFrame(real_scans(examine, Path(sample), pd.read_csv(lesions_csv))).round(3).to_string(index=False))
    rows: list[Row] = []
    for path in sorted(Path(sample).glob("val-chests/images/*")):
        rows += drawn_disease(examine, read_image(path), read_image(path.parents[1] / "masks" / path.name))
    summary = {"once": "sum", "incomplete": "sum", "size_error": "median", "lung_searched": "min"}
    cases = pd.DataFrame(rows).groupby("case", sort=False)
    print(cases.agg(summary).assign(cases=cases.size()).round(3).to_string())


if __name__ == "__main__":
    fire.Fire(main)
