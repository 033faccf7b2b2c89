"""Running the product as users do."""

import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from custom_nets.cli.main import main
from custom_nets.findings.csv_tables import XYZ
from custom_nets.workflows.bundles import load_config
from custom_nets.workflows.shipped import shipped_bundle, shipped_root

CONFIGS = shipped_root() / "configs"
_SMALL = {"network_def#layout#stem_width": 8, "learning_rate": 0.01, "augmentation#thick_share": 0}
_SMALL_DETECTOR = _SMALL | {"sampling#crop_size": 24, "sampling#mosaic": 2}
SHRUNK = {
    "msa": _SMALL_DETECTOR
    | {"network_def#layout#widths": [16, 16], "network_def#layout#depths": [1, 1], "network_def#decoder_widths": [16]}
    | {"hard_negatives#at_least": 16},
    "cann": _SMALL_DETECTOR | {"network_def#layout#widths": [16, 16, 16], "network_def#decoder_widths": [16, 16]},
    "fpr": _SMALL
    | {
        "network_def#layout#widths": [8, 16],
        "network_def#layout#depths": [1, 1],
        "network_def#crop_size": 16,
        "batch_size": 16,
    },
}


def nodules(*arguments):
    """The command's exit status."""
    return main([str(argument) for argument in arguments])


def installed(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def overlay(folder, content):
    path = folder / f"overlay_{len(list(folder.glob('overlay_*')))}.json"
    path.write_text(json.dumps(content))
    return path


def bundle_command(run_id, bundle, configs, **overrides):
    """`configs` are names in the bundle's folder, or paths."""
    root = shipped_bundle(bundle) if isinstance(bundle, str) else bundle
    files = [str(root / "configs" / config) for config in configs]
    options = [f"--{key}={value}" for key, value in overrides.items()]
    return ["-m", "monai.bundle", "run", run_id, f"--config_file={files}", f"--bundle_root={root}", *options]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-4000:]
    return done


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def torchrun(*arguments):
    """Two CPU processes on loopback."""
    launch = [
        "-m",
        "torch.distributed.run",
        "--nproc_per_node=2",
        "--master_addr=127.0.0.1",
        f"--master_port={free_port()}",
    ]
    return python(
        *launch, *arguments, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}, timeout=600
    )


def read_marks(path):
    return pd.read_csv(path, dtype={"seriesuid": str})


def distances_to(marks, spheres):
    """For each sphere, how far off the nearest mark is."""
    return np.linalg.norm(marks[XYZ].to_numpy()[:, None] - np.atleast_2d(spheres)[:, :3], axis=2).min(0)


def training_config(name, dataset, out, overlays=(), **settings):
    """Initialised as `monai.bundle` would. `name` is a shipped bundle's, or a folder."""
    short = {"epochs": 1, "val_fold": -1, "steps_per_epoch": 2}
    settings = {"dataset_dir": dataset and str(dataset), "output_dir": str(out)} | short | settings
    config = load_config(shipped_bundle(name) if isinstance(name, str) else name, "train.json", overlays, **settings)
    for number in range(len(config["initialize"])):
        config.get_parsed_content(f"initialize#{number}")
    return config


def trainer_of(*arguments, **settings):
    return training_config(*arguments, **settings).get_parsed_content("train#trainer")
