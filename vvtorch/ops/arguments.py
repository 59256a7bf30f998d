"""Checking and broadcasting the arguments of ops. An error names the argument, what it was and what was expected."""

import math
from collections.abc import Collection, Sequence
from numbers import Integral

import torch
from torch import Tensor


def expect(name: str, value: Tensor, shape: str, *, boolean: bool = False, any_dtype: bool = False) -> None:
    """Raise unless `value` is a tensor laid out like `shape`, such as "..., 2, H, W", and by default a float one."""
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} is a {type(value).__name__}; expected a tensor of shape ({shape})")
    if boolean and value.dtype != torch.bool:
        raise TypeError(f"{name} has dtype {value.dtype}; expected torch.bool")
    if not (boolean or any_dtype or value.is_floating_point()):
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


def expect_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Raise unless `value` is one of `choices`."""
    if value not in choices:
        raise ValueError(f"{name} is {value!r}; expected one of {', '.join(map(repr, choices))}")


def expect_size(size: Sequence[int]) -> tuple[int, int]:
    """`size` as (height, width). Raise unless it is two positive whole numbers."""
    if len(size) != 2 or not all(isinstance(side, Integral | torch.SymInt) and side > 0 for side in size):
        raise ValueError(f"size is {tuple(size)}; expected (height, width), each a whole number of at least 1")
    return size[0], size[1]


def leading(axes: int, **tensors: Tensor | None) -> tuple[int, ...]:
    """The shape that the tensors broadcast to, without their last `axes` axes."""
    shapes = {name: tuple(value.shape[:-axes]) for name, value in tensors.items() if value is not None}
    rank = max([len(shape) for shape in shapes.values()])
    result = [1] * rank
    # torch.broadcast_shapes imports sympy on its first call, which costs a command half a second.
    for shape in shapes.values():
        for axis, size in enumerate(shape, rank - len(shape)):
            if size == 1:
                continue
            if result[axis] not in (1, size):
                found = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
                raise ValueError(f"the leading axes are {found}; expected them to broadcast")
            result[axis] = size
    return tuple(result)


def flatten(value: Tensor, batch: tuple[int, ...], axes: int = 3) -> Tensor:
    """Broadcast the leading axes to `batch` and join them into one, without a copy where strides allow."""
    if len(batch) == 1 and value.shape[:-axes] == batch:
        return value
    item = value.shape[-axes:]
    return value.expand(*batch, *item).reshape(math.prod(batch), *item)
