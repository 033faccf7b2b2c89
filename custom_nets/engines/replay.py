"""Showing a network its own recent false marks again."""

import numpy as np
from ignite.engine import Events

from custom_nets.engines.trainer import Trainer

FALSE_ABOVE = 0.3
CLEARANCE_MM = 6
"""Cells this near to a finding are taught to point at it, so their firing is no mistake."""
SAME_PLACE_MM = 8


class MistakeReplay:
    """Notes the places that each epoch's steps marked falsely, and has later crops cut there.

    Most crops soon teach nothing. This costs no search, and finds what fails only when turned, zoomed or blurred.
    """

    def __init__(self) -> None:
        self._marked: list[np.ndarray] = []

    def attach(self, trainer: Trainer) -> None:
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._note)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._hand_over)

    def _note(self, trainer: Trainer) -> None:
        sources = trainer.state.batch[2]
        scores = trainer.state.output["pred"].detach()[:, ::5].amax(1).sigmoid().cpu()
        self._marked.append(sources[(sources[..., -1] > 0) & (scores > FALSE_ABOVE), :-1].double().numpy())

    def _hand_over(self, trainer: Trainer) -> None:
        marked, self._marked = np.concatenate(self._marked), []
        # Once each, or what is drawn more would be drawn ever more.
        _, distinct = np.unique(marked[:, :4] // [1, *(SAME_PLACE_MM,) * 3], axis=0, return_index=True)
        marked, scans = marked[distinct], trainer.dataset.scans
        false = [scans[int(row[0])].is_negative(row[None, 1:], CLEARANCE_MM)[0] for row in marked]
        trainer.dataset.places.rounds["replayed"].append(marked[np.array(false, bool)])
