"""The one training engine."""

import logging
import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from ignite.engine import Events
from ignite.utils import apply_to_tensor
from monai.data import MetaTensor
from monai.engines import SupervisedTrainer
from monai.handlers import CheckpointLoader, LrScheduleHandler
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader
from tqdm import tqdm

from custom_nets.errors import InputError
from custom_nets.networks.fast import mixed_precision


class MixedPrecisionInferer(Inferer):
    """Runs the network under autocast, and hands float32 to the loss.

    Args:
        frozen_norm: batch norm keeps the statistics that it has, which a few scans would only spoil.
    """

    def __init__(self, frozen_norm: bool = False) -> None:
        self.frozen_norm = frozen_norm

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Any:
        for module in network.modules() if self.frozen_norm else ():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm3d):
                module.eval()
        with mixed_precision(inputs.device):
            return apply_to_tensor(network(inputs), Tensor.float)


def _to_device(batch: dict[str, Any], device: torch.device, non_blocking: bool) -> Any:
    def moved(tensor: Tensor) -> Tensor:
        return (tensor.as_tensor() if isinstance(tensor, MetaTensor) else tensor).to(device, non_blocking=non_blocking)

    return apply_to_tensor((batch["image"], batch["label"]), moved)


class Trainer(SupervisedTrainer):
    """MONAI's supervised trainer, on one device or, under torchrun, on several.

    A batch is a dictionary with an `image` and a `label`, which may be a dictionary of tensors. A data set that has
    `set_epoch` is told each epoch. Of several `LrScheduleHandler`, only the last is used, since each would undo the
    other. Further arguments are MONAI's.

    Attributes:
        seen_by_teachers: the training series of other networks that this one learns from, which count as its own.
    """

    def __init__(
        self,
        device: str | torch.device,
        max_epochs: int,
        train_data_loader: DataLoader,
        network: nn.Module,
        train_handlers: Sequence[Any] = (),
        **arguments: Any,
    ) -> None:
        device, self.bare_network = torch.device(device), network
        self.seen_by_teachers = set[str]()
        on_gpu = device.type == "cuda"
        schedules = [handler for handler in train_handlers if isinstance(handler, LrScheduleHandler)]
        self.lr_scheduler = schedules[-1].lr_scheduler if schedules else None
        defaults: dict[str, Any] = {"prepare_batch": _to_device, "amp": on_gpu, "non_blocking": on_gpu}
        arguments = defaults | {"decollate": False, "optim_set_to_none": True} | arguments
        # Starting weights are loaded before anything looks at them, or resumes over them.
        handlers = sorted(train_handlers, key=lambda handler: not isinstance(handler, CheckpointLoader))
        super().__init__(
            device,
            max_epochs,
            train_data_loader,
            DistributedDataParallel(network, [device] if on_gpu else None) if dist.is_initialized() else network,
            train_handlers=[handler for handler in handlers if handler not in schedules[:-1]],
            **arguments,
        )
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._note_loss)

    @property
    def dataset(self) -> Any:
        return self.data_loader.dataset  # type: ignore[union-attr]

    def run(self) -> None:  # type: ignore[override]
        if not self.state.epoch_length:
            raise InputError("There is nothing to train on. Pass `--dataset_dir` with the output of `nodules prepare`.")
        self.logger.setLevel(logging.CRITICAL)  # Ignite would log each error that it then raises
        super().run()

    def _start_epoch(self) -> None:
        if hasattr(self.dataset, "set_epoch"):
            self.dataset.set_epoch(self.state.epoch)
        self._epoch_loss, title = 0.0, f"Epoch {self.state.epoch}/{self.state.max_epochs}"
        self._bar = tqdm(desc=title, total=self.state.epoch_length, mininterval=2, disable=self.state.rank > 0)

    def _note_loss(self) -> None:
        step = (self.state.iteration - 1) % self.state.epoch_length + 1
        self._epoch_loss += self.state.output["loss"].item()
        if not math.isfinite(self._epoch_loss):
            raise InputError(
                f"The loss is not finite at step {self.state.iteration}, so training has stopped. The weights of the "
                "last whole epoch are kept. Start again in another output_dir with a lower learning_rate."
            )
        self.state.metrics["mean_loss"] = self._epoch_loss / step
        self._bar.set_postfix(loss=self.state.metrics["mean_loss"], refresh=False)
        self._bar.update()
        if step == self.state.epoch_length:
            self._bar.close()


def step_loss(output: dict[str, Tensor]) -> Tensor:
    """For MONAI's TensorBoard handler."""
    return output["loss"]
