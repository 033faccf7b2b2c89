"""The clocks of the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any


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
