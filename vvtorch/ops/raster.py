"""Four-corner mapping: for each pixel of a forward warp's result, the point that lands on it.

Four neighbouring pixels make a *cell*, which the flow carries to a quadrilateral. A point of the cell at
(u, v), each from −½ to ½, lands at `centre + along·u + down·v + twist·u·v`. Those four vectors are
the eight numbers of a *quad*, with `centre` measured from the cell's first pixel.
"""

import torch
from torch import Tensor

from vvtorch.ops.chunking import chunk_size, chunks
from vvtorch.ops.sample import EDGE
from vvtorch.ops.tears import untorn

_NOTHING = torch.iinfo(torch.int64).max


def _corners(field: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    return field[..., :-1, :-1], field[..., :-1, 1:], field[..., 1:, :-1], field[..., 1:, 1:]


def _quads(flow: Tensor) -> list[Tensor]:
    """The eight numbers of each cell of flows (B, 2, H, W), as flat tensors."""
    a, b, c, d = _corners(flow.transpose(0, 1))
    top, bottom = b - a, d - c
    along = top.lerp(bottom, 0.5)
    down = torch.add(c - a, bottom - top, alpha=0.5)
    centre = torch.add(a, top + down, alpha=0.5).add_(0.5)
    x, y, ax, ay, dx, dy, tx, ty = (p.flatten() for pair in (centre, along, down, bottom - top) for p in pair)
    return [x, y, ax + 1, ay, dx, dy + 1, tx, ty]


def _cross(ax: Tensor, ay: Tensor, bx: Tensor, by: Tensor) -> Tensor:
    return (ax * by).addcmul_(ay, bx, value=-1)


def _unmap(quad: list[Tensor], x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The (u, v) that each quad takes to (x, y). NaN or beyond ±½ where there is none."""
    cx, cy, ax, ay, dx, dy, tx, ty = quad
    x, y = x - cx, y - cy
    # Crossing both sides with `along + twist·v` leaves a quadratic in v. Its smaller root is written
    # in the form that stays exact as the twist vanishes.
    k0, k2 = _cross(x, y, ax, ay), _cross(tx, ty, dx, dy)
    k1 = _cross(ax, ay, dx, dy).addcmul_(x, ty).addcmul_(y, tx, value=-1)
    q = k1 + (k1 * k1).addcmul_(k0, k2, value=-4).sqrt().copysign(k1)
    # In a cell that folds over itself, the larger root can be the one on the side that faces forward.
    larger = (q.detach() + k2.detach().abs()).mul_(q.detach()) < 0
    v = torch.where(larger, q * -0.25, -k0).mul_(2) / torch.where(larger, k2, q)
    ax, ay = ax.addcmul(tx, v), ay.addcmul(ty, v)
    reach = (x.addcmul(dx, v, value=-1) * ax).addcmul_(y.addcmul(dy, v, value=-1), ay)
    return reach / (ax * ax).addcmul_(ay, ay), v


def _boxes(flow: Tensor, valid: Tensor | None, max_stretch: float, tear: bool) -> tuple[Tensor, Tensor]:
    """The first pixel and the size, each (2, cells), of the block of pixels that each cell may cover."""
    height, width = flow.shape[-2:]
    landing = flow.transpose(0, 1).clone(memory_format=torch.contiguous_format)
    landing[0] += torch.arange(width, device=flow.device)
    landing[1] += torch.arange(height, device=flow.device)[:, None]
    if valid is not None:
        landing.masked_fill_(~valid.transpose(0, 1), torch.nan)
    low, high = landing[..., :-1].minimum(landing[..., 1:]), landing[..., :-1].maximum(landing[..., 1:])
    low = low[..., :-1, :].minimum(low[..., 1:, :]).flatten(1)
    high = high[..., :-1, :].maximum(high[..., 1:, :]).flatten(1)
    whole = (max_stretch - (high - low)).sign_().add_(1).clamp_max_(1)
    if tear:
        whole *= untorn(landing).flatten()
    first, last = low.sub_(EDGE).ceil_().clamp_min_(0), high.add_(EDGE).floor_()
    last[0].clamp_max_(width - 1)
    last[1].clamp_max_(height - 1)
    return first, last.sub_(first).add_(1).clamp_min_(0).mul_(whole).nan_to_num_(0, 0, 0)


def _ordered(value: Tensor) -> Tensor:
    """Integers that sort as the floats do, in the upper half of an int64."""
    bits = value.float().view(torch.int32)
    return (bits ^ ((bits >> 31) & 0x7FFFFFFF)).long() << 32


def _rasterize(
    flow: Tensor, depth: Tensor, valid: Tensor | None, max_stretch: float, tear: bool
) -> tuple[Tensor, Tensor]:
    count, _, height, width = flow.shape
    first, size = _boxes(flow, valid, max_stretch, tear)
    quads, covered = _quads(flow), (size[0] * size[1]).long()
    ends = covered.cumsum(0)
    column, row, item = (
        index.flatten()
        for index in torch.broadcast_tensors(
            torch.arange(width - 1, device=flow.device, dtype=flow.dtype),
            torch.arange(height - 1, device=flow.device, dtype=flow.dtype)[:, None],
            torch.arange(count, device=flow.device)[:, None, None] * (height * width),
        )
    )
    a, b, c, d = _corners(depth)
    order = _ordered((a + b).add_(c).add_(d).flatten()) + torch.arange(len(covered), device=flow.device)

    # Misses go to one spare pixel at the end, which is cheaper than filtering them out.
    spare = count * height * width
    best = torch.full((spare + 1,), _NOTHING, device=flow.device)
    source = flow.new_zeros(2, spare + 1)
    total, budget = int(ends[-1]) if count else 0, chunk_size(1, flow.device, 1 << 17)
    for part in chunks(total, budget) if total else ():
        trial = torch.arange(part.start, min(part.stop, total), device=flow.device)
        cell = _owners(ends, part.start, len(trial))
        left, top, columns, x0, y0, *quad = (v.index_select(0, cell) for v in (*first, size[0], column, row, *quads))
        remaining = (ends.index_select(0, cell) - trial).to(flow.dtype).sub_(1)
        down = (remaining / columns).floor_()
        x, y = left.add_(remaining).addcmul_(down, columns, value=-1), top.add_(down)
        u, v = _unmap(quad, x - x0, y - y0)
        pixel = item.index_select(0, cell).add_(y.long(), alpha=width).add_(x.long())
        pixel = pixel.where(u.abs().maximum(v.abs()) <= 0.5 + EDGE, spare)
        key = order.index_select(0, cell)
        best.scatter_reduce_(0, pixel, key, "amin")
        pixel = pixel.where(best.index_select(0, pixel) == key, spare)
        source[0].scatter_(0, pixel, u.add_(x0).add_(0.5))
        source[1].scatter_(0, pixel, v.add_(y0).add_(0.5))
    best = best[:spare].view(count, 1, height, width)
    source = source[:, :spare].view(2, count, height, width).transpose(0, 1).contiguous()
    return source, (best & 0xFFFFFFFF).masked_fill_(best == _NOTHING, -1)


def _owners(ends: Tensor, start: int, count: int) -> Tensor:
    """The cell of each of `count` trials from `start` on, where cell i's trials end at `ends[i]`."""
    bounds = torch.searchsorted(ends, torch.arange(2, device=ends.device) * count + start, right=True)
    low, high = bounds.tolist()
    steps = (ends[low:high] - start).bincount(minlength=count)
    return steps[:count].cumsum(0).add_(low)


# As an operator of its own, the search has a fixed output shape for `torch.compile` and meta tensors.
torch.library.define(
    "vvtorch::rasterize", "(Tensor flow, Tensor depth, Tensor? valid, float stretch, bool tear) -> (Tensor, Tensor)"
)
torch.library.impl("vvtorch::rasterize", "default", _rasterize)
torch.library.impl(
    "vvtorch::rasterize",
    "meta",
    lambda flow, depth, *_: (flow.new_empty(flow.shape), depth.new_empty(depth.shape, dtype=torch.int64)),
)


def sources(
    flow: Tensor, depth: Tensor | None, valid: Tensor | None, max_stretch: float, tear: bool
) -> tuple[Tensor, Tensor]:
    """For each pixel, the point (B, 2, H, W) that `flow` takes there, and whether there is one."""
    if depth is None:
        depth = -flow.detach().square().sum(1, keepdim=True)
    source, cell = torch.ops.vvtorch.rasterize(flow.detach(), depth.detach(), valid, max_stretch, tear)
    found = cell >= 0
    if not (flow.requires_grad and torch.is_grad_enabled()):
        return source, found
    # Which cell wins has no gradient. Where in it the pixel lies has, so that part is solved again.
    height, width = flow.shape[-2:]
    cell = cell.clamp_min(0)
    x = torch.arange(width, device=flow.device) - cell % (width - 1)
    y = torch.arange(height, device=flow.device)[:, None] - cell // (width - 1) % (height - 1)
    quad = [
        value.index_select(0, cell.flatten()).view(cell.shape).where(found, square)
        for value, square in zip(_quads(flow), (0, 0, 1, 0, 0, 1, 0, 0), strict=True)
    ]
    within = torch.cat(_unmap(quad, x.to(flow.dtype), y.to(flow.dtype)), 1)
    return source + (within - within.detach()), found
