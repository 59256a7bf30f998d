"""Least-squares fits between point sets. A transform is a (..., 2, 3) matrix that acts on (x, y, 1)."""

import torch
from torch import Tensor

from vvtorch.ops.contract import expect, expect_same, leading, wide
from vvtorch.ops.sample import pixel_grid

# Products are written out elementwise. They are tiny, and this keeps them exact under autocast and TF32.


def fit_similarity(source: Tensor, target: Tensor, weights: Tensor | None = None) -> Tensor:
    """The rotation, scale and shift that best take `source` to `target`, both (..., N, 2).

    `weights` (..., N) weigh the points. Source points that all coincide give a plain shift.
    """
    moments = _Moments(source, target, weights)
    return moments.transform(moments.similarity())


def fit_affine(source: Tensor, target: Tensor, weights: Tensor | None = None) -> Tensor:
    """The affine transform that best takes `source` to `target`, both (..., N, 2).

    Collinear source points leave it open across their line. There it follows the best similarity.
    """
    moments = _Moments(source, target, weights)
    (xx, xy), (_, yy) = (row.unbind(-1) for row in moments.scatter.unbind(-2))
    determinant = xx * yy - xy * xy
    flat = determinant <= 16 * torch.finfo(xx.dtype).eps * (xx + yy).square()
    inverse = torch.stack([yy, -xy, -xy, xx], -1) / determinant.masked_fill(flat, 1)[..., None]
    linear = (moments.cross[..., None] * inverse.unflatten(-1, (1, 2, 2))).sum(-2)
    return moments.transform(torch.where(flat[..., None, None], moments.similarity(), linear))


def transform_points(transform: Tensor, points: Tensor) -> Tensor:
    """Apply (..., 2, 3) to points (..., N, 2)."""
    expect("transform", transform, "..., 2, 3")
    expect("points", points, "..., N, 2")
    leading(2, transform=transform, points=points)
    x, y, shift = transform[..., None, :, :].unbind(-1)
    return shift + x * points[..., :1] + y * points[..., 1:]


def flow_from_transform(transform: Tensor, size: tuple[int, int]) -> Tensor:
    """The flow (..., 2, H, W) that moves each pixel as `transform` (..., 2, 3) does."""
    expect("transform", transform, "..., 2, 3")
    grid = pixel_grid(*size, transform)
    change = transform.to(grid.dtype) - torch.eye(2, 3, dtype=grid.dtype, device=grid.device)
    x, y, shift = change[..., None, None, :].unbind(-1)
    return ((shift + x * grid[0, :1]) + y * grid[1, :, :1]).to(transform.dtype)


class _Moments:
    """The weighted means and second moments of two point sets."""

    def __init__(self, source: Tensor, target: Tensor, weights: Tensor | None) -> None:
        expect("source", source, "..., N, 2")
        expect("target", target, "..., N, 2")
        expect_same(2, source=source, target=target)
        expect_same(1, source=source[..., 0], weights=weights)
        leading(1, source=source[..., 0], target=target[..., 0], weights=weights)
        self.dtype, dtype = source.dtype, wide(source, target)
        source, target = source.to(dtype), target.to(dtype)
        share = torch.ones_like(source[..., :1]) if weights is None else weights.to(dtype)[..., None]
        share = share / share.sum(-2, keepdim=True).clamp_min(1e-12)
        self.source, self.target = (share * source).sum(-2), (share * target).sum(-2)
        source, target = source - self.source[..., None, :], target - self.target[..., None, :]
        self.scatter = (source[..., None] * (share * source)[..., None, :]).sum(-3)
        self.cross = (target[..., None] * (share * source)[..., None, :]).sum(-3)

    def similarity(self) -> Tensor:
        spread = self.scatter[..., 0, 0] + self.scatter[..., 1, 1]
        point = spread <= (8 * torch.finfo(spread.dtype).eps) ** 2 * self.source.square().sum(-1)
        spread = spread.masked_fill(point, 1)
        cos = ((self.cross[..., 0, 0] + self.cross[..., 1, 1]) / spread).masked_fill(point, 1)
        sin = ((self.cross[..., 1, 0] - self.cross[..., 0, 1]) / spread).masked_fill(point, 0)
        return torch.stack([cos, -sin, sin, cos], -1).unflatten(-1, (2, 2))

    def transform(self, linear: Tensor) -> Tensor:
        shift = self.target - (linear * self.source[..., None, :]).sum(-1)
        return torch.cat([linear.expand(*shift.shape, 2), shift[..., None]], -1).to(self.dtype)
