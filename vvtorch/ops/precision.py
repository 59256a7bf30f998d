"""The precision that ops compute in. Half precision cannot place a point to a tenth of a pixel."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor

P = ParamSpec("P")
R = TypeVar("R")


def wide(*tensors: Tensor) -> torch.dtype:
    """The dtype to compute in: float64 if any of the tensors is, otherwise float32."""
    return torch.float64 if torch.float64 in [value.dtype for value in tensors] else torch.float32


def no_autocast(op: Callable[P, R]) -> Callable[P, R]:
    """Run `op` with autocast off on the device of its first tensor."""

    @functools.wraps(op)
    def exact(*args: P.args, **kwargs: P.kwargs) -> R:
        devices = (value.device.type for value in (*args, *kwargs.values()) if isinstance(value, Tensor))
        device = next(devices, "meta")
        if device == "meta" or not torch.is_autocast_enabled(device):
            return op(*args, **kwargs)
        with torch.autocast(device, enabled=False):
            return op(*args, **kwargs)

    return exact
