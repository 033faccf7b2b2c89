"""Prepare the unpacked LIDC-IDRI sample for training: python -m scripts.prepare_sample SAMPLE VOLUMES_CSV WORK."""

from pathlib import Path

import fire
import numpy as np
import pandas as pd
import SimpleITK as sitk

from custom_nets.ct.frames import grid_image, world_bounds
from custom_nets.ct.image_files import read_image
from custom_nets.datasets.datalist import read_items
from custom_nets.datasets.labelled_scan import LabelledScan
from custom_nets.datasets.prepare import prepare
from custom_nets.findings.csv_tables import SPHERE, XYZ
from scripts.pasting import donor, pasted

SAME_NODULE_MM = 4
SOFT_LABEL_BY_READERS = {1: 0.4, 2: 0.65, 3: 0.9, 4: 1.0}


def graded_nodules(cubes: Path, volumes: pd.DataFrame) -> pd.DataFrame:
    """The reference nodules, and the other cubes' centre nodules as the mean of their readers' own marks."""
    reference, excluded = pd.read_csv(cubes / "annotations.csv"), pd.read_csv(cubes / "annotations_excluded.csv")
    lesser = []
    for name in volumes.name[~volumes.name.isin(reference.seriesuid)]:
        centre = world_bounds(read_image(cubes / "images" / f"{name}.nii.gz")).mean(0)
        marks = excluded[(excluded.seriesuid == name) & (excluded.diameter_mm > 0)]
        marks = marks[np.linalg.norm(marks[XYZ] - centre, axis=1) < SAME_NODULE_MM]
        if len(marks):
            lesser.append({"seriesuid": name, **marks[SPHERE].mean()})
    nodules = pd.concat([reference, pd.DataFrame(lesser)], ignore_index=True)
    # The count of readers is approximate, and LUNA16's table decides which had three.
    readers = nodules.seriesuid.map(volumes.set_index("name").readers).fillna(1)
    readers = readers.clip(lower=3).where(nodules.index < len(reference), readers.clip(upper=2))
    return nodules.assign(soft_label=readers.map(SOFT_LABEL_BY_READERS))


def write_pasted_scans(scans: Path, sample: Path, work: Path, folder: Path) -> None:
    """Lay out a copy of a folder of scans that `work` holds prepared, with nodules pasted in."""
    cubes = map(LabelledScan, read_items(work / "train-cubes"))
    donors = [found for cube in cubes if (found := donor(cube, sample / "train-cubes/masks"))]
    (folder / "images").mkdir(parents=True)
    rng, tables = np.random.default_rng(0), []
    for scan in map(LabelledScan, read_items(work / scans.name)):
        (volume, rows), name = pasted(scan, donors, rng), f"{scan.seriesuid}-pasted"
        sitk.WriteImage(grid_image(volume.hu, volume.origin), folder / "images" / f"{name}.mha")
        tables.append(pd.DataFrame(rows, columns=[*SPHERE, "soft_label"]).assign(seriesuid=name))
    pd.concat(tables).to_csv(folder / "annotations.csv", index=False)
    excluded = pd.read_csv(scans / "annotations_excluded.csv")
    excluded.assign(seriesuid=excluded.seriesuid + "-pasted").to_csv(folder / "annotations_excluded.csv", index=False)


def prepare_group(folder: Path, work: Path, annotations: Path | None = None, lungs: str = "threshold") -> None:
    failures = prepare(
        folder / "images",
        annotations or folder / "annotations.csv",
        work / folder.name,
        excluded=folder / "annotations_excluded.csv",
        lungs="none" if "cubes" in folder.name else lungs,
        groups=work / "groups.csv",
    )
    if failures:
        raise SystemExit("\n".join(failures.values()))


def main(sample: str, volumes_csv: str, work: str) -> None:
    volumes, source, out = pd.read_csv(volumes_csv), Path(sample), Path(work)
    out.mkdir(parents=True, exist_ok=True)
    unlabelled = [path.name.removesuffix(".nii.gz") for path in (source / "unlabelled-scans/images").iterdir()]
    groups = pd.DataFrame({"seriesuid": [*volumes.name, *unlabelled], "patient": [*volumes.patient, *unlabelled]})
    pd.concat([groups, groups.assign(seriesuid=groups.seriesuid + "-pasted")]).to_csv(out / "groups.csv", index=False)
    graded = graded_nodules(source / "train-cubes", volumes[volumes.group == "train-cubes"])
    graded.to_csv(out / "graded.csv", index=False)
    prepare_group(source / "train-cubes", out, out / "graded.csv")
    for group in ("train-scans", "val-cubes", "val-scans"):
        prepare_group(source / group, out)
    write_pasted_scans(source / "train-scans", source, out, out / "made/pasted-scans")
    prepare_group(out / "made/pasted-scans", out)


if __name__ == "__main__":
    fire.Fire(main)
