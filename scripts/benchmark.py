"""docs/performance.md, on an idle machine: python -m scripts.benchmark detect|training|loader|wide|paper."""

import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fire
import numpy as np
import pandas as pd
import pydicom
import SimpleITK as sitk
import torch

from custom_nets import NoduleDetector
from custom_nets.ct.scans import read_scan
from custom_nets.engines.distributed import local_device
from custom_nets.networks.runner import Runner
from custom_nets.workflows.bundles import load_config
from custom_nets.workflows.shipped import DETECTORS, shipped_bundle, shipped_root
from scripts.peer import peer_seconds_per_litre
from scripts.plain import plainly
from tests.support.label import infer, label_server

FURTHER_SCANS = 8


def seconds(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def process(*arguments: Any, module: str = "custom_nets.cli") -> tuple[float, float]:
    """A whole command's seconds and peak gigabytes."""
    start = time.perf_counter()
    # Through a small parent, since a child starts with its parent's peak.
    launcher = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, capture_output=True); "
    launcher += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    kilobytes = subprocess.check_output(
        [sys.executable, "-c", launcher, sys.executable, "-m", module, *map(str, arguments)]
    )
    return time.perf_counter() - start, int(kilobytes) * 1024 / 1e9


def copy_series(source: Path, target: Path) -> None:
    target.mkdir(parents=True)
    seriesuid = pydicom.uid.generate_uid()
    for path in source.rglob("*.dcm"):
        dataset = pydicom.dcmread(path)
        dataset.SeriesInstanceUID = seriesuid
        dataset.save_as(target / path.name)


def detect(series: str) -> None:
    """Each model from a DICOM folder to every output file, against the peer's network alone."""
    image = read_scan(series).image
    litres = math.prod(image.GetSize()) * math.prod(image.GetSpacing()) / 1e6
    peer = litres * peer_seconds_per_litre(local_device())
    print(f"{image.GetSize()}, {litres:.1f} litres, {os.cpu_count()} cores, {local_device()}. Peer: {peer:.0f} s")
    with TemporaryDirectory() as work:
        for number in range(1 + FURTHER_SCANS):
            copy_series(Path(series), Path(work, "batch", str(number)))
        for model in DETECTORS:
            one, memory = process("detect", series, "--model", model, "--out", Path(work, model, "one"))
            batch, _ = process("detect", Path(work, "batch"), "--model", model, "--out", Path(work, model, "batch"))
            further = (batch - one) / FURTHER_SCANS
            print(f"{model}: process {one:.1f} s ({peer / one:.0f}x), {memory:.1f} GB; ", end="")
            print(f"further scan {further:.1f} s ({peer / further:.0f}x)")


def training(*dataset_dirs: str, steps: int = 20) -> None:
    """Seconds a step of the default recipes, and of MSA's with plain residual blocks."""
    for name, changes in (("msa", {}), ("msa", {"network_def#layout#block": "residual"}), ("cann", {}), ("fpr", {})):
        with TemporaryDirectory() as work:
            config = load_config(
                shipped_bundle(name), "train.json", dataset_dir=list(dataset_dirs), output_dir=work, **changes
            )
            trainer, loading, learning = config.get_parsed_content("train#trainer"), [], []
            batches = iter(trainer.data_loader)
            for _ in range(steps):
                start, batch = time.perf_counter(), next(batches)
                loading.append(time.perf_counter() - start)
                learning.append(seconds(trainer._iteration, trainer, batch))
        step_time = np.median(loading) + np.median(learning)
        print(f"{name} {changes}: {step_time:.2f} s a step, loader {np.median(loading) / step_time:.0%}")


def loader(*dataset_dirs: str, samples: int = 40) -> None:
    """Crops a second that one worker cuts, and matches to anchors."""
    torch.set_num_threads(1)
    for overlays in ([], [shipped_root() / "configs/msa_paper.json"]):
        config = load_config(shipped_bundle("msa"), "train.json", overlays, dataset_dir=list(dataset_dirs))
        data, start = config.get_parsed_content("train#dataloader"), time.perf_counter()
        batch = [data.dataset[index] for index in range(samples)]
        cutting, crops = time.perf_counter() - start, samples * data.dataset.crops_per_sample
        matching = seconds(data.collate_fn, batch)
        print(f"{overlays or 'default'}: cuts {crops / cutting:.0f}, matches {crops / matching:.0f}")


