"""The package outside its checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from custom_nets.datasets.phantom import DEMO_NODULES
from custom_nets.workflows.shipped import shipped_root
from tests.support.running import distances_to, python, read_marks


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_finds_the_phantoms_nodules(source, tmp_path):
    copy, site = tmp_path / "copy", tmp_path / "site"
    shutil.copytree(shipped_root(), copy, ignore=shutil.ignore_patterns(".venv*", ".git", ".*_cache", "nodules-demo"))
    if source == "wheel":
        python("-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, copy)
        (requirement,) = tmp_path.glob("*.whl")
    else:
        for step in ("init", "add .", "-c user.name=test -c user.email=test@example.invalid commit -m copy"):
            subprocess.run(["git", *step.split()], cwd=copy, check=True, capture_output=True)
        requirement = f"git+{copy.as_uri()}"
    python("-m", "pip", "install", "--no-deps", "--target", site, requirement)
    shutil.rmtree(copy)
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    where = "from custom_nets.workflows.shipped import shipped_root; print(shipped_root())"
    assert python("-c", where, **outside).stdout.startswith(str(site))
    done = subprocess.run(
        [sys.executable, site / "bin/nodules", "demo"], capture_output=True, text=True, check=True, **outside
    )
    assert (tmp_path / done.stdout.split("Report: ")[1].strip()).is_file()
    found = read_marks(tmp_path / "nodules-demo/nodules.csv")
    assert (distances_to(found[: len(DEMO_NODULES)], DEMO_NODULES) < 1.5).all()
