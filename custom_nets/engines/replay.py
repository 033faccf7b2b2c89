"""Showing a network its own recent false marks again."""

from typing import Any

import numpy as np
from ignite.engine import Engine, Events

from custom_nets.datasets.places import Spots
from custom_nets.datasets.samples import PlaceDataset
from custom_nets.networks.detector import anchor_logits

FALSE_ABOVE = 0.3
CLEARANCE_MM = 6
"""Cells this near to a finding are taught to point at it, so their firing is no mistake."""
SAME_PLACE_MM = 8


class MistakeReplay:
    """Notes the places that each epoch's steps marked falsely, and has `dataset` cut later crops there.

    Most crops soon teach nothing. This costs no search, and finds what fails only when turned, zoomed or blurred.
    """

    def __init__(self, dataset: PlaceDataset) -> None:
        self.dataset, self._marked = dataset, list[Spots]()

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._note)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._hand_over)

    def _note(self, trainer: Any) -> None:
        batch, scores = trainer.state.batch, anchor_logits(trainer.state.output["pred"].detach()).amax(1).sigmoid()
        false = (batch["counted"][:, 0] > 0) & (scores > FALSE_ABOVE).cpu()
        self._marked.append(Spots(batch["source_scan"][false].numpy(), batch["source_sphere"][false].numpy()))

    def _hand_over(self) -> None:
        numbers = np.concatenate([spots.numbers for spots in self._marked])
        spheres, self._marked = np.concatenate([spots.spheres for spots in self._marked], dtype=float), []
        # Once each, or what is drawn more would be drawn ever more.
        _, distinct = np.unique(np.column_stack([numbers, spheres[:, :3] // SAME_PLACE_MM]), axis=0, return_index=True)
        false = [at for at in distinct if self.dataset.scans[numbers[at]].is_negative(spheres[[at]], CLEARANCE_MM)[0]]
        self.dataset.places.rounds["replayed"].append(Spots(numbers[false], spheres[false]))
