"""Prepare the sample's outlined cubes: python -m scripts.prepare_outlines SAMPLE LIDC_SAMPLE_DIR WORK."""

from pathlib import Path
from typing import Any

import fire
import pandas as pd
import SimpleITK as sitk

from custom_nets.ct.closeups import points_of
from custom_nets.ct.image_files import read_image, write_image
from custom_nets.datasets.prepare import prepare
from custom_nets.findings.csv_tables import XYZ
from custom_nets.measuring.geometry import largest_part, like

BENIGN_CALCIUM = (1, 2, 3, 5)
HELD_OUT = 6
"""Training patients whose number is a multiple of this form fold 0, on which density and calibration are judged."""


def read_volumes(source: Path) -> pd.DataFrame:
    volumes = pd.read_csv(source / "volumes.csv")
    return volumes.assign(fold=volumes.patient.str[-4:].astype(int) % HELD_OUT)


def read_readers(source: Path) -> pd.DataFrame:
    readers = pd.read_csv(source / "readers.csv")
    return readers.assign(calcified=readers.calcification.isin(BENIGN_CALCIUM).astype(int))


def main(sample: str, source: str, work: str) -> None:
    cubes, out, readers, centres = Path(sample, "train-cubes"), Path(work), read_readers(Path(source)), {}
    for name in readers.name.unique():
        path = cubes / "outlines" / f"{name}.nii.gz"
        if path.exists() and (mask := sitk.GetArrayFromImage(outline := read_image(path, is_mask=True)) > 0).any():
            # Where readers disagreed, a consensus can fall into parts, and each would be taken for a nodule.
            write_image(whole := like(outline, largest_part(mask)), out / "masks" / f"{name}.mha")
            centres[name] = points_of(whole).mean(0)
    ratings = readers.join(pd.DataFrame(centres, XYZ).T, on="name", how="inner")
    for name, table in (("ratings", ratings), ("groups", read_volumes(Path(source)))):
        table.rename(columns={"name": "seriesuid"}).to_csv(out / f"{name}.csv", index=False)
    tables: dict[str, Any] = {"groups": out / "groups.csv", "ratings": out / "ratings.csv"}
    if failures := prepare(cubes / "images", out / "masks", out / "outlined-cubes", lungs="none", **tables):
        raise SystemExit("\n".join(failures.values()))


if __name__ == "__main__":
    fire.Fire(main)
