"""Small and large inputs through each interface: python -m scripts.benchmark_interfaces SERIES LUNA16_TABLES [PART...].

The parts are commands, python, label and score. `label` needs `make test-label` first.
"""

import shutil
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fire
import numpy as np
import pandas as pd
import SimpleITK as sitk

from custom_nets import NoduleDetector
from custom_nets.ct.frames import affine_of, image_from, index_to_world
from custom_nets.ct.lungs import search_region
from custom_nets.ct.scans import read_scan
from custom_nets.findings.csv_tables import XYZ
from custom_nets.workflows.shipped import shipped_bundle
from scripts.timing import process, seconds
from tests.support.label import infer, label_server

BUNDLE = shipped_bundle("two_stage")
CUBES, CUBE_MM = 1000, 45
CROWD, CROWD_MM = 130, 8
SLICES = (300, 700, 1200)


def crowded(image: sitk.Image) -> tuple[sitk.Image, np.ndarray]:
    """The scan with balls drawn into its lungs, and their (N, 3) world centres."""
    hu, spacing = sitk.GetArrayFromImage(image).T, np.array(image.GetSpacing())
    searched = sitk.GetArrayFromImage(search_region(read_scan(image), "threshold").on_image(image)).T > 0
    reach, places = np.ceil(CROWD_MM / spacing).astype(int), np.empty((0, 3))
    radii = np.linalg.norm((np.moveaxis(np.indices(2 * reach + 1), 0, -1) - reach) * spacing, axis=-1)
    for place in np.random.default_rng(0).choice(np.argwhere(searched & (hu < -750)), 100 * CROWD):
        box = hu[tuple(map(slice, place - reach, place + reach + 1))]
        is_clear = (np.linalg.norm((places - place) * spacing, axis=1) > 2.5 * CROWD_MM).all()
        if len(places) < CROWD and is_clear and box.shape == radii.shape and box.mean() < -700:
            box[radii < CROWD_MM / 2], places = 30, np.vstack([places, place])
    return image_from(hu.T, affine_of(image)), index_to_world(places, affine_of(image))


def later(image: sitk.Image) -> sitk.Image:
    """The same chest, lying a little otherwise."""
    return sitk.Resample(image, sitk.TranslationTransform(3, (5.3, -4.1, 6.2)), defaultPixelValue=-1024)


def write_inputs(image: sitk.Image, work: Path) -> None:
    (work / "cubes").mkdir()
    size, step = [round(CUBE_MM / step) for step in image.GetSpacing()], image.GetSpacing()[2] * image.GetSize()[2]
    for number in range(CUBES):
        corner = [90 + number % 10 * 4, 200 + number // 10 % 20 * 4, 70 - number // 200 * 4]
        sitk.WriteImage(sitk.RegionOfInterest(image, size, corner), work / "cubes" / f"{number}.nii.gz")
    for count in SLICES:
        grid = {"outputOrigin": image.GetOrigin(), "outputSpacing": [*image.GetSpacing()[:2], step / count]}
        sitk.WriteImage(sitk.Resample(image, [*image.GetSize()[:2], count], **grid), work / f"{count}.mha")
    crowd, places = crowded(image)
    for name, scan in {"crowd": crowd, "crowd later": later(crowd), "later": later(image)}.items():
        sitk.WriteImage(scan, work / f"{name}.mha")
    for count in (1, CROWD):
        pd.DataFrame(places[:count], columns=XYZ).assign(seriesuid="crowd").to_csv(work / f"{count}.csv", index=False)


def commands(series: str, work: Path) -> None:
    crowd = work / "crowd.mha"
    cases: dict[str, list[Any]] = {
        "a cube": ["detect", work / "cubes/0.nii.gz", "--lungs", "none"],
        f"{CUBES} cubes": ["detect", work / "cubes", "--lungs", "none"],
        **{f"{count} slices": ["detect", work / f"{count}.mha"] for count in SLICES},
        "the last, everywhere": ["detect", work / f"{SLICES[-1]}.mha", "--lungs", "none"],
        f"{CROWD} nodules": ["detect", crowd],
        **{f"{count} marks": ["measure", crowd, "--marks", work / f"{count}.csv"] for count in (1, CROWD)},
        "the series twice": ["compare", series, work / "later.mha"],
        f"{CROWD} nodules twice": ["compare", crowd, work / "crowd later.mha"],
    }
    for name, arguments in cases.items():
        print("{}, {}: {:.1f} s, {:.1f} GB".format(arguments[0], name, *process(*arguments, "--out", work / name)))
    options = [f"--config_file={BUNDLE}/configs/inference.json", f"--bundle_root={BUNDLE}", f"--output_dir={work}/run"]
    spent = process("run", *options, f"--dataset_dir={series}", module="monai.bundle")
    print("run inference: {:.1f} s, {:.1f} GB".format(*spent))
    print(f"--help: {process('--help')[0]:.2f} s")


def python(series: str, work: Path) -> None:
    for scan, lungs in ((work / "cubes/0.nii.gz", "none"), (Path(series), "auto"), (work / "crowd.mha", "auto")):
        find = NoduleDetector(lungs=lungs).detect
        print(f"Python, {scan.name}: {min(seconds(find, scan) for _ in range(2)):.2f} s")


def label(series: str, work: Path) -> None:
    (work / "studies").mkdir()
    shutil.copyfile(work / "cubes/0.nii.gz", work / "studies/cube.nii.gz")
    sitk.WriteImage(read_scan(series).image, work / "studies/series.nii.gz")
    with label_server(work, [BUNDLE]) as server:
        for name in ("cube", "series"):
            request = partial(infer, server, BUNDLE.name, name, lungs_only=name == "series")
            print(f"MONAI Label, {name}: first {seconds(request):.2f} s, then {seconds(request):.2f} s")


def score(tables: str, work: Path) -> None:
    names = {"annotations": "annotations", "excluded": "annotations_excluded", "seriesuids": "subsets"}
    for copies in (1, 10):
        for name in ("deeplung_predictions", *names.values()):
            table = pd.read_csv(Path(tables, f"{name}.csv"))
            repeated = pd.concat(table.assign(seriesuid=table.seriesuid + f".{copy}") for copy in range(copies))
            repeated.to_csv(work / f"{name}.csv", index=False)
        options = [f"--{option}={work / name}.csv" for option, name in names.items()]
        spent = process("score", work / "deeplung_predictions.csv", *options, "--out", work / "score")
        print("score, LUNA16 times {}: {:.1f} s, {:.1f} GB".format(copies, *spent))


def main(series: str, luna16_tables: str, *parts: str) -> None:
    known = {part.__name__: part for part in (commands, python, label, score)}
    chosen = [known[name] for name in parts or known]
    with TemporaryDirectory() as work:
        if chosen != [score]:
            write_inputs(read_scan(series).image, Path(work))
        for part in chosen:
            part(luna16_tables if part is score else series, Path(work))


if __name__ == "__main__":
    fire.Fire(main)
