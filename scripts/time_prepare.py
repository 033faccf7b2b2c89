"""The figures of docs/preparing.md: python -m scripts.time_prepare, on Linux."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from custom_nets.ct.image_files import write_image
from custom_nets.datasets.datalist import DATALIST
from custom_nets.datasets.phantom import chest_phantom
from custom_nets.workflows.shipped import shipped_bundle

NODULE = (-33, 12, 12, 8)
SIDE = 48
BUNDLE = shipped_bundle("msa")
# The peak that getrusage gives would include this process's own.
PROGRAM = """
import runpy, sys, time
try:
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
except SystemExit as end:
    assert not end.code
print(time.process_time(), open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def timed(*arguments: object) -> str:
    """A module with its arguments, in a process of its own, with its start-up."""
    start = perf_counter()
    printed = subprocess.run([sys.executable, "-c", PROGRAM, *map(str, arguments)], capture_output=True, check=True)
    *_, cpu_seconds, kilobytes = printed.stdout.split()
    return f"{perf_counter() - start:.1f} s, {float(cpu_seconds):.1f} s of CPU, {int(kilobytes) / 1024:.0f} MB"


def main() -> None:
    chest = chest_phantom([NODULE], scale=0.45, spacing=(1, 1, 1))
    x, y, z = (index - SIDE // 2 for index in chest.TransformPhysicalPointToIndex(NODULE[:3]))
    for count in (100, 1000):
        with TemporaryDirectory() as scratch:
            images, table, out = (Path(scratch, name) for name in ("images", "annotations.csv", "out"))
            rows = ["seriesuid,coordX,coordY,coordZ,diameter_mm"]
            for number in range(count):
                write_image(chest[x : x + SIDE, y : y + SIDE, z : z + SIDE], images / f"cube{number}.nii.gz")
                rows.append(",".join(map(str, [f"cube{number}", *NODULE])))
            table.write_text("\n".join(rows))
            for run in ("first", "resumed"):
                (out / DATALIST).unlink(missing_ok=True)
                options = ["--annotations", table, "--lungs", "none", "--out", out]
                print(count, run, timed("custom_nets.cli", "prepare", images, *options))
            options = [f"--config_file={BUNDLE}/configs/train.json", f"--bundle_root={BUNDLE}", f"--dataset_dir={out}"]
            options += [f"--output_dir={scratch}/run", "--val_fold=-1", "--steps=1", "--steps_per_epoch=1"]
            print(count, "a run of one step", timed("monai.bundle", "run", "training", *options))


if __name__ == "__main__":
    main()
