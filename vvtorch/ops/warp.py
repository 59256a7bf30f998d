"""Warps and the algebra of flows (Beymer & Poggio, §5.1.2).

A flow is (..., 2, H, W), x then y, in pixels, on its reference image's grid. It is also a two-channel
image, so the paper's bwarp-vect and fwarp-vect are `bwarp` and `fwarp` with a flow as their first argument.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.ops import raster
from vvtorch.ops.contract import (
    chunk_size,
    expect,
    expect_mask,
    expect_same,
    flatten,
    in_chunks,
    leading,
    no_autocast,
    wide,
)
from vvtorch.ops.sample import EDGE, inside, pixel_grid, sample

MAX_STRETCH = 32.0


@no_autocast
def bwarp(
    image: Tensor, flow: Tensor, valid: Tensor | None = None, flow_valid: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Pull an image onto the reference's grid: `result(x) = image(x + flow(x))`.

    image: (..., C, H, W). flow: (..., 2, H, W). `valid` and `flow_valid`, boolean (..., 1, H, W),
    mark what is known of each. Returns the result, and where it was read from known pixels alone.
    Past the image's edge the border is repeated.
    """
    _expect_pair(image, flow, valid, flow_valid)
    return _pull(image, flow, valid, flow_valid, lambda pulled, _: pulled)


@no_autocast
def concat_flows(
    ab: Tensor, bc: Tensor, ab_valid: Tensor | None = None, bc_valid: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The flow from a to c, by way of b: `ab + bwarp(bc, ab)`. Returns it and its validity."""
    expect("ab", ab, "..., 2, H, W")
    expect("bc", bc, "..., 2, H, W")
    expect_same(2, ab=ab, bc=bc)
    expect_mask("ab_valid", ab_valid, ab=ab)
    expect_mask("bc_valid", bc_valid, bc=bc)
    return _pull(bc, ab, bc_valid, ab_valid, torch.add)


@no_autocast
def fwarp(
    image: Tensor,
    flow: Tensor,
    valid: Tensor | None = None,
    flow_valid: Tensor | None = None,
    *,
    depth: Tensor | None = None,
    max_stretch: float = MAX_STRETCH,
) -> tuple[Tensor, Tensor]:
    """Push an image along a flow, by four-corner mapping: `result(x + flow(x)) = image(x)`.

    image: (..., C, H, W). flow: (..., 2, H, W). Returns the result and its validity; the result is
    zero where nothing landed. Expansion leaves no holes.

    Where the flow folds, the surface of least `depth` (..., 1, H, W) wins, or, with no depth, the
    one that moved furthest. Where neighbours land more than `max_stretch` pixels apart, it tears.
    Pixels outside `flow_valid` land nowhere. Those outside `valid` land, and mark the result invalid.
    """
    _expect_pair(image, flow, valid, flow_valid)
    back, found = invert_flow(flow.to(wide(flow)), flow_valid, depth=depth, max_stretch=max_stretch)
    view, seen = _pull(image, back, valid, found, lambda pulled, _: pulled)
    return view.where(found, 0), seen


@no_autocast
def invert_flow(
    flow: Tensor, valid: Tensor | None = None, *, depth: Tensor | None = None, max_stretch: float = MAX_STRETCH
) -> tuple[Tensor, Tensor]:
    """The flow that leads back, on the other image's grid, and its validity. Zero where nothing landed.

    `depth` and `max_stretch` settle folds and tears, as in `fwarp`.
    """
    expect("flow", flow, "..., 2, H, W")
    expect_mask("valid", valid, flow=flow)
    if depth is not None:
        expect("depth", depth, "..., 1, H, W")
        expect_same(2, flow=flow, depth=depth)
    height, width = flow.shape[-2:]
    if min(height, width) < 2:
        raise ValueError(f"flow has shape {tuple(flow.shape)}; expected at least 2 rows and 2 columns")
    grid = pixel_grid(height, width, flow)

    def invert(part: Tensor, depth: Tensor | None, valid: Tensor | None) -> tuple[Tensor, Tensor]:
        source, found = raster.sources(part.to(grid.dtype), depth, valid, max_stretch)
        # Clamping removes rounding only, so it must not stop the gradient.
        limit = torch.minimum(source.detach().clamp_min(0), grid[:, -1:, -1:]) - source.detach()
        return ((source + limit - grid) * found).to(part.dtype), found

    return _per_item(invert, 1 << 16, flow=flow, depth=depth, valid=valid)


@no_autocast
def move_points(flow: Tensor, points: Tensor) -> Tensor:
    """Carry points (..., N, D) along a flow (..., 2, H, W). Coordinates after x and y stay as they are."""
    expect("flow", flow, "..., 2, H, W")
    expect("points", points, "..., N, D")
    moves = sample(flow, points[..., :2].mT[..., None])[..., 0].mT
    return points + F.pad(moves, (0, points.shape[-1] - 2))


def _expect_pair(image: Tensor, flow: Tensor, valid: Tensor | None, flow_valid: Tensor | None) -> None:
    expect("image", image, "..., C, H, W")
    expect("flow", flow, "..., 2, H, W")
    expect_same(2, image=image, flow=flow)
    expect_mask("valid", valid, image=image)
    expect_mask("flow_valid", flow_valid, flow=flow)


def _pull(
    image: Tensor,
    flow: Tensor,
    valid: Tensor | None,
    flow_valid: Tensor | None,
    finish: Callable[[Tensor, Tensor], Tensor],
) -> tuple[Tensor, Tensor]:
    """The backward warp, with `finish(pulled, flow)` applied while each chunk is still in cache."""
    height, width = flow.shape[-2:]
    grid = pixel_grid(height, width, flow)

    def pull(flow: Tensor, image: Tensor, valid: Tensor | None, known: Tensor | None) -> tuple[Tensor, Tensor]:
        points = grid + flow
        seen = inside(points, height, width)
        if valid is not None:
            seen = seen & (sample(valid.to(points.dtype), points.detach()) >= 1 - EDGE)
        return finish(sample(image, points), flow), seen if known is None else seen & known

    return _per_item(pull, 1 << 16, flow=flow, image=image, valid=valid, flow_valid=flow_valid)


def _per_item(op: Callable[..., tuple[Tensor, Tensor]], pixels: int, **maps: Tensor | None) -> tuple[Tensor, Tensor]:
    """Apply `op` to broadcast, flattened chunks of `maps`, and give its results their leading axes back."""
    batch, first = leading(3, **maps), next(iter(maps.values()))
    assert first is not None
    size = chunk_size(first.shape[-2] * first.shape[-1], first.device, pixels)
    result, valid = in_chunks(op, size, *(v if v is None else flatten(v, batch) for v in maps.values()))
    return result.reshape(*batch, *result.shape[1:]), valid.reshape(*batch, *valid.shape[1:])
