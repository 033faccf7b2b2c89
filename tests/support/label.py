"""A real MONAI Label server on loopback, for the tests and the benchmark. `make test-label` builds its environment."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager

import httpx

from custom_nets.workflows.shipped import shipped_root
from tests.support.running import free_port

ENVIRONMENT = shipped_root() / ".venv-label"


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


@contextmanager
def label_server(home, bundles):
    """Serves the bundle folders on the images in home/studies, and yields a client."""
    options = {
        "cwd": home,
        "env": os.environ | {"PATH": f"{ENVIRONMENT / 'bin'}{os.pathsep}{os.environ['PATH']}", "HOME": str(home)},
    }
    subprocess.run(
        ["monailabel", "apps", "--download", "--name", "monaibundle", "--output", "apps"], check=True, **options
    )
    for bundle in bundles:
        shutil.copytree(bundle, home / "apps/monaibundle/model" / bundle.name)
    port = free_port()
    command = f"monailabel start_server --app apps/monaibundle --studies studies --host 127.0.0.1 --port {port}"
    command += f" --conf models {','.join(bundle.name for bundle in bundles)} --conf zoo_source local --conf sam2 false"
    with (home / "server.log").open("w") as log:
        process = subprocess.Popen(command.split(), stdout=log, stderr=log, start_new_session=True, **options)
    try:
        wait_until(lambda: process.poll() is not None or "Uvicorn running" in (home / "server.log").read_text(), 300)
        assert process.poll() is None, (home / "server.log").read_text()
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False) as client:
            yield client
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def infer(server, name, image, **options):
    response = server.post(
        f"/infer/{name}", params={"image": image, "output": "image"}, data={"params": json.dumps(options)}
    )
    markups = response.raise_for_status().json()["markups"]
    assert all((markup["type"], markup["coordinateSystem"]) == ("ROI", "LPS") for markup in markups)
    return markups
