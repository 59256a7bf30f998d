"""Least-squares fits between point sets.

A transform acts on (x, y, 1). It is an affine matrix (..., 2, 3), or a homography (..., 3, 3).
"""

import torch
from torch import Tensor

from vvtorch.ops.arguments import expect, expect_same, expect_size, flatten, leading
from vvtorch.ops.precision import no_autocast, wide
from vvtorch.ops.sample import pixel_grid

# Products are written out elementwise. They are tiny, and this keeps them exact under autocast and TF32.


def fit_similarity(source: Tensor, target: Tensor, weights: Tensor | None = None) -> Tensor:
    """The rotation, scale and shift that best take `source` to `target`.

    Args:
        source: (..., N, 2). Points that all coincide give a plain shift.
        target: (..., N, 2).
        weights: (..., N), how much each point counts.

    Returns:
        (..., 2, 3).
    """
    moments = _Moments(source, target, weights)
    return moments.transform(moments.similarity())


def fit_affine(source: Tensor, target: Tensor, weights: Tensor | None = None) -> Tensor:
    """The affine transform that best takes `source` to `target`.

    Args:
        source: (..., N, 2). Collinear points leave the fit open across their line, where it follows the similarity.
        target: (..., N, 2).
        weights: (..., N), how much each point counts.

    Returns:
        (..., 2, 3).
    """
    moments = _Moments(source, target, weights)
    (xx, xy), (_, yy) = (row.unbind(-1) for row in moments.scatter.unbind(-2))
    determinant = xx * yy - xy * xy
    flat = determinant <= 16 * torch.finfo(xx.dtype).eps * (xx + yy).square()
    inverse = torch.stack([yy, -xy, -xy, xx], -1) / determinant.masked_fill(flat, 1)[..., None]
    linear = (moments.cross[..., None] * inverse.unflatten(-1, (1, 2, 2))).sum(-2)
    return moments.transform(torch.where(flat[..., None, None], moments.similarity(), linear))


@no_autocast
def fit_homography(source: Tensor, target: Tensor, weights: Tensor | None = None) -> Tensor:
    """The homography that best takes `source` to `target`, by kornia's normalised direct linear transform.

    Args:
        source: (..., N, 2), at least four points, with no three of the four on a line.
        target: (..., N, 2).
        weights: (..., N), how much each point counts.

    Returns:
        (..., 3, 3), with 1 in its last corner.
    """
    from kornia.geometry import find_homography_dlt  # Importing kornia takes a second.

    batch = _expect_points(source, target, weights)
    if source.shape[-2] < 4:
        raise ValueError(f"source has {source.shape[-2]} points; expected at least 4")
    if 0 in batch:
        return source.new_zeros(*batch, 3, 3)
    # The normal equations square the condition number, which is too much for float32.
    points = [flatten(value.double(), batch, 2) for value in (source, target)]
    shares = None if weights is None else flatten(weights.double(), batch, 1)
    homography = find_homography_dlt(points[0], points[1], shares)
    return homography.reshape(*batch, 3, 3).to(source.dtype)


def transform_points(transform: Tensor, points: Tensor) -> Tensor:
    """Apply an affine transform (..., 2, 3) or a homography (..., 3, 3) to points (..., N, 2)."""
    _expect_transform(transform)
    expect("points", points, "..., N, 2")
    leading(2, transform=transform, points=points)
    by_x, by_y, shift = transform[..., None, :, :].unbind(-1)
    moved = shift + by_x * points[..., :1] + by_y * points[..., 1:]
    return moved if transform.shape[-2] == 2 else moved[..., :2] / moved[..., 2:]


def flow_from_transform(transform: Tensor, size: tuple[int, int]) -> Tensor:
    """The flow that moves each pixel as a transform does.

    Args:
        transform: affine (..., 2, 3), or a homography (..., 3, 3).
        size: the flow's height and width.

    Returns:
        (..., 2, H, W).
    """
    _expect_transform(transform)
    grid = pixel_grid(*expect_size(size), transform)
    rows = transform.shape[-2]
    # Working with the change from the identity keeps small motions exact far from the origin.
    change = transform.to(grid.dtype) - torch.eye(rows, 3, dtype=grid.dtype, device=grid.device)
    by_x, by_y, shift = change[..., None, None, :].unbind(-1)
    flow = (shift + by_x * grid[0, :1]) + by_y * grid[1, :, :1]
    if rows == 3:
        flow, recession = flow.split([2, 1], -3)
        flow = (flow - recession * grid) / (1 + recession)
    return flow.to(transform.dtype)


def _expect_transform(transform: Tensor) -> None:
    expect("transform", transform, "..., 2 or 3, 3")
    if transform.shape[-2] not in (2, 3):
        raise ValueError(f"transform has shape {tuple(transform.shape)}; expected (..., 2 or 3, 3)")


def _expect_points(source: Tensor, target: Tensor, weights: Tensor | None) -> tuple[int, ...]:
    """Check the arguments of a fit, and give the leading axes that they broadcast to."""
    expect("source", source, "..., N, 2")
    expect("target", target, "..., N, 2")
    expect_same(2, source=source, target=target)
    expect_same(1, source=source[..., 0], weights=weights)
    return leading(1, source=source[..., 0], target=target[..., 0], weights=weights)


class _Moments:
    """The weighted means and second moments of two point sets."""

    def __init__(self, source: Tensor, target: Tensor, weights: Tensor | None) -> None:
        _expect_points(source, target, weights)
        self.dtype = source.dtype
        dtype = wide(source, target)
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
