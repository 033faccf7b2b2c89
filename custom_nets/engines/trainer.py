"""The one training engine."""

import os
from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from ignite.engine import Events
from monai.engines import IterationEvents, SupervisedTrainer
from monai.inferers import Inferer
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler
from tqdm import tqdm

from custom_nets.datasets.samples import CropDataset, Sample, collate
from custom_nets.engines.optimization import Optimization
from custom_nets.errors import InputError
from custom_nets.networks.fast import mixed_precision


class MixedPrecisionInferer(Inferer):
    """Runs the network under autocast, and hands float32 to the loss."""

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        with mixed_precision(inputs.device):
            return network(inputs).float()


def _to_device(batch: Sample, device: torch.device, non_blocking: bool) -> tuple[Tensor, Any]:
    images, targets, _ = batch
    return images.to(device, non_blocking=non_blocking), targets.to(device) if isinstance(targets, Tensor) else targets


class Trainer(SupervisedTrainer):
    """MONAI's supervised trainer on random crops, on one device or, under torchrun, on several.

    Args:
        batch_size: samples a step, on each device.
        workers: loader processes. None is none on a CPU, where they would only take the network's cores.
    """

    def __init__(
        self,
        device: str | torch.device,
        max_epochs: int,
        dataset: CropDataset,
        batch_size: int,
        network: nn.Module,
        optimization: Optimization,
        learning_rate: float,
        loss_function: nn.Module,
        inferer: Inferer,
        train_handlers: Sequence[Any] = (),
        workers: int | None = None,
    ) -> None:
        device = torch.device(device)
        on_gpu, distributed = device.type == "cuda", dist.is_initialized()
        self.dataset, self.bare_network = dataset, network
        loader = DataLoader(
            dataset,
            batch_size,
            sampler=DistributedSampler(dataset, shuffle=False) if distributed else None,
            num_workers=min(12, os.cpu_count() or 1) * on_gpu if workers is None else workers,
            collate_fn=collate,
            pin_memory=on_gpu,
            drop_last=len(dataset) >= batch_size * (dist.get_world_size() if distributed else 1),
        )
        super().__init__(
            device,
            max_epochs,
            loader,
            DistributedDataParallel(network, [device] if on_gpu else None) if distributed else network,
            optimization.optimizer(network, learning_rate),
            loss_function,
            non_blocking=on_gpu,
            prepare_batch=_to_device,
            inferer=inferer,
            train_handlers=[optimization, *train_handlers],
            amp=on_gpu,
            decollate=False,
            optim_set_to_none=True,
        )
        self.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        self.add_event_handler(IterationEvents.LOSS_COMPLETED, self._check_loss)
        self.add_event_handler(Events.ITERATION_COMPLETED, self._show_step)

    def run(self) -> None:  # type: ignore[override]
        if not self.dataset.scans:
            raise InputError("There is nothing to train on. Pass `--dataset_dir` with the output of `nodules prepare`.")
        super().run()

    def _start_epoch(self) -> None:
        self.dataset.epoch, self._epoch_loss = self.state.epoch, 0.0
        title = f"Epoch {self.state.epoch}/{self.state.max_epochs}"
        self._bar = tqdm(desc=title, total=self.state.epoch_length, mininterval=2, disable=self.state.rank > 0)

    def _check_loss(self) -> None:
        if not self.state.output["loss"].isfinite():
            raise InputError(
                f"The loss is not finite at step {self.state.iteration}, so training has stopped. The weights of the "
                "last whole epoch are kept. Start again in another output_dir with a lower learning_rate."
            )

    def _show_step(self) -> None:
        step = (self.state.iteration - 1) % self.state.epoch_length + 1
        self._epoch_loss += self.state.output["loss"].item()
        self.state.metrics["mean_loss"] = self._epoch_loss / step
        self._bar.set_postfix(loss=self.state.metrics["mean_loss"], refresh=False)
        self._bar.update()
        if step == self.state.epoch_length:
            self._bar.close()


def step_loss(output: dict[str, Tensor]) -> Tensor:
    """For MONAI's TensorBoard handler."""
    return output["loss"]
