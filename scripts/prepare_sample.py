"""Prepare the unpacked LIDC-IDRI sample for training the shipped weights: prepare_sample.py SAMPLE VOLUMES_CSV WORK."""

from pathlib import Path

import fire
import numpy as np
import pandas as pd

from custom_nets.ct.frames import world_bounds
from custom_nets.ct.image_files import read_image
from custom_nets.datasets.prepare import prepare
from custom_nets.datasets.tables import SPHERE, XYZ

SAME_NODULE_MM = 4


def with_two_reader_nodules(cubes: Path, volumes: pd.DataFrame) -> pd.DataFrame:
    """The reference nodules, and the centre nodules that two readers accepted, as the mean of their own marks."""
    annotations, excluded = pd.read_csv(cubes / "annotations.csv"), pd.read_csv(cubes / "annotations_excluded.csv")
    extra = []
    for name in volumes.name[(volumes.readers >= 2) & ~volumes.name.isin(annotations.seriesuid)]:
        centre = world_bounds(read_image(cubes / "images" / f"{name}.nii.gz")).mean(0)
        marks = excluded[(excluded.seriesuid == name) & (excluded.diameter_mm > 0)]
        marks = marks[np.linalg.norm(marks[XYZ] - centre, axis=1) < SAME_NODULE_MM]
        if len(marks):
            extra.append({"seriesuid": name, **marks[SPHERE].mean()})
    return pd.concat([annotations, pd.DataFrame(extra)])


def main(sample: str, volumes_csv: str, work: str) -> None:
    volumes, out = pd.read_csv(volumes_csv), Path(work)
    out.mkdir(parents=True, exist_ok=True)
    volumes.rename(columns={"name": "seriesuid"})[["seriesuid", "patient"]].to_csv(out / "groups.csv", index=False)
    for group, members in volumes.groupby("group"):
        folder = Path(sample, str(group))
        annotations = folder / "annotations.csv"
        if group == "train-cubes":
            annotations = out / "train-cubes-annotations.csv"
            with_two_reader_nodules(folder, members).to_csv(annotations, index=False)
        failures = prepare(
            folder / "images",
            annotations,
            out / str(group),
            excluded=folder / "annotations_excluded.csv",
            lungs="none" if "cubes" in str(group) else "auto",
            groups=out / "groups.csv",
        )
        if failures:
            raise SystemExit("\n".join(failures.values()))


if __name__ == "__main__":
    fire.Fire(main)
