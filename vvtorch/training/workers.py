"""Sharing a run between the processes that `torchrun` starts. Alone, every function here does nothing."""

import contextlib
import os
import random
from collections.abc import Iterable, Iterator

import torch
import torch.distributed as dist
from torch import Tensor


def rank() -> int:
    """This process's number. Number 0 writes the results."""
    return int(os.environ.get("RANK", 0))


def count() -> int:
    """How many processes share the run."""
    return int(os.environ.get("WORLD_SIZE", 1))


@contextlib.contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Meet the other processes: over gloo, and over NCCL for tensors on a GPU."""
    if count() == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    yield
    dist.destroy_process_group()


def share(items: int) -> slice:
    """Which of that many items are this process's."""
    return slice(rank(), items, count())


def portion(batch: int) -> int:
    """How much of a batch each process draws, rounded up."""
    return -(-batch // count())


def gathered(mine: Tensor, items: int) -> Tensor:
    """All `items` rows, from each process's `share` of them."""
    if count() == 1:
        return mine
    whole = mine.new_zeros(items, *mine.shape[1:])
    whole[share(items)] = mine
    dist.all_reduce(whole)
    return whole


@torch.no_grad()
def average(tensors: Iterable[Tensor | None]) -> None:
    """Replace each float tensor by its mean over the processes, in one exchange."""
    floats = [value for value in tensors if value is not None and value.is_floating_point()]
    if count() > 1 and floats:
        flat = torch.cat([value.flatten() for value in floats])
        dist.all_reduce(flat)
        for value, total in zip(floats, flat.split([value.numel() for value in floats]), strict=True):
            value.copy_(total.view(value.shape) / count())


@contextlib.contextmanager
def own_random(seed: str, *, shared: bool = False) -> Iterator[None]:
    """Seed Python's and torch's CPU generators, for this process or `shared` by all, and restore them afterwards.

    `torch.manual_seed` would also reseed every GPU, and nothing would restore those.
    """
    state = random.getstate()
    random.seed(f"{seed} {0 if shared else rank()}")
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(random.getrandbits(63))
            yield
    finally:
        random.setstate(state)
