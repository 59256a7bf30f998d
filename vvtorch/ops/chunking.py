"""Working through a batch in chunks that stay in a CPU's cache, or that fill a GPU."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from vvtorch.ops.arguments import flatten, leading

_GPU_BYTES_PER_ELEMENT = 2048
"""A GPU's chunk has one element for this many bytes of its memory, which leaves room for an op's intermediates."""
_MAP_PIXELS = 1 << 16
"""The pixels in a CPU's chunk of images and flows, of which a warp holds several planes at once."""
_HUGE_BYTES = 1 << 23
"""Smaller results mostly reuse memory that has been touched before."""


def chunk_size(item_elements: int, device: torch.device, cpu_elements: int = 1 << 18) -> int:
    """How many items of `item_elements` each to work on at once.

    Each op's own `cpu_elements` suits a cache of about 1 MB a core.
    """
    return max(1, _budget(device, cpu_elements) // max(1, item_elements))


def _budget(device: torch.device, cpu_elements: int) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory // _GPU_BYTES_PER_ELEMENT
    return cpu_elements


def chunks(count: int, size: int) -> Iterator[slice]:
    """Slices that cover `count` items. An empty batch is one empty slice, so that results keep a shape."""
    if size < 1:
        raise ValueError(f"chunk is {size}; expected at least 1")
    return (slice(start, start + size) for start in range(0, max(count, 1), size))


def join(parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    """`torch.cat`, without the copy when there is one part."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim)


def allocate(like: Tensor, *shape: int) -> Tensor:
    """`like.new_empty(shape)`, for a result that is filled chunk by chunk.

    On a CPU, the first touch of a large result's memory can cost more than computing it. NumPy asks Linux for huge
    pages, which are several times quicker to touch, and torch does not.
    """
    size = math.prod(shape) * like.element_size()
    if torch.compiler.is_compiling() or type(like) is not Tensor or not like.is_cpu or size < _HUGE_BYTES:
        return like.new_empty(shape)
    storage = torch.from_numpy(np.empty(size, np.uint8)).untyped_storage()
    return like.new_empty(0).set_(storage, 0, shape)  # type: ignore[call-overload]


def in_chunks(op: Callable[..., Sequence[Tensor]], size: int, *tensors: Tensor | None) -> list[Tensor]:
    """Apply `op` to `size` items of the tensors at a time, and join each of its results along the first axis.

    A tensor of one item, or None, goes whole to every call.
    """
    if torch.compiler.is_exporting():  # A loop over chunks would fix the size of the batch.
        return list(op(*tensors))
    lengths = [value.shape[0] for value in tensors if value is not None]
    count = 0 if 0 in lengths else max(lengths)
    spans = list(chunks(count, size))
    if len(spans) == 1:
        return list(op(*tensors))

    # `split` has one backward step for all its pieces. Slicing would make that quadratic.
    pieces = [[value] * len(spans) if value is None or len(value) == 1 else value.split(size) for value in tensors]
    results = (op(*arguments) for arguments in zip(*pieces, strict=True))
    first = next(results)
    if any(value.requires_grad for value in first):
        return [join(parts) for parts in zip(first, *results, strict=True)]

    # With no graph to keep, each chunk's memory is reused by the next.
    outputs = [allocate(value, count, *value.shape[1:]) for value in first]
    for span, values in zip(spans, itertools.chain([first], results), strict=True):
        for output, value in zip(outputs, values, strict=True):
            output[span] = value
    return outputs


def per_item(op: Callable[..., Sequence[Tensor]], **maps: Tensor | None) -> list[Tensor]:
    """Apply `op` to chunks (B, C, H, W) of `maps`, which broadcast, and give its results their leading axes."""
    batch = leading(3, **maps)
    first = next(value for value in maps.values() if value is not None)
    size = chunk_size(first.shape[-2] * first.shape[-1], first.device, _MAP_PIXELS)
    flat = (value if value is None else flatten(value, batch) for value in maps.values())
    return [result.reshape(*batch, *result.shape[1:]) for result in in_chunks(op, size, *flat)]
