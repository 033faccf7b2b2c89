"""The `nodules` program. Unlike `main`, it has the process to itself, and tunes it."""

import gc
import os
import sys

from custom_nets.cli.main import main


def run() -> int:
    # Imports and tables make millions of lasting objects, which the collector would scan again and again.
    gc.set_threshold(100_000)
    # A network needs the interpreter between its layers, and would wait 5 ms each time for a thread that writes.
    sys.setswitchinterval(0.0003)
    # NumPy's products are small here, and its idle threads would spin on the cores that the networks need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    status = main()
    gc.freeze()  # or it would go through them all once more on the way out
    return status
