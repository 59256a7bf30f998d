"""Forward warping by bilinear splatting (Niklaus & Liu, "Softmax splatting for video frame interpolation", 2020)."""

from typing import Literal

import torch
from torch import Tensor

from vvtorch.ops.arguments import expect, expect_choice, expect_mask, expect_same
from vvtorch.ops.chunking import per_item
from vvtorch.ops.precision import no_autocast, wide
from vvtorch.ops.sample import EDGE

_MARGIN = 2
"""Pixels land on a canvas this much larger each way. Those that miss the picture are put wholly in the margin."""


@no_autocast
def splat(
    image: Tensor,
    flow: Tensor,
    weight: Tensor | None = None,
    *,
    valid: Tensor | None = None,
    mode: Literal["average", "sum"] = "average",
) -> tuple[Tensor, Tensor]:
    """Push each pixel along a flow, and share it among the four pixels around where it lands.

    With `b` a pixel's bilinear share, the result is `Σ b · exp(weight) · image / Σ b · exp(weight)`. Gradients reach
    the image, the flow and the weight. Unlike `fwarp` it blends what overlaps, and an expansion past 2× leaves holes.

    Args:
        image: (..., C, H, W).
        flow: (..., 2, H, W). A pixel whose flow is NaN lands nowhere.
        weight: (..., 1, H, W), of any size, whose softmax settles overlaps. With none, all pixels count alike.
        valid: boolean (..., 1, H, W). Pixels outside it land nowhere.
        mode: "average", or "sum" for `Σ b · image`, which keeps the image's total and takes no weight.

    Returns:
        The result (..., C, H, W), and a boolean (..., 1, H, W) of where anything landed. Elsewhere it is zero.
    """
    expect("image", image, "..., C, H, W")
    expect("flow", flow, "..., 2, H, W")
    if weight is not None:
        expect("weight", weight, "..., 1, H, W")
    expect_same(2, image=image, flow=flow, weight=weight)
    expect_mask("valid", valid, image=image)
    expect_choice("mode", mode, ("average", "sum"))
    if mode == "sum" and weight is not None:
        raise ValueError("mode is 'sum', which has no softmax; expected no weight (multiply the image by it)")
    dtype = wide(image, flow)

    def push(part: Tensor, flow: Tensor, weight: Tensor | None, valid: Tensor | None) -> tuple[Tensor, Tensor]:
        flow = flow.to(dtype)
        landing = _Landing(flow if valid is None else flow.masked_fill(~valid, torch.nan))
        values = part.to(dtype).flatten(2)[:, :, None]
        shares = landing.shares
        total = landing.add_up(shares)
        if mode == "sum":
            return landing.add_up(shares * values).to(image.dtype), total > 0
        landed = total > EDGE
        if weight is not None:
            shares = shares * landing.relative(weight.to(dtype)).exp()
            total = landing.add_up(shares)
        average = landing.add_up(shares * values) / total.masked_fill(~landed, torch.inf)
        return average.to(image.dtype), landed

    result, landed = per_item(push, image=image, flow=flow, weight=weight, valid=valid)
    return result, landed


class _Landing:
    """The four pixels that each pixel of a flow (B, 2, H, W) lands among, and its `shares` (B, 1, 4, H·W) of them."""

    def __init__(self, flow: Tensor) -> None:
        height, width = flow.shape[-2:]
        self.canvas = height + 2 * _MARGIN, width + 2 * _MARGIN
        away = float(max(self.canvas))
        flow = flow.nan_to_num(away, away, away)
        whole = flow.detach().floor()
        right, below = (flow - whole).flatten(2).unbind(1)
        left, above = 1 - right, 1 - below
        self.shares = torch.stack([above * left, above * right, below * left, below * right], 1)[:, None]

        columns = torch.arange(width, device=flow.device)
        rows = torch.arange(height, device=flow.device)[:, None]
        x = (whole[:, 0] + columns).clamp(-_MARGIN, width).long() + _MARGIN
        y = (whole[:, 1] + rows).clamp(-_MARGIN, height).long() + _MARGIN
        first = (y * self.canvas[1] + x).flatten(1)
        under = first + self.canvas[1]
        self.index = torch.cat([first, first + 1, under, under + 1], 1)[:, None]

    def _blank(self, like: Tensor, value: float) -> Tensor:
        return like.new_full((*like.shape[:2], self.canvas[0] * self.canvas[1]), value)

    def add_up(self, values: Tensor) -> Tensor:
        """(B, C, H, W): the sum of the `values` (B, C, 4, H·W) that land on each pixel."""
        index = self.index.expand(-1, values.shape[1], -1)
        canvas = self._blank(values, 0).scatter_add_(2, index, values.flatten(2))
        return canvas.unflatten(2, self.canvas)[..., _MARGIN:-_MARGIN, _MARGIN:-_MARGIN].contiguous()

    def relative(self, weight: Tensor) -> Tensor:
        """(B, 1, 4, H·W): `weight` (B, 1, H, W) less the greatest that lands on the same pixel.

        That leaves each softmax as it is, and keeps its exponentials from overflowing or all vanishing.
        """
        limits = torch.finfo(weight.dtype)
        weight = weight.clamp(limits.min, limits.max).flatten(2)[:, :, None]
        rivals = weight.detach().where(self.shares > 0, limits.min).flatten(2)
        greatest = self._blank(rivals, limits.min).scatter_reduce_(2, self.index, rivals, "amax")
        # Only a pixel with no share can exceed the greatest.
        return (weight - greatest.gather(2, self.index).view_as(self.shares)).clamp_max(0)
