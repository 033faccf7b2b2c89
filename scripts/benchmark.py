"""docs/performance.md, on an idle machine: python -m scripts.benchmark detect|stages|training|loader|paper."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fire
import numpy as np
import pydicom
import torch

from custom_nets import NoduleDetector
from custom_nets.ct.scans import find_scans, read_scan
from custom_nets.engines.distributed import local_device
from custom_nets.networks.runner import Runner
from custom_nets.workflows.bundles import load_config
from custom_nets.workflows.results import ResultsFolder
from custom_nets.workflows.shipped import DETECTORS, shipped_bundle, shipped_root
from scripts.peer import peer_seconds_per_litre
from scripts.plain import plainly
from scripts.timing import process, seconds

FURTHER_SCANS, RUNS = 8, 3


def copy_series(source: Path, target: Path) -> None:
    target.mkdir(parents=True)
    seriesuid = pydicom.uid.generate_uid()
    for path in source.rglob("*.dcm"):
        dataset = pydicom.dcmread(path)
        dataset.SeriesInstanceUID = seriesuid
        dataset.save_as(target / path.name)


def detect(series: str, *models: str) -> None:
    """Each model from a DICOM folder to every output file, against the peer's network alone."""
    image = read_scan(series).image
    litres = math.prod(image.GetSize()) * math.prod(image.GetSpacing()) / 1e6
    peer = litres * peer_seconds_per_litre(local_device())
    print(f"{image.GetSize()}, {litres:.1f} litres, {os.cpu_count()} cores, {local_device()}. Peer: {peer:.0f} s")
    with TemporaryDirectory() as work:
        for number in range(1 + FURTHER_SCANS):
            copy_series(Path(series), Path(work, "batch", str(number)))
        for model in models or DETECTORS:
            (one, memory), (batch, _) = (_detected(scans, model) for scans in (series, Path(work, "batch")))
            further = (batch - one) / FURTHER_SCANS
            print(f"{model}: process {one:.1f} s ({peer / one:.0f}x), {memory:.1f} GB; ", end="")
            print(f"further scan {further:.2f} s ({peer / further:.0f}x)")


def _detected(scans: str | Path, model: str) -> np.ndarray:
    """The median seconds and gigabytes of the command."""
    with TemporaryDirectory() as work:
        return np.median([process("detect", scans, "--model", model, "--out", f"{work}/{n}") for n in range(RUNS)], 0)


def stages(scan: str, model: str = "two_stage") -> None:
    """Where a further scan's processor time goes. Run it with OMP_NUM_THREADS=1, since a thread that waits spins."""
    detector, laps = NoduleDetector(model), dict[str, float]()

    def lap(name: str, work: Callable[..., Any], *arguments: Any) -> Any:
        start, result = time.process_time(), work(*arguments)
        laps[name] = min(laps.get(name, math.inf), time.process_time() - start)
        return result

    for _ in range(RUNS):
        with TemporaryDirectory() as work, ResultsFolder(Path(work), model, detector.model.settings) as folder:
            (source,) = folder.open(lap("headers", find_scans, scan))
            data = {"image": lap("pixels", source.read)}
            for stage in (*detector.reading, *detector.finding):
                data = lap(getattr(stage, "__qualname__", type(stage).__name__), stage, data)
            about = {"threshold": detector.model.settings["threshold"], "seen_in_training": False}
            lap("writing", folder.add, data, lap("digest", folder.fingerprint, source), about)
    print(*(f"{name}: {spent:.2f} s" for name, spent in (laps | {"All": sum(laps.values())}).items()), sep="\n")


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


if __name__ == "__main__":
    torch.manual_seed(0)
    fire.Fire({"detect": detect, "stages": stages, "training": training, "loader": loader, "paper": paper})
