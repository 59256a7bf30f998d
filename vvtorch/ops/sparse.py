"""Dense flow from sparse correspondences: line segments, or points (Beymer & Poggio, §2.2 and §5.1.1)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from vvtorch.ops.align import fit_affine, transform_points
from vvtorch.ops.arguments import expect, expect_same, leading
from vvtorch.ops.chunking import chunk_size, in_chunks
from vvtorch.ops.precision import no_autocast, wide
from vvtorch.ops.sample import pixel_grid


@no_autocast
def flow_from_segments(
    reference: Tensor, target: Tensor, size: tuple[int, int], *, a: float = 1.0, b: float = 2.0, p: float = 0.5
) -> Tensor:
    """Beier and Neely's flow (..., 2, H, W), which takes each `reference` segment to its `target`.

    Both are (..., L, 2, 2): L segments of two (x, y) ends. A segment's pull on a pixel has the weight
    `(length ** p / (a + distance)) ** b`. One of no length acts as a point, with a length of a pixel.
    """
    expect("reference", reference, "..., L, 2, 2")
    expect("target", target, "..., L, 2, 2")
    expect_same(3, reference=reference, target=target)
    batch, dtype = leading(3, reference=reference, target=target), wide(reference, target)
    start, end = reference.to(dtype).unbind(-2)
    new_start, new_end = target.to(dtype).unbind(-2)
    line, new_line = end - start, new_end - new_start
    point = line.square().sum(-1, keepdim=True) < 1e-12
    length, new_length = _length(line).masked_fill(point, 1), _length(new_line)
    along = line / length
    # Each segment moves the plane affinely: stretched along the segment, and not across it.
    stretch, turn = new_line / length - along, _normal(new_line / new_length - along)
    linear = stretch[..., None] * along[..., None, :] + turn[..., None] * _normal(along)[..., None, :]
    linear = linear * ~point[..., None]
    shift = new_start - start - (linear * start[..., None, :]).sum(-1)
    motions = torch.cat([linear, shift[..., None]], -1).flatten(-2).mT

    def flow_at(pixels: Tensor) -> list[Tensor]:
        x, y = pixels[:, 0] - start[..., :1], pixels[:, 1] - start[..., 1:]
        nearest = (x * along[..., :1] + y * along[..., 1:]).clamp_min(0).minimum(length)
        distance = ((x - nearest * along[..., :1]).square() + (y - nearest * along[..., 1:]).square() + 1e-12).sqrt()
        weights = (b * (p * length.log() - (a + distance).log())).softmax(-2)
        by_x, by_y, constant = (motions @ weights).unflatten(-2, (2, 3)).unbind(-2)
        return [(by_x * pixels[:, 0] + by_y * pixels[:, 1] + constant).movedim(-1, 0)]

    return _on_grid(flow_at, size, start, math.prod(batch)).to(reference.dtype)


@no_autocast
def flow_from_points(reference: Tensor, target: Tensor, size: tuple[int, int], *, smoothing: float = 0.0) -> Tensor:
    """The thin-plate spline flow (..., 2, H, W) that takes `reference` points to `target`, both (..., N, 2).

    With `smoothing` above zero it passes near the points instead of through them, and tends to an affine map.
    """
    expect("reference", reference, "..., N, 2")
    expect("target", target, "..., N, 2")
    expect_same(2, reference=reference, target=target)
    batch = leading(2, reference=reference, target=target)
    # The spline's equations are too ill-conditioned for float32.
    spline = _Spline(reference.double(), smoothing)
    affine = fit_affine(spline.points, target.double())
    terms = spline.solve(target - transform_points(affine, spline.points))

    def flow_at(pixels: Tensor) -> list[Tensor]:
        bend = torch.einsum("...pn,...nc->...pc", spline.basis(pixels), terms)
        return [(bend + transform_points(affine, pixels) - pixels).movedim(-2, 0).to(reference.dtype)]

    return _on_grid(flow_at, size, spline.points, math.prod(batch))


@no_autocast
def spline_weights(points: Tensor, at: Tensor, *, smoothing: float = 0.0) -> Tensor:
    """The matrix (..., M, N) that interpolates values at `points` (..., N, 2) to `at` (..., M, 2).

    It is the spline of `flow_from_points`. Where the points are fixed, it is built once and reused.
    """
    expect("points", points, "..., N, 2")
    expect("at", at, "..., M, 2")
    batch = leading(2, points=points, at=at)
    spline = _Spline(points.double(), smoothing)
    eye = torch.eye(points.shape[-2], dtype=torch.float64, device=points.device)
    terms = spline.solve(eye.expand(*points.shape[:-1], -1))

    def weights(some: Tensor) -> list[Tensor]:
        return [(spline.basis(some.movedim(0, -2)) @ terms).to(points.dtype).movedim(-2, 0)]

    size = max(64, chunk_size(math.prod(batch) * len(eye), at.device, 1 << 17))
    return in_chunks(weights, size, at.double().movedim(-2, 0))[0].movedim(0, -2)


class _Spline:
    """A thin-plate spline through `points`, worked out where they have no mean and a spread of one."""

    def __init__(self, points: Tensor, smoothing: float) -> None:
        if not smoothing >= 0:
            raise ValueError(f"smoothing is {smoothing}; expected zero or more")
        self.points, self.smoothing = points, smoothing
        self.centre = points.mean(-2, keepdim=True)
        self.spread = ((points - self.centre).square().sum(-1, keepdim=True).mean(-2, keepdim=True) + 1e-12).sqrt()

    def basis(self, at: Tensor) -> Tensor:
        """(..., M, N + 3): r² log r to each point, then x, y and 1."""
        at, points = (at - self.centre) / self.spread, (self.points - self.centre) / self.spread
        squared = (at[..., :1] - points[..., None, :, 0]).square() + (at[..., 1:] - points[..., None, :, 1]).square()
        return torch.cat([squared * (squared + 1e-30).log() / 2, at, torch.ones_like(at[..., :1])], -1)

    def solve(self, values: Tensor) -> Tensor:
        """(..., N + 3, C): the weight of each basis function, for `values` (..., N, C) at the points."""
        top = self.basis(self.points)
        count = top.shape[-2]
        system = torch.cat([top, torch.nn.functional.pad(top[..., count:].mT, (0, 3))], -2)
        # The small extra keeps repeated and collinear points solvable.
        diagonal = torch.cat([top.new_full((count,), self.smoothing + 1e-9), top.new_full((3,), -1e-9)])
        inverse = torch.linalg.inv_ex(system + diagonal.diag_embed()).inverse
        return inverse[..., :count] @ values


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-1, keepdim=True) + 1e-18).sqrt()


def _normal(vectors: Tensor) -> Tensor:
    return torch.stack([-vectors[..., 1], vectors[..., 0]], -1)


def _on_grid(flow_at: Callable[[Tensor], list[Tensor]], size: tuple[int, int], points: Tensor, items: int) -> Tensor:
    """Evaluate `flow_at`, from pixels (P, 2) to flows (P, ..., 2), on a grid, a cache-full at a time."""
    pixels = pixel_grid(*size, points).flatten(1).T
    per_chunk = chunk_size(points.numel() // 2 + 2 * items, points.device)
    return in_chunks(flow_at, max(per_chunk, 64), pixels)[0].movedim(0, -1).unflatten(-1, size).contiguous()