def paper() -> None:
    """Seconds for one tile or batch of each paper preset, as shipped and as `plain.py` has it."""
    for name, shape in (("msa", (1, 96, 96, 96)), ("cann", (1, 96, 96, 96)), ("fpr", (9, 48, 48, 48))):
        overlay = [shipped_root() / "configs" / f"{name}_paper.json"]
        config = load_config(shipped_bundle(name), "inference.json", overlay, weights=None)
        network = config.get_parsed_content("network")
        fast, slow = Runner(), Runner(fast=False)
        ours = min(seconds(fast, network, torch.randn(shape)[:, None]) for _ in range(3))
        with plainly(network):
            plain = min(seconds(slow, network, torch.randn(shape)[:, None]) for _ in range(3))
        print(f"{name}: plain {plain:.2f} s, ours {ours:.2f} s ({plain / ours:.1f}x)")


def wide(series: str, luna16_tables: str) -> None:
    """Small and large inputs, through the command, the bundle, Python and MONAI Label."""
    image, bundle = read_scan(series).image, shipped_bundle("two_stage")
    with TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "cubes").mkdir()
        size = [round(45 / step) for step in image.GetSpacing()]
        for number in range(200):
            cube = sitk.RegionOfInterest(image, size, [90 + number % 10 * 4, 200 + number // 10 * 4, 70])
            sitk.WriteImage(cube, work / "cubes" / f"{number}.nii.gz")
        for count in (300, 700, 1200):
            spacing = [*image.GetSpacing()[:2], image.GetSpacing()[2] * image.GetSize()[2] / count]
            thin = sitk.Resample(
                image, [*image.GetSize()[:2], count], outputOrigin=image.GetOrigin(), outputSpacing=spacing
            )
            sitk.WriteImage(thin, work / f"{count}.mha")
        cases: dict[str, list[Any]] = {
            "a cube": [work / "cubes/0.nii.gz", "--lungs", "none"],
            "200 cubes": [work / "cubes", "--lungs", "none"],
            **{f"{count} slices": [work / f"{count}.mha"] for count in (300, 700, 1200)},
            "1200 slices, everything": [work / "1200.mha", "--lungs", "none"],
        }
        for name, arguments in cases.items():
            print("detect, {}: {:.1f} s, {:.1f} GB".format(name, *process("detect", *arguments, "--out", work / name)))
        options = [
            f"--config_file={bundle}/configs/inference.json",
            f"--bundle_root={bundle}",
            f"--dataset_dir={series}",
        ]
        print(
            "bundle: {:.1f} s, {:.1f} GB".format(
                *process("run", *options, f"--output_dir={work}/b", module="monai.bundle")
            )
        )
        for name, scan, lungs in (("a cube", work / "cubes/0.nii.gz", "none"), ("the series", Path(series), "auto")):
            find = NoduleDetector(lungs=lungs).detect
            print(f"Python, {name}: {min(seconds(find, scan) for _ in range(2)):.2f} s")
        (work / "studies").mkdir()
        shutil.copyfile(work / "cubes/0.nii.gz", work / "studies/cube.nii.gz")
        sitk.WriteImage(image, work / "studies/series.nii.gz")
        with label_server(work, [bundle]) as server:
            for name in ("cube", "series"):
                request = partial(infer, server, bundle.name, name, lungs_only=name == "series")
                print(f"MONAI Label, {name}: first {seconds(request):.2f} s, then {seconds(request):.2f} s")
        for copies in (1, 10):
            print(f"score, LUNA16 times {copies}: {_score(Path(luna16_tables), copies, work):.1f} s")
        print(f"--help: {process('--help')[0]:.2f} s")


def _score(tables: Path, copies: int, work: Path) -> float:
    for name in ("deeplung_predictions", "annotations", "annotations_excluded", "subsets"):
        table = pd.read_csv(tables / f"{name}.csv")
        repeated = pd.concat(table.assign(seriesuid=table.seriesuid + f".{copy}") for copy in range(copies))
        repeated.to_csv(work / f"{name}.csv", index=False)
    names = {"annotations": "annotations", "excluded": "annotations_excluded", "seriesuids": "subsets"}
    options = [f"--{option}={work / name}.csv" for option, name in names.items()]
    return process("score", work / "deeplung_predictions.csv", *options, "--out", work / "score")[0]


if __name__ == "__main__":
    torch.manual_seed(0)
    fire.Fire({"detect": detect, "training": training, "loader": loader, "paper": paper, "wide": wide})
