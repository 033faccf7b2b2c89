"""Importing MONAI sooner. A scan takes less time than Python takes for that."""

import sys

# MONAI imports each of these if it can, for parts that no search uses. Together they are half of its import.
_UNUSED = ("ignite", "matplotlib", "scipy.optimize", "scipy.signal", "scipy.spatial", "torch.utils.tensorboard")


def import_monai_lightly() -> None:
    """MONAI's engines, metrics and plots do not work afterwards. The packages themselves can still be imported."""
    hidden = [name for name in _UNUSED if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import monai  # noqa: F401
    finally:
        for name in hidden:
            del sys.modules[name]
