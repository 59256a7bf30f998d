"""What every op promises: clear errors for wrong arguments, broadcasting, and full precision."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor

P = ParamSpec("P")
R = TypeVar("R")


def expect(name: str, value: Tensor, shape: str, *, boolean: bool = False) -> None:
    """Raise unless `value` is a float (or boolean) tensor laid out like `shape`, such as "..., 2, H, W"."""
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} is a {type(value).__name__}; expected a tensor of shape ({shape})")
    if boolean and value.dtype != torch.bool:
        raise TypeError(f"{name} has dtype {value.dtype}; expected torch.bool")
    if not boolean and not value.is_floating_point():
        hint = " (divide 8-bit images by 255)" if shape.endswith("C, H, W") else ""
        raise TypeError(f"{name} has dtype {value.dtype}; expected a floating-point tensor{hint}")
    axes = shape.removeprefix("..., ").split(", ")
    fits = value.ndim >= len(axes) if shape.startswith("...") else value.ndim == len(axes)
    for place, axis in enumerate(axes, -len(axes)):
        if not fits or (axis.isdigit() and int(axis) != value.shape[place]):
            raise ValueError(f"{name} has shape {tuple(value.shape)}; expected ({shape})")


def expect_same(axes: int, **tensors: Tensor | None) -> None:
    """Raise unless the tensors that are given agree in their last `axes` sizes."""
    (first, model), *others = [(name, value) for name, value in tensors.items() if value is not None]
    for name, value in others:
        if value.shape[-axes:] != model.shape[-axes:]:
            raise ValueError(
                f"{name} has shape {tuple(value.shape)}; "
                f"expected it to end in {tuple(model.shape[-axes:])}, like {first}"
            )


def expect_mask(name: str, mask: Tensor | None, **like: Tensor) -> None:
    """Raise unless `mask` is None, or a boolean (..., 1, H, W) on the grid of the one tensor in `like`."""
    if mask is not None:
        expect(name, mask, "..., 1, H, W", boolean=True)
        expect_same(2, **like, **{name: mask})


def leading(axes: int, **tensors: Tensor | None) -> tuple[int, ...]:
    """The shape that the tensors broadcast to, without their last `axes` axes."""
    shapes = {name: tuple(value.shape[:-axes]) for name, value in tensors.items() if value is not None}
    rank = max([len(shape) for shape in shapes.values()])
    result = [1] * rank
    # torch.broadcast_shapes imports sympy on its first call, which costs a command half a second.
    for shape in shapes.values():
        for axis, size in enumerate(shape, rank - len(shape)):
            if size != 1 and result[axis] not in (1, size):
                found = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
                raise ValueError(f"the leading axes are {found}; expected them to broadcast")
            result[axis] = result[axis] if size == 1 else size
    return tuple(result)


def flatten(value: Tensor, batch: tuple[int, ...], axes: int = 3) -> Tensor:
    """Broadcast the leading axes to `batch` and join them into one, without a copy where strides allow."""
    item = value.shape[-axes:]
    if len(batch) == 1 and value.shape[:-axes] == batch:
        return value
    return value.expand(*batch, *item).reshape(math.prod(batch), *item)


def wide(*tensors: Tensor) -> torch.dtype:
    """The dtype to compute in: float64 if any of the tensors is, otherwise float32."""
    return torch.float64 if torch.float64 in [value.dtype for value in tensors] else torch.float32


def no_autocast(op: Callable[P, R]) -> Callable[P, R]:
    """Run `op` with autocast off. Half precision cannot place a point to a tenth of a pixel."""

    @functools.wraps(op)
    def exact(*args: P.args, **kwargs: P.kwargs) -> R:
        device = next((a.device.type for a in (*args, *kwargs.values()) if isinstance(a, Tensor)), "meta")
        if device == "meta" or not torch.is_autocast_enabled(device):
            return op(*args, **kwargs)
        with torch.autocast(device, enabled=False):
            return op(*args, **kwargs)

    return exact


def chunk_size(item_elements: int, device: torch.device, cpu_elements: int = 1 << 18) -> int:
    """How many items to work on at once: few enough to stay in a CPU's cache, or enough to fill a GPU.

    Each op's own `cpu_elements` suits a cache of about 1 MB a core.
    """
    return max(1, _budget(device, cpu_elements) // max(1, item_elements))


def _budget(device: torch.device, cpu_elements: int) -> int:
    return torch.cuda.get_device_properties(device).total_memory // 2048 if device.type == "cuda" else cpu_elements


def chunks(count: int, size: int) -> Iterator[slice]:
    """Slices that cover `count` items. An empty batch is one empty slice, so that results keep a shape."""
    if size < 1:
        raise ValueError(f"chunk is {size}; expected at least 1")
    return (slice(start, start + size) for start in range(0, max(count, 1), size))


def join(parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    """`torch.cat`, without the copy when there is one part."""
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim)


def in_chunks(op: Callable[..., Sequence[Tensor]], size: int, *tensors: Tensor | None) -> list[Tensor]:
    """Apply `op` to `size` items of the tensors at a time, and join each of its results along the first axis.

    A tensor of one item, or None, goes whole to every call.
    """
    lengths = [value.shape[0] for value in tensors if value is not None]
    count = 0 if 0 in lengths else max(lengths)
    spans = list(chunks(count, size))
    if len(spans) == 1:
        return list(op(*tensors))
    # `split` has one backward step for all its pieces. Slicing would make that quadratic.
    pieces = [[v] * len(spans) if v is None or len(v) == 1 else v.split(size) for v in tensors]
    results = (op(*arguments) for arguments in zip(*pieces, strict=True))
    first = next(results)
    if any(value.requires_grad for value in first):
        return [join(parts) for parts in zip(first, *results, strict=True)]
    # With no graph to keep, each chunk's memory is reused by the next.
    outputs = [value.new_empty(count, *value.shape[1:]) for value in first]
    for span, values in zip(spans, itertools.chain([first], results), strict=True):
        for output, value in zip(outputs, values, strict=True):
            output[span] = value
    return outputs
