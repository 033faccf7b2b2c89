"""Showing a network its own recent mistakes again."""

import numpy as np
import torch
from ignite.engine import Events

from custom_nets.datasets.mosaic import NODULE, OTHER
from custom_nets.engines.trainer import Trainer

CLEARANCE_MM = 6
"""Cells this near to a finding are taught to point at it, so their firing is no mistake."""
SAME_PLACE_MM = 8


class MistakeReplay:
    """Notes the nodules missed and the places falsely marked in each epoch's steps, and has later crops cut there.

    Most crops soon teach nothing. This costs no search, and finds what fails only when turned, zoomed or blurred.

    Args:
        missed_below: a nodule with a lower probability is replayed. Zero replays none.
        false_above: any other place with a higher probability is replayed.
    """

    def __init__(self, missed_below: float = 0.5, false_above: float = 0.3) -> None:
        self.missed_below, self.false_above = missed_below, false_above
        self._mistakes: list[np.ndarray] = []

    def attach(self, trainer: Trainer) -> None:
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._note)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._hand_over)

    def _note(self, trainer: Trainer) -> None:
        sources = trainer.state.batch[2]
        scores = trainer.state.output["pred"].detach()[:, ::5].amax(1).sigmoid().cpu()
        missed, false = (sources[..., -1] == NODULE), (sources[..., -1] == OTHER)
        wrong = torch.where(missed, scores < self.missed_below, false & (scores > self.false_above))
        self._mistakes.append(sources[wrong].double().numpy())

    def _hand_over(self, trainer: Trainer) -> None:
        mistakes, self._mistakes = np.concatenate(self._mistakes), []
        missed, false = (mistakes[mistakes[:, -1] == kind, :-1] for kind in (NODULE, OTHER))
        # Once each, or what is drawn more would be drawn ever more.
        _, distinct = np.unique(false[:, :4] // [1, *(SAME_PLACE_MM,) * 3], axis=0, return_index=True)
        false, scans = false[distinct], trainer.dataset.scans
        clear = [scans[int(row[0])].is_negative(row[None, 1:], CLEARANCE_MM)[0] for row in false]
        trainer.dataset.places.rounds["false"].append(false[np.array(clear, bool)])
        trainer.dataset.places.rounds["missed"].append(np.unique(missed, axis=0))
