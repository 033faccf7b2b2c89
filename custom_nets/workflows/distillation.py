"""Training a detector on other detectors' outputs as well as on the labels. `configs/distil.json` turns it on."""

from collections.abc import Sequence
from typing import Any

import torch
from monai.engines import IterationEvents
from monai.utils import ensure_tuple

from custom_nets.ct.intensity import Intensity
from custom_nets.detection.imitation import Imitation
from custom_nets.engines.run_record import read_trained_on
from custom_nets.engines.trainer import Trainer
from custom_nets.errors import InputError
from custom_nets.networks.fast import folded, mixed_precision
from custom_nets.workflows.bundles import find_detector, load_detector_config


class Distillation:
    """A handler that adds to each step's loss the `imitation` of the teachers' mean output on the same crops.

    Args:
        teachers: shipped detectors by name, or bundles' folders. Of two stages, only the first teaches.
        anchor_diameters, intensity: the pupil's, which every teacher must share.
    """

    def __init__(
        self,
        teachers: str | Sequence[str] | None,
        imitation: Imitation,
        anchor_diameters: Sequence[float],
        intensity: Intensity,
        device: str | torch.device,
    ) -> None:
        if not teachers:
            raise InputError("Name the detectors to learn from, as in `--teachers \"['cann','my_bundle']\"`.")
        self.imitation, self.networks, self.trained_on = imitation, [], set[str]()
        for teacher in ensure_tuple(teachers):
            bundle = find_detector(teacher)
            part = load_detector_config(bundle, device=str(device)).get_parsed_content
            if list(part("network").anchor_diameters) != list(anchor_diameters) or part("intensity") != intensity:
                raise InputError(f"{teacher} cannot teach this network, since its anchors or its intensity differ.")
            self.networks.append(folded(part("network")))
            self.trained_on |= read_trained_on(bundle)

    def attach(self, trainer: Trainer) -> None:
        trainer.seen_by_teachers |= self.trained_on
        trainer.add_event_handler(IterationEvents.LOSS_COMPLETED, self._add_imitation)

    def _add_imitation(self, trainer: Any) -> None:
        step = trainer.state.output
        with torch.no_grad(), mixed_precision(step["image"].device):
            taught = torch.stack([network(step["image"]).float() for network in self.networks]).mean(0)
        step["loss"] = step["loss"] + self.imitation(step["pred"], taught, step["label"])
