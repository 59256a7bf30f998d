"""Reading images between their pixels. Every warp in the package comes through here."""

from typing import Literal, get_args

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.ops.arguments import expect, expect_choice, flatten, leading
from vvtorch.ops.constants import constant, literal
from vvtorch.ops.precision import wide

Mode = Literal["bilinear", "nearest", "bicubic"]
Padding = Literal["border", "zeros"]
MODES, PADDINGS = get_args(Mode), get_args(Padding)

EDGE = 1e-3
"""How far past a pixel centre, in pixels, still counts as on it. It absorbs rounding."""


def pixel_grid(height: int, width: int, like: Tensor) -> Tensor:
    """(2, H, W): each pixel's own x and y, on the device of `like`, in float32 or wider."""
    x = torch.arange(width, device=like.device, dtype=wide(like))
    y = torch.arange(height, device=like.device, dtype=wide(like))
    return torch.stack([x.expand(height, width), y[:, None].expand(height, width)])


def grid_scale(height: int, width: int, like: Tensor) -> Tensor:
    """(2, 1, 1): the length of a pixel in the units of `sample_grid`."""
    return literal(like, (((2 / width,),), ((2 / height,),)))


def identity_grid(height: int, width: int, like: Tensor) -> Tensor:
    """(2, H, W): each pixel's centre in the units of `sample_grid`."""
    columns, rows = _identity_axes(like, height, width)
    return columns + rows


@constant
def _identity_axes(like: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """(2, 1, W) and (2, H, 1). Only these are remembered, as whole grids would hold much memory."""
    x = (2 * torch.arange(width, device=like.device, dtype=like.dtype) + (1 - width)) / width
    y = (2 * torch.arange(height, device=like.device, dtype=like.dtype) + (1 - height)) / height
    return torch.stack([x, torch.zeros_like(x)])[:, None], torch.stack([torch.zeros_like(y), y])[..., None]


def sample_grid(image: Tensor, grid: Tensor, padding: str = "border", mode: str = "bilinear") -> Tensor:
    """Read (B, C, H, W) at (B, 2, h, w), where −1 and 1 are the image's outer edges. Nothing is checked."""
    return F.grid_sample(image, grid.permute(0, 2, 3, 1), mode=mode, padding_mode=padding, align_corners=False)


def sample(image: Tensor, points: Tensor, padding: Padding = "border", *, mode: Mode = "bilinear") -> Tensor:
    """Read an image at any points.

    Args:
        image: (..., C, H, W). With `mode="nearest"` it may have any dtype, such as integer labels or a boolean mask.
        points: (..., 2, h, w), x then y, in pixels.
        padding: outside the image, repeat the "border" or read "zeros".
        mode: "bilinear", "bicubic", or "nearest", which copies values exactly and gives the points no gradient.

    Returns:
        (..., C, h, w), in the image's dtype.
    """
    expect_image(image, mode)
    expect("points", points, "..., 2, H, W")
    expect_choice("padding", padding, PADDINGS)
    batch = leading(3, image=image, points=points)
    dtype = wide(image, points)
    height, width = image.shape[-2:]
    points = points.to(dtype)
    if mode == "nearest":
        values = _nearest(flatten(image, batch), flatten(points, batch), padding)
    else:
        first = literal(points, (((1 / width - 1,),), ((1 / height - 1,),)))
        # Two steps, because a CPU does not vectorise `addcmul` when two of its arguments broadcast.
        grid = (points * grid_scale(height, width, points)).add_(first)
        values = sample_grid(flatten(image.to(dtype), batch), flatten(grid, batch), padding, mode)
    return values.reshape(*batch, *values.shape[1:]).to(image.dtype)


def expect_image(image: Tensor, mode: str) -> None:
    """Raise unless `image` can be read with `mode`."""
    expect_choice("mode", mode, MODES)
    expect("image", image, "..., C, H, W", any_dtype=mode == "nearest")


def _nearest(image: Tensor, points: Tensor, padding: Padding) -> Tensor:
    """By indexing, since a float cannot hold every integer label."""
    height, width = image.shape[-2:]
    x, y = (points.detach() + 0.5).floor().split(1, 1)
    column = x.nan_to_num(0).clamp(0, width - 1)
    row = y.nan_to_num(0).clamp(0, height - 1)
    index = (row.long() * width + column.long()).flatten(2).expand(-1, image.shape[1], -1)
    values = image.flatten(2).gather(2, index).unflatten(2, points.shape[-2:])
    return values if padding == "border" else values.masked_fill((column != x) | (row != y), 0)


def inside(points: Tensor, height: int, width: int) -> Tensor:
    """(..., 1, h, w): whether each of `points` (..., 2, h, w) lies within an image's outer pixel centres."""
    points = points.detach().to(wide(points))
    x, y = (width - 1) / 2, (height - 1) / 2
    middle = literal(points, (((x,),), ((y,),)))
    return _within((points - middle).abs_(), x + EDGE, y + EDGE)


def inside_grid(grid: Tensor, height: int, width: int) -> Tensor:
    """`inside`, for points in the units of `sample_grid`."""
    return _within(grid.detach().abs(), 1 - (1 - 2 * EDGE) / width, 1 - (1 - 2 * EDGE) / height)


def _within(distance: Tensor, x: float, y: float) -> Tensor:
    """Whether `distance` (..., 2, h, w), which is overwritten, is at most (x, y). NaN is not."""
    along, down = distance.unbind(-3)
    # On a CPU, arithmetic and a cast are several times faster than a comparison.
    excess = along.add_(y - x).clamp_min_(down).sub_(y).relu_()
    return excess.bool().logical_not_().unsqueeze(-3)
