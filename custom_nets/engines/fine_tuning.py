"""Starting from trained weights, and keeping what they know."""

import logging
from typing import Any

from custom_nets.engines.configs import running_config

logger = logging.getLogger(__name__)


def _loaders() -> dict[str, dict[str, Any]]:
    """The `CheckpointLoader` among the running config's training handlers, by id."""
    return {
        f"train#handlers#{number}": handler
        for number, handler in enumerate(running_config()["train#handlers"])
        if isinstance(handler, dict) and str(handler.get("_target_")).endswith("CheckpointLoader")
    }


def in_monai_label() -> bool:
    """Whether MONAI Label started this run. It always adds a loader of the chosen weights, in a spelling of its own."""
    return any(loader.get("load_dict") == {"model": "$@network"} for loader in _loaders().values())


def starting_weights(initial_weights: str | None) -> str | None:
    """The file that the network starts from, if any. A `CheckpointLoader` loads its own over `initial_weights`."""
    paths = [running_config().get_parsed_content(f"{name}#load_path") for name in _loaders()]
    return str(paths[-1]) if paths else initial_weights
