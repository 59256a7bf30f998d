"""Pictures of flows."""

import math

import torch
from torch import Tensor

from vvtorch.ops.arguments import expect, expect_mask
from vvtorch.ops.precision import no_autocast, wide
from vvtorch.ops.sample import pixel_grid


def flow_to_colour(flow: Tensor, valid: Tensor | None = None, *, limit: float | None = None) -> Tensor:
    """A flow (..., 2, H, W) on the colour wheel, as RGB (..., 3, H, W). Invalid pixels are black.

    Right is red, down is yellow-green, left is cyan and up is violet. No motion is white, and `limit`
    pixels are fully saturated. By default that is each flow's own longest vector.
    """
    from kornia.color import hsv_to_rgb  # Importing kornia takes a second, and only this needs it.

    expect("flow", flow, "..., 2, H, W")
    expect_mask("valid", valid, flow=flow)
    known = flow.isfinite().all(-3, keepdim=True)
    known = known if valid is None else known & valid
    x, y = flow.detach().where(known, 0).split(1, -3)
    length = torch.hypot(x, y)
    saturation = length / (limit or length.amax((-2, -1), keepdim=True).clamp_min(1e-6))
    return hsv_to_rgb(torch.cat([torch.atan2(y, x) % (2 * math.pi), saturation.clamp_max(1), known.to(x.dtype)], -3))


@no_autocast
def draw_arrows(
    image: Tensor, flow: Tensor, *, step: int = 16, colour: tuple[float, float, float] = (1.0, 0.1, 0.1)
) -> Tensor:
    """A grey or RGB image (..., C, H, W) as RGB, with an arrow of `flow` (..., 2, H, W) every `step` pixels."""
    expect("image", image, "..., C, H, W")
    expect("flow", flow, "..., 2, H, W")
    height, width = flow.shape[-2:]
    if image.shape[-3:] not in ((1, height, width), (3, height, width)):
        raise ValueError(f"image has shape {tuple(image.shape)}; expected (..., 1 or 3, {height}, {width})")
    every = (..., slice(step // 2, None, step), slice(step // 2, None, step))
    tails = torch.complex(*pixel_grid(height, width, flow)[every].flatten(1))
    shafts = torch.complex(*flow.detach().to(wide(flow))[every].nan_to_num(0, 0, 0).flatten(-2).unbind(-2))
    barb = shafts.sgn() * (0.35 * shafts.abs()).clamp_max(step / 3)
    tips = tails + shafts
    ends = torch.stack([tails.expand_as(tips), tips - barb * (0.87 + 0.5j), tips - barb * (0.87 - 0.5j)], -1)
    along = torch.linspace(0, 1, min(max(height, width), 8 * step), device=flow.device)
    dots = (tips[..., None, None] + (ends - tips[..., None])[..., None] * along).flatten(-3)
    # Dots past the edge go to a frame of one pixel, which is then cut off.
    x, y = dots.real.round().clamp(-1, width).long() + 1, dots.imag.round().clamp(-1, height).long() + 1
    ink = torch.zeros(*flow.shape[:-3], (height + 2) * (width + 2), dtype=torch.bool, device=flow.device)
    ink = ink.scatter_(-1, y * (width + 2) + x, True).unflatten(-1, (1, height + 2, width + 2))[..., 1:-1, 1:-1]
    return torch.where(ink, image.new_tensor(colour)[:, None, None], image)
