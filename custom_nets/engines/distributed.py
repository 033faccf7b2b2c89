"""Sharing work between the processes that torchrun starts. With one process, each function does the obvious."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.utils.data import Dataset, DistributedSampler

T = TypeVar("T")
# One process may finish its scans long before another. If one dies, torchrun ends the rest.
LONGEST_WAIT = timedelta(days=20)


def local_device() -> torch.device:
    """This process's GPU if there is one, and else the CPU."""
    return torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")


def loader_workers(device: str | torch.device) -> int:
    """None on a CPU, where they would only take the network's cores."""
    return min(12, os.cpu_count() or 1) if torch.device(device).type == "cuda" else 0


def start(backend: str | None = None) -> None:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized():
        if torch.cuda.is_available():
            torch.cuda.set_device(local_device())
        dist.init_process_group(backend or ("nccl" if torch.cuda.is_available() else "gloo"), timeout=LONGEST_WAIT)


def stop() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


@contextmanager
def sharing_work() -> Iterator[None]:
    """For processes that exchange only lists, which need no GPU."""
    start("gloo")
    yield
    stop()


def world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def own_sampler(dataset: Dataset) -> DistributedSampler:
    """For a data loader: this process's own samples, shuffled by the epoch alone, so that a run resumes exactly."""
    return DistributedSampler(dataset, world_size(), dist.get_rank() if dist.is_initialized() else 0)


def is_first() -> bool:
    return os.environ.get("RANK", "0") == "0"


def own_share(work: Sequence[T]) -> list[T]:
    """This process's part. Nothing is repeated to even the parts, so each element counts once."""
    return list(work[dist.get_rank() :: dist.get_world_size()] if dist.is_initialized() else work)


def gathered(own: list[T]) -> list[T]:
    """Every process's list, joined. All must call it."""
    if not dist.is_initialized():
        return own
    parts: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(parts, own)
    return [element for part in parts for element in part]
