"""Warps and the algebra of flows (Beymer & Poggio, §5.1.2).

A flow is (..., 2, H, W), x then y, in pixels, on its reference image's grid. It is also a two-channel
image, so the paper's bwarp-vect and fwarp-vect are `bwarp` and `fwarp` with a flow as their first argument.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.ops import raster
from vvtorch.ops.arguments import expect, expect_mask, expect_same, expect_size, leading
from vvtorch.ops.chunking import per_item
from vvtorch.ops.constants import literal
from vvtorch.ops.precision import no_autocast, wide
from vvtorch.ops.sample import (
    EDGE,
    Mode,
    expect_image,
    grid_scale,
    identity_grid,
    inside_grid,
    pixel_grid,
    sample,
    sample_grid,
)

MAX_STRETCH = 32.0
"""Neighbours that land further apart than this tear by default. Give it as `max_stretch` for one unbroken surface."""


@no_autocast
def bwarp(
    image: Tensor,
    flow: Tensor,
    valid: Tensor | None = None,
    flow_valid: Tensor | None = None,
    *,
    mode: Mode = "bilinear",
) -> tuple[Tensor, Tensor]:
    """Pull an image onto the reference's grid: `result(x) = image(x + flow(x))`.

    Args:
        image: (..., C, H, W). With `mode="nearest"` it may have any dtype, such as integer labels or a boolean mask.
        flow: (..., 2, H, W).
        valid: boolean (..., 1, H, W), the image's known pixels.
        flow_valid: boolean (..., 1, H, W), the flow's.
        mode: "bilinear", "bicubic" or "nearest".

    Returns:
        The result (..., C, H, W), which repeats the border past the image's edge, and a boolean (..., 1, H, W) of
        where it was read from known pixels alone.
    """
    _expect_pair(image, flow, valid, flow_valid, mode)
    pull = _Pull(image, flow, mode)
    result, seen = per_item(pull, image=image, flow=flow, valid=valid, flow_valid=flow_valid)
    return result, seen


@no_autocast
def concat_flows(
    ab: Tensor, bc: Tensor, ab_valid: Tensor | None = None, bc_valid: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The flow from a to c, by way of b: `ab + bwarp(bc, ab)`.

    Args:
        ab: (..., 2, H, W), on the grid of a.
        bc: (..., 2, H, W), on the grid of b.
        ab_valid: boolean (..., 1, H, W), where `ab` is known.
        bc_valid: the same for `bc`.

    Returns:
        The flow (..., 2, H, W), and its validity (..., 1, H, W).
    """
    expect("ab", ab, "..., 2, H, W")
    expect("bc", bc, "..., 2, H, W")
    expect_same(2, ab=ab, bc=bc)
    expect_mask("ab_valid", ab_valid, ab=ab)
    expect_mask("bc_valid", bc_valid, bc=bc)
    pull = _Pull(bc, ab, "bilinear")

    def concat(bc: Tensor, ab: Tensor, bc_valid: Tensor | None, ab_valid: Tensor | None) -> tuple[Tensor, Tensor]:
        onward, seen = pull(bc, ab, bc_valid, ab_valid)
        return ab + onward, seen

    ac, valid = per_item(concat, bc=bc, ab=ab, bc_valid=bc_valid, ab_valid=ab_valid)
    return ac, valid


@no_autocast
def fwarp(
    image: Tensor,
    flow: Tensor,
    valid: Tensor | None = None,
    flow_valid: Tensor | None = None,
    *,
    depth: Tensor | None = None,
    max_stretch: float | None = None,
    mode: Mode = "bilinear",
) -> tuple[Tensor, Tensor]:
    """Push an image along a flow, by four-corner mapping: `result(x + flow(x)) = image(x)`.

    A smooth expansion leaves no holes. Where the flow jumps, as at the edge of a moving object, the image tears, and
    what is uncovered is invalid.

    Args:
        image: (..., C, H, W). With `mode="nearest"` it may have any dtype.
        flow: (..., 2, H, W).
        valid: boolean (..., 1, H, W). Pixels outside it land, and mark the result invalid.
        flow_valid: boolean (..., 1, H, W). Pixels outside it land nowhere.
        depth: (..., 1, H, W). Where the flow folds, the least wins. With none, the surface that moved furthest does.
        max_stretch: tear only where neighbours land more than this many pixels apart, and stretch across other jumps.
        mode: "bilinear", "bicubic" or "nearest".

    Returns:
        The result (..., C, H, W), which is zero where nothing landed, and its validity (..., 1, H, W).
    """
    _expect_pair(image, flow, valid, flow_valid, mode)
    back, found = invert_flow(flow.to(wide(flow)), flow_valid, depth=depth, max_stretch=max_stretch)
    view, seen = bwarp(image, back, valid, found, mode=mode)
    return view.masked_fill(~found, 0), seen


