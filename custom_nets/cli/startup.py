"""Starting and ending the process sooner. A scan takes less time than Python takes to import MONAI."""

import gc
import sys

from custom_nets.cli.arguments import make_parser
from custom_nets.cli.main import main

SEARCHING_COMMANDS = ("demo", "detect", "measure", "compare")
# MONAI imports each of these if it can, for parts that no search uses. Together they are nearly half of its import.
_UNUSED = ("ignite", "matplotlib", "scipy.signal", "torch.utils.tensorboard")


def import_monai_lightly() -> None:
    """MONAI's engines and plots do not work afterwards. The packages themselves can still be imported."""
    hidden = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import monai  # noqa: F401
    finally:
        for name in hidden:
            del sys.modules[name]


def run() -> int:
    """The `nodules` program. Unlike `main`, it has the process to itself."""
    # Imports and tables make millions of lasting objects, which the collector would scan again and again.
    gc.set_threshold(100_000)
    if make_parser().parse_args().command in SEARCHING_COMMANDS:
        import_monai_lightly()
    status = main()
    gc.freeze()  # or it would go through them all once more on the way out
    return status
