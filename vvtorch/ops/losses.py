"""Losses for learning flow with no ground truth. Images are in [0, 1]."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.ops.arguments import expect, expect_choice, expect_mask, expect_same, flatten, leading
from vvtorch.ops.precision import no_autocast, wide

Reduction = Literal["mean", "none"]

_CHARBONNIER = 1e-3
"""Differences well under this count by their square, and larger ones by their size."""
_SSIM_WINDOW = 5
_CENSUS_NOISE = 0.9 / 255
"""A neighbour that differs by much less than this counts as equal. This and the next are UnFlow's."""
_CENSUS_SOFTNESS = 0.1


@no_autocast
def photometric_loss(
    reference: Tensor, warped: Tensor, valid: Tensor | None = None, *, ssim: float = 0.0, reduction: Reduction = "mean"
) -> Tensor:
    """How far a warped image is from the reference: `√(difference² + ε²) − ε`, with ε = 0.001, by kornia.

    Args:
        reference: (..., C, H, W).
        warped: (..., C, H, W), such as the result of `bwarp`.
        valid: boolean (..., 1, H, W), the pixels that count.
        ssim: the share, from 0 to 1, that is instead `(1 − SSIM) / 2` in a window of 5 pixels. 0.85 is usual.
        reduction: the "mean" over items, or "none" for each item's own.

    Returns:
        A scalar, or (...). An item's loss is the mean over its valid pixels, and 0 if it has none.
    """
    from kornia.losses import charbonnier_loss, ssim_loss  # Importing kornia takes a second.

    batch, reference, warped, valid = _pair(reference, warped, valid, reduction)
    if not 0 <= ssim <= 1:
        raise ValueError(f"ssim is {ssim}; expected from 0 to 1")
    # What is invalid must not reach its neighbours' windows.
    reference = reference.masked_fill(~valid, 0)
    warped = warped.masked_fill(~valid, 0)
    loss = _CHARBONNIER * charbonnier_loss(reference / _CHARBONNIER, warped / _CHARBONNIER, reduction="none")
    if ssim and len(loss):
        loss = loss.lerp(ssim_loss(reference, warped, _SSIM_WINDOW, reduction="none"), ssim)
    return _reduce(_masked_mean(loss, valid), batch, reduction)


@no_autocast
def census_loss(
    reference: Tensor, warped: Tensor, valid: Tensor | None = None, *, window: int = 7, reduction: Reduction = "mean"
) -> Tensor:
    """The soft Hamming distance between ternary census transforms (Meister, Hur & Roth, "UnFlow", 2018).

    It asks only which of its neighbours each pixel is brighter than, so it withstands a change of light.

    Args:
        reference: (..., C, H, W). Channels are averaged.
        warped: (..., C, H, W), such as the result of `bwarp`.
        valid: boolean (..., 1, H, W), the pixels that count, as centres and as neighbours.
        window: the odd side of the neighbourhood.
        reduction: the "mean" over items, or "none" for each item's own.

    Returns:
        A scalar, or (...), from 0 to 1: about the share of an item's valid pairs of neighbours that disagree.
    """
    batch, reference, warped, valid = _pair(reference, warped, valid, reduction)
    if window < 3 or window % 2 == 0:
        raise ValueError(f"window is {window}; expected an odd number of at least 3")
    reach = window // 2
    height, width = reference.shape[-2:]
    grey = torch.cat([reference.mean(1, keepdim=True), warped.mean(1, keepdim=True)], 1).masked_fill(~valid, 0)
    known = valid.to(grey.dtype)
    padded_grey = F.pad(grey, [reach] * 4)
    padded_known = F.pad(known, [reach] * 4)

    total = torch.zeros_like(known)
    pairs = torch.zeros_like(known)
    # A pair's distance is the same from either end, so half of the window is enough.
    for place in range(window**2 // 2):
        row, column = divmod(place, window)
        neighbour = (..., slice(row, row + height), slice(column, column + width))
        contrast = padded_grey[neighbour] - grey
        sign = contrast * (contrast.square() + _CENSUS_NOISE**2).rsqrt()
        change = sign.diff(dim=1).square()
        counted = known * padded_known[neighbour]
        total = total + counted * change / (change + _CENSUS_SOFTNESS)
        pairs = pairs + counted
    return _reduce(total.sum((1, 2, 3)) / pairs.sum((1, 2, 3)).clamp_min(1), batch, reduction)


@no_autocast
def smoothness_loss(
    flow: Tensor, image: Tensor | None = None, *, order: int = 1, edge: float = 150.0, reduction: Reduction = "mean"
) -> Tensor:
    """The mean size of a flow's derivatives, excused at the image's edges (Jonschkowski et al., "UFlow", 2020).

    Along each axis it is the mean of `exp(−edge · |∂ image|) · |∂ⁿ flow|`, and the two axes are averaged.

    Args:
        flow: (..., 2, H, W).
        image: (..., C, H, W), the reference. With none, every place counts alike.
        order: 1 favours constant flow, and 2 affine flow.
        edge: how quickly contrast in the image excuses a change in the flow.
        reduction: the "mean" over items, or "none" for each item's own.

    Returns:
        A scalar, or (...).
    """
    expect("flow", flow, "..., 2, H, W")
    if image is not None:
        expect("image", image, "..., C, H, W")
    expect_same(2, flow=flow, image=image)
    expect_choice("reduction", reduction, ("mean", "none"))
    if order not in (1, 2):
        raise ValueError(f"order is {order}; expected 1 or 2")
    if min(flow.shape[-2:]) <= order:
        raise ValueError(f"flow has shape {tuple(flow.shape)}; expected at least {order + 1} rows and columns")
    batch = leading(3, flow=flow, image=image)
    flow = flow.to(wide(flow))

    def along(axis: int) -> Tensor:
        change = flow.diff(order, axis).abs()
        if image is not None:
            length = change.shape[axis]
            contrast = image.narrow(axis, order, length).to(flow.dtype) - image.narrow(axis, 0, length)
            change = change * (-edge * contrast.abs().mean(-3, keepdim=True)).exp()
        return change.mean((-3, -2, -1))

    return _reduce((along(-1) + along(-2)) / 2, batch, reduction)


def _pair(
    reference: Tensor, warped: Tensor, valid: Tensor | None, reduction: Reduction
) -> tuple[tuple[int, ...], Tensor, Tensor, Tensor]:
    """Check a loss's arguments. Gives their leading axes, and each of them as (B, C, H, W) in full precision."""
    expect("reference", reference, "..., C, H, W")
    expect("warped", warped, "..., C, H, W")
    expect_same(3, reference=reference, warped=warped)
    expect_mask("valid", valid, reference=reference)
    expect_choice("reduction", reduction, ("mean", "none"))
    batch = leading(3, reference=reference, warped=warped, valid=valid)
    dtype = wide(reference, warped)
    if valid is None:
        valid = reference.new_ones(1, *reference.shape[-2:], dtype=torch.bool)
    return batch, flatten(reference.to(dtype), batch), flatten(warped.to(dtype), batch), flatten(valid, batch)


def _masked_mean(loss: Tensor, valid: Tensor) -> Tensor:
    return (loss.mean(1, keepdim=True) * valid).sum((1, 2, 3)) / valid.sum((1, 2, 3)).clamp_min(1)


def _reduce(losses: Tensor, batch: tuple[int, ...], reduction: Reduction) -> Tensor:
    return losses.mean() if reduction == "mean" else losses.reshape(batch)
