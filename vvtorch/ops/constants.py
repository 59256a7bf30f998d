"""Small tensors that never change, made once for each device and dtype.

Making one takes several operators, or on a GPU a copy from the host. For a single face, that outweighs using it.
"""

import functools
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch import Tensor

from vvtorch.ops.precision import no_autocast

R = TypeVar("R")

_FORGETTERS: list[Callable[[], None]] = []


def forget() -> None:
    """Free every constant. They are made again as they are needed."""
    for clear in _FORGETTERS:
        clear()


def constant(make: Callable[..., R]) -> Callable[..., R]:
    """Remember what `make(like, *settings)` gives for the device and dtype of `like`. Never change it in place."""

    @functools.lru_cache(128)
    @torch.inference_mode(False)  # It outlives the call, so it must suit any mode of autograd or autocast.
    def remembered(device: torch.device, dtype: torch.dtype, *settings: Hashable) -> R:
        return no_autocast(make)(torch.empty(0, device=device, dtype=dtype), *settings)

    _FORGETTERS.append(remembered.cache_clear)

    @functools.wraps(make)
    def get(like: Tensor, *settings: Hashable) -> R:
        if torch.compiler.is_compiling() or type(like) is not Tensor:  # A tracer's tensors must not be kept.
            return make(like, *settings)
        return remembered(like.device, like.dtype, *settings)

    return get


@constant
def literal(like: Tensor, values: Any, dtype: torch.dtype | None = None) -> Tensor:
    """Nested tuples of numbers as a tensor beside `like`, in its dtype unless one is given."""
    return like.new_tensor(values, dtype=dtype)
