"""The `nodules` program. Unlike `main`, it has the process to itself, and tunes it."""

import ctypes
import gc
import os
import platform
import sys

from custom_nets.cli.main import main

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def run() -> int:
    # Imports and tables make millions of lasting objects, which the collector would scan again and again.
    gc.set_threshold(100_000)
    # A network needs the interpreter between its layers, and would wait 5 ms each time for a thread that writes.
    sys.setswitchinterval(0.0003)
    # NumPy's products are small here, and its idle threads would spin on the cores that the networks need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _reuse_freed_memory()
    status = main()
    gc.freeze()  # or it would go through them all once more on the way out
    return status


def _reuse_freed_memory() -> None:
    """glibc would hand each large array back to the system, which must then clear fresh pages for the next."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in ((_M_TRIM_THRESHOLD, 2**30), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            ctypes.CDLL(None).mallopt(option, value)
