"""Gaussian blur and resizing as banded matrix products, which beat convolutions on one-channel images."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.ops.arguments import expect
from vvtorch.ops.chunking import join
from vvtorch.ops.constants import constant
from vvtorch.ops.precision import no_autocast, wide

_BLOCK = 64
"""Long axes are read in blocks of about this many pixels, which keeps the cost linear."""
_DENSE = 1 << 15
"""For tiny images, up to this many pairs of pixels, one matrix for both axes is quicker than one for each."""


@constant
def _bands(like: Tensor, before: int, after: int, sigma: float) -> list[tuple[int, Tensor]]:
    """The matrix that takes `before` pixels to `after`, as blocks of (first pixel read, weights)."""
    step, reach = before / after, 3.5 * sigma if sigma else 1.0
    rows = after if before <= 2 * _BLOCK else max(1, round(_BLOCK / step))
    bands, dtype, device = [], like.dtype, like.device
    for start in range(0, after, rows):
        stop = min(start + rows, after)
        low = max(0, math.floor((start + 0.5) * step - 0.5 - reach))
        high = min(before, math.ceil((stop - 0.5) * step - 0.5 + reach) + 1)
        centres = (torch.arange(start, stop, dtype=dtype, device=device) + 0.5) * step - 0.5
        distance = (centres[:, None] - torch.arange(low, high, dtype=dtype, device=device)).abs()
        if sigma:
            weights = (distance.square() / (-2 * sigma**2)).exp() * (distance <= max(reach, 0.501))
        else:
            weights = (1 - distance).clamp_min(0)
        bands.append((low, weights / weights.sum(1, keepdim=True)))
    return bands


def _along(x: Tensor, axis: int, after: int, sigma: float) -> Tensor:
    parts = []
    for low, weights in _bands(x, x.shape[axis], after, sigma):
        window = x if weights.shape[1] == x.shape[axis] else x.narrow(axis, low, weights.shape[1])
        parts.append(F.linear(window, weights) if axis == -1 else torch.bmm(weights.expand(x.shape[0], -1, -1), window))
    return join(parts, axis)


def resample(image: Tensor, size: tuple[int, int], sigma: float) -> Tensor:
    """Read (..., H, W) on a grid of `size` through a Gaussian of `sigma` pixels, or linearly if that is 0.

    The window is renormalised at the border. Nothing is checked.
    """
    before, size = (image.shape[-2], image.shape[-1]), (size[0], size[1])
    if max(before) <= _BLOCK // 2 and math.prod(before + size) <= _DENSE:
        return (image.flatten(-2) @ _whole(image, before, size, sigma)).unflatten(-1, size)
    return _by_axes(image, size, sigma)


@constant
def _whole(like: Tensor, before: tuple[int, int], after: tuple[int, int], sigma: float) -> Tensor:
    """The matrix from all of an image's pixels to all of the result's."""
    pixels = torch.eye(math.prod(before), dtype=like.dtype, device=like.device)
    return _by_axes(pixels.unflatten(1, before), after, sigma).flatten(1)


def _by_axes(image: Tensor, size: tuple[int, int], sigma: float) -> Tensor:
    planes = image.reshape(math.prod(image.shape[:-2]), *image.shape[-2:])
    # The product along x is one large GEMM and the faster of the two, so it takes the larger share.
    if size[0] <= image.shape[-2]:
        planes = _along(_along(planes, -1, size[1], sigma), -2, size[0], sigma)
    else:
        planes = _along(_along(planes, -2, size[0], sigma), -1, size[1], sigma)
    return planes.reshape(*image.shape[:-2], *size)


@no_autocast
def blur(image: Tensor, sigma: float, size: tuple[int, int] | None = None) -> Tensor:
    """Gaussian blur of (..., C, H, W) by `sigma` pixels, read on a grid of `size` if one is given."""
    expect("image", image, "..., C, H, W")
    if not sigma >= 0.1:
        raise ValueError(f"sigma is {sigma}; expected at least 0.1 pixels")
    return resample(image.to(wide(image)), size or (image.shape[-2], image.shape[-1]), sigma).to(image.dtype)
