"""Starting from trained weights, and keeping what they know."""

import math
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import IterationEvents
from torch import Tensor

from custom_nets.datasets.generated_lesions import with_generated_lesions
from custom_nets.engines.configs import running_config
from custom_nets.engines.trainer import Trainer
from custom_nets.networks.detector import anchor_logits
from custom_nets.networks.fast import folded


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


class HoldToStart:
    """Adds to each step's loss how far the network has drifted from its starting weights on generated lesions.

    A few scans hold few kinds of lesion, and every step pushes the scores of all else down. So some of each batch is
    shown again with lesions of all sizes and densities painted in, and none may score lower than at the start.

    Args:
        strength: the weight of that term.
    """

    def __init__(self, strength: float) -> None:
        self.strength = strength

    def attach(self, trainer: Trainer) -> None:
        trainer.add_event_handler(Events.STARTED, self._remember)
        trainer.add_event_handler(IterationEvents.LOSS_COMPLETED, self._add_drift)

    def _remember(self, trainer: Trainer) -> None:
        self._start = folded(trainer.bare_network)

    def _add_drift(self, trainer: Trainer) -> None:
        images = trainer.state.output["image"]
        painted = with_generated_lesions(images[: math.ceil(len(images) / 2)])
        with torch.no_grad():
            before = trainer.inferer(painted, self._start)
        drift = drift_between(before, trainer.inferer(painted, trainer.bare_network))
        trainer.state.output["loss"] = trainer.state.output["loss"] + self.strength * drift


def drift_between(before: Tensor, now: Tensor) -> Tensor:
    """Over the anchors that took something for a lesion `before`, the mean square of lost logit and of moved offsets.

    A score is free to rise, so the network can still learn to see what it was unsure of.
    """
    likely, change = anchor_logits(before).sigmoid(), now - before
    anchor_logits(change).clamp_(max=0)
    squared = change.square().unflatten(1, (likely.shape[1], -1)).sum(2)
    return (likely * squared).sum() / likely.sum().clamp(min=1)
