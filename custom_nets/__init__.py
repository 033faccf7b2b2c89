"""Lung-nodule detection in chest CT."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from custom_nets.errors import InputError

if TYPE_CHECKING:
    from custom_nets.findings.table import Nodule
    from custom_nets.workflows.api import NoduleDetector
    from custom_nets.workflows.compare import compare
    from custom_nets.workflows.measure import NoduleMeasurer

# Huge pages for PyTorch's large tensors save about 15% of a search. It reads this once, so it is set before any import.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

__all__ = ["InputError", "Nodule", "NoduleDetector", "NoduleMeasurer", "compare"]


def __getattr__(name: str) -> Any:
    """Import torch only for those who detect."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = {"compare": "compare", "NoduleMeasurer": "measure"}.get(name, "api")
    return getattr(import_module(f"{__name__}.workflows.{module}"), name)
