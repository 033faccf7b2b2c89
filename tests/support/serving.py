"""The review server as users run it."""

import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def review_server(folder):
    """Yields the address that `nodules review` prints, and then kills it."""
    command = [sys.executable, "-m", "custom_nets.cli", "review", folder, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()
