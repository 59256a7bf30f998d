"""Reading images between their pixels. Every warp in the package comes through `sample`."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.ops.constants import literal
from vvtorch.ops.contract import expect, flatten, leading, wide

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


def sample_grid(image: Tensor, grid: Tensor, padding: str = "border") -> Tensor:
    """Read (B, C, H, W) at (B, 2, h, w), where −1 and 1 are the image's outer edges. Nothing is checked."""
    return F.grid_sample(image, grid.permute(0, 2, 3, 1), padding_mode=padding, align_corners=False)


def sample(image: Tensor, points: Tensor, padding: Literal["border", "zeros"] = "border") -> Tensor:
    """Interpolate an image bilinearly.

    image: (..., C, H, W). points: (..., 2, h, w), x then y, in pixels. Returns (..., C, h, w).
    Outside the image, `padding` repeats the border or reads zero.
    """
    expect("image", image, "..., C, H, W")
    expect("points", points, "..., 2, H, W")
    batch, dtype = leading(3, image=image, points=points), wide(image, points)
    points, (height, width) = points.to(dtype), image.shape[-2:]
    first = literal(points, (((1 / width - 1,),), ((1 / height - 1,),)))
    # Two steps, because a CPU does not vectorise `addcmul` when two of its arguments broadcast.
    grid = (points * grid_scale(height, width, points)).add_(first)
    values = sample_grid(flatten(image.to(dtype), batch), flatten(grid, batch), padding)
    return values.reshape(*batch, *values.shape[1:]).to(image.dtype)


def inside(points: Tensor, height: int, width: int) -> Tensor:
    """(..., 1, h, w): whether each of `points` (..., 2, h, w) lies within an image's outer pixel centres."""
    points = points.detach().to(wide(points))
    middle = literal(points, ((((width - 1) / 2,),), (((height - 1) / 2,),)))
    # One comparison, because arithmetic is several times faster than boolean kernels on a CPU.
    return torch.maximum(*(points - middle).abs_().sub_(middle).chunk(2, -3)) <= EDGE