@no_autocast
def invert_flow(
    flow: Tensor, valid: Tensor | None = None, *, depth: Tensor | None = None, max_stretch: float | None = None
) -> tuple[Tensor, Tensor]:
    """The flow that leads back, on the other image's grid.

    Args:
        flow: (..., 2, H, W).
        valid: boolean (..., 1, H, W), where it is known.
        depth: (..., 1, H, W), which settles folds as in `fwarp`.
        max_stretch: which settles tears as in `fwarp`.

    Returns:
        The inverse (..., 2, H, W), which is zero where nothing landed, and its validity (..., 1, H, W).
    """
    expect("flow", flow, "..., 2, H, W")
    expect_mask("valid", valid, flow=flow)
    if depth is not None:
        expect("depth", depth, "..., 1, H, W")
        expect_same(2, flow=flow, depth=depth)
    height, width = flow.shape[-2:]
    if min(height, width) < 2:
        raise ValueError(f"flow has shape {tuple(flow.shape)}; expected at least 2 rows and 2 columns")
    if max_stretch is not None and not max_stretch > 0:
        raise ValueError(f"max_stretch is {max_stretch}; expected more than 0 pixels")
    grid = pixel_grid(height, width, flow)
    longest = MAX_STRETCH if max_stretch is None else max_stretch

    def invert(flow: Tensor, depth: Tensor | None, valid: Tensor | None) -> tuple[Tensor, Tensor]:
        source, found = raster.sources(flow.to(grid.dtype), depth, valid, longest, tear=max_stretch is None)
        # Clamping removes rounding only, so it must not stop the gradient.
        rounding = torch.minimum(source.detach().clamp_min(0), grid[:, -1:, -1:]) - source.detach()
        return ((source + rounding - grid) * found).to(flow.dtype), found

    back, found = per_item(invert, flow=flow, depth=depth, valid=valid)
    return back, found


@no_autocast
def occlusion(forward: Tensor, backward: Tensor, *, relative: float = 0.01, absolute: float = 0.5) -> Tensor:
    """The reference's pixels that the other image hides: those that the two flows do not bring back.

    With `f` a pixel's flow and `b` the backward flow where it lands, it is hidden if
    `|f + b|² > relative · (|f|² + |b|²) + absolute` (Sundaram, Brox & Keutzer, 2010), if it leaves the picture, or if
    either flow is NaN.

    Args:
        forward: (..., 2, H, W), from the reference to the other image.
        backward: (..., 2, H, W), from the other image to the reference.
        relative: the mismatch that is forgiven in proportion to the motion.
        absolute: the mismatch that is always forgiven, in square pixels.

    Returns:
        Boolean (..., 1, H, W).
    """
    expect("forward", forward, "..., 2, H, W")
    expect("backward", backward, "..., 2, H, W")
    expect_same(2, forward=forward, backward=backward)
    leading(3, forward=forward, backward=backward)
    dtype = wide(forward, backward)
    there = forward.detach().to(dtype)
    backward = backward.detach().to(dtype)
    # An unknown flow goes in as a mask, since a NaN would spoil neighbours that give it no weight.
    known = backward.isfinite().all(-3, keepdim=True)
    back, seen = bwarp(backward.nan_to_num(0, 0, 0), there, known)
    mismatch = (there + back).square().sum(-3, keepdim=True)
    motion = (there.square() + back.square()).sum(-3, keepdim=True)
    return ~(seen & (mismatch <= relative * motion + absolute))


@no_autocast
def resize_flow(flow: Tensor, size: tuple[int, int]) -> Tensor:
    """The flow between the same two images once they are resized, as `torch.nn.functional.interpolate` does.

    Args:
        flow: (..., 2, H, W).
        size: the new height and width.

    Returns:
        (..., 2, h, w), interpolated bilinearly without aliasing, with x and y each scaled by its own side's ratio.
    """
    expect("flow", flow, "..., 2, H, W")
    height, width = expect_size(size)
    batch = flow.shape[:-3]
    flows = flow.to(wide(flow)).reshape(math.prod(batch), *flow.shape[-3:])
    along = width / flow.shape[-1]
    down = height / flow.shape[-2]
    flows = F.interpolate(flows, (height, width), mode="bilinear", antialias=min(along, down) < 1)
    flows = flows * literal(flows, (((along,),), ((down,),)))
    return flows.reshape(*batch, 2, height, width).to(flow.dtype)


@no_autocast
def move_points(flow: Tensor, points: Tensor) -> Tensor:
    """Carry points (..., N, D) along a flow (..., 2, H, W). Coordinates after x and y stay as they are."""
    expect("flow", flow, "..., 2, H, W")
    expect("points", points, "..., N, D")
    moves = sample(flow, points[..., :2].mT[..., None])[..., 0].mT
    return points + F.pad(moves, (0, points.shape[-1] - 2))


def _expect_pair(image: Tensor, flow: Tensor, valid: Tensor | None, flow_valid: Tensor | None, mode: Mode) -> None:
    expect_image(image, mode)
    expect("flow", flow, "..., 2, H, W")
    expect_same(2, image=image, flow=flow)
    expect_mask("valid", valid, image=image)
    expect_mask("flow_valid", flow_valid, flow=flow)


class _Pull:
    """The backward warp of one chunk after another, with the grid that they share."""

    def __init__(self, image: Tensor, flow: Tensor, mode: Mode) -> None:
        self.mode = mode
        self.height, self.width = flow.shape[-2:]
        like = flow.new_empty(0, dtype=wide(image, flow))
        self.identity = identity_grid(self.height, self.width, like)
        self.scale = grid_scale(self.height, self.width, like)

    def __call__(
        self, image: Tensor, flow: Tensor, valid: Tensor | None, flow_valid: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        grid = self.identity.addcmul(flow, self.scale)
        seen = inside_grid(grid, self.height, self.width)
        if flow_valid is not None:
            seen = seen & flow_valid
        if self.mode == "nearest":
            points = pixel_grid(self.height, self.width, grid) + flow
            if valid is not None:
                seen = seen & sample(valid, points, mode="nearest")
            return sample(image, points, mode="nearest"), seen

        if valid is not None:
            unknown = (~valid).to(grid.dtype)
            if self.mode == "bicubic":  # It reads one pixel further each way.
                unknown = F.max_pool2d(unknown, 3, stride=1, padding=1)
            seen = seen & (sample_grid(unknown, grid.detach()) <= EDGE)
        return sample_grid(image.to(grid.dtype), grid, mode=self.mode).to(image.dtype), seen
