"""Trains and detects with every bundle on a device, and compares with the CPU: python -m scripts.check_gpu [DEVICE].

It makes its own phantoms, and exits with an error if anything disagrees.
"""

import math
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import fire
import torch

from custom_nets import NoduleDetector
from custom_nets.datasets.phantom import chest_phantom
from custom_nets.workflows.bundles import WEIGHTS
from custom_nets.workflows.shipped import BUNDLE_NAMES, DETECTORS, shipped_bundle
from tests.support.datasets import dataset_for
from tests.support.running import trainer_of

MAX_LOSS_ERROR, MAX_SHIFT_MM, MAX_PROBABILITY_ERROR, MAX_VOLUME_ERROR = 0.05, 0.5, 0.05, 0.05


def trains_alike(name: str, device: str, steps: int, work: Path) -> bool:
    """From the shipped weights: the loss of one batch on both devices, and then a short run on the one."""
    start = {"initial_weights": str(shipped_bundle(name) / WEIGHTS), "learning_rate": 1e-4}
    trainer = trainer_of(name, dataset_for(name, work), work / "run", device=device, steps_per_epoch=steps, **start)
    batch, losses = next(iter(trainer.data_loader)), []
    with torch.no_grad():
        images, targets = trainer.prepare_batch(batch, "cpu", False)
        losses.append(trainer.loss_function(trainer.network.cpu().eval()(images), targets).item())
        images, targets = trainer.prepare_batch(batch, device, False)
        losses.append(trainer.loss_function(trainer.inferer(images, trainer.network.to(device)), targets).item())
    began = time.perf_counter()
    trainer.run()
    seconds = time.perf_counter() - began
    print(f"{name}: loss {losses[1]:.4f} against {losses[0]:.4f} on the CPU; {steps} steps in {seconds:.1f} s")
    return math.isclose(*losses, rel_tol=MAX_LOSS_ERROR, abs_tol=0.01)


def detects_alike(name: str, device: str) -> bool:
    """The lung field and the outlines are stages of each detector, so they are compared too."""
    image, detector = chest_phantom(), NoduleDetector(name, device=device)
    expected, found = NoduleDetector(name, device="cpu", fast=False).detect(image), detector.detect(image)
    began = time.perf_counter()
    detector.detect(image)
    print(f"{name}: {len(found)} findings against {len(expected)} on the CPU, in {time.perf_counter() - began:.2f} s")
    return len(found) == len(expected) > 0 and all(
        any(
            math.dist(one.centre, other.centre) < MAX_SHIFT_MM
            and abs(one.probability - other.probability) < MAX_PROBABILITY_ERROR
            and math.isclose(one.volume_mm3 or 0, other.volume_mm3 or 0, rel_tol=MAX_VOLUME_ERROR)
            and one.side == other.side
            for other in found
        )
        for one in expected
    )


def main(device: str = "cuda", steps: int = 20) -> None:
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise SystemExit("PyTorch sees no GPU. Install a CUDA build of it, or name another device.")
    with TemporaryDirectory() as work:
        wrong = [f"training {one}" for one in BUNDLE_NAMES if not trains_alike(one, device, steps, Path(work, one))]
    wrong += [f"detection by {one}" for one in DETECTORS if not detects_alike(one, device)]
    if wrong:
        raise SystemExit(f"{device} disagrees with the CPU in: {', '.join(wrong)}.")
    print(f"{device} agrees with the CPU.")


if __name__ == "__main__":
    fire.Fire(main)
