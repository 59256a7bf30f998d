"""From faces with landmarks to shape and texture (Beymer & Poggio, §2)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Faces, Vectorized
from vvtorch.ops.chunking import per_item
from vvtorch.ops.constants import constant
from vvtorch.ops.precision import no_autocast
from vvtorch.ops.resample import resample
from vvtorch.ops.warp import MAX_STRETCH
from vvtorch.parts import Part

_MESH = frames.LEFT_IRIS
"""Landmarks from here on are the irises, which move with the gaze and so must not bend the face."""
_STEEPEST = 1.0
"""In pixels: interpolation that moves a flow by more than this has met an outline."""
_HELD = 1 / 16
"""A rendered picture's motion fades out over this share of it, at its border."""


def control_points(landmarks: Tensor) -> Tensor:
    """(..., N, 3): the mesh of an upright face, and two rings that hold the picture still around its head.

    A head turns about the point between its ears, and its outline hardly moves as it does.
    """
    rings = frames.pivot(landmarks)[..., None, :].addcmul(frames.size_of(landmarks)[..., None, None], _rings(landmarks))
    return torch.cat([landmarks[..., :_MESH, :], rings], -2)


@constant
def _rings(like: Tensor) -> Tensor:
    """(32, 3), in face units: an ellipse and a square."""
    angle = torch.arange(16, device=like.device, dtype=like.dtype) * (math.pi / 8)
    x, y = angle.cos(), angle.sin()
    square = 1.3 / x.abs().maximum(y.abs())
    x, y = torch.cat([0.8 * x, square * x]), torch.cat([1.02 * y, square * y])
    return torch.stack([x, y, torch.full_like(x, 0.2)], 1)


def _stretched(field: Tensor, side: int) -> Tensor:
    """A square field (..., C, n, n) on a grid of `side` points between the same corners."""
    if side == field.shape[-1]:
        return field
    planes = F.interpolate(field.flatten(0, -3)[:, None], (side, side), mode="bilinear", align_corners=True)
    return planes.view(*field.shape[:-2], side, side)


def _slope(field: Tensor, axis: int) -> Tensor:
    """`torch.gradient` along one axis. That one would fix the size of the batch in an exported program."""
    side = field.shape[axis]
    steps = field.narrow(axis, 1, side - 1) - field.narrow(axis, 0, side - 1)
    central = (steps.narrow(axis, 0, side - 2) + steps.narrow(axis, 1, side - 2)) / 2
    return torch.cat([steps.narrow(axis, 0, 1), central, steps.narrow(axis, side - 2, 1)], axis)


@constant
def _spline(
    like: Tensor, control: tuple[tuple[float, ...], ...], side: int, span: float, smoothing: float, knots: int
) -> tuple[Tensor, Tensor]:
    """The reference never changes, so the spline is one matrix for every face. It takes longer to make than to use.

    Returns:
        That matrix (points, knots²), and (1, side, side): how far inside the face's outline each point of a grid is.
    """
    points = like.new_tensor(control)
    grid = frames.unit_grid(side, span, like)
    weights = ops.spline_weights(points, _stretched(grid, knots).flatten(1).T, smoothing=smoothing)
    return weights.T.contiguous(), frames.within(points[:_MESH], grid)


class Vectorizer(Part):
    """Warps faces to a `reference` shape (POINTS, 3), by a thin-plate spline through their landmarks.

    The texture is `pixels` square and `span` face units wide. Shape is kept at half that resolution. With
    fewer `knots` a side than that, the spline is worked out at those and interpolated between them.
    """

    spline: Tensor
    margin: Tensor

    def __init__(
        self, reference: Tensor, pixels: int, span: float, smoothing: float = 0.003, knots: int | None = None
    ) -> None:
        super().__init__()
        self.pixels = pixels
        self.span = span
        points = tuple(map(tuple, control_points(reference)[:, :2].tolist()))
        spline, margin = _spline(reference, points, pixels // 2, span, smoothing, min(knots or pixels, pixels // 2))
        self.register_buffer("spline", spline, persistent=False)
        self.register_buffer("margin", margin, persistent=False)

    @no_autocast
    def spread(self, landmarks: Tensor, axes: int = 2) -> Tensor:
        """Dense shape (..., axes, h, w) from landmarks (..., POINTS, 3). The third axis is depth."""
        points = control_points(landmarks)[..., :axes].mT.contiguous()
        knots = math.isqrt(self.spline.shape[1])
        return _stretched((points @ self.spline).unflatten(-1, (knots, knots)), self.pixels // 2)

    @no_autocast
    def enlarge(self, field: Tensor, pixels: int | None = None) -> Tensor:
        """A coarser field at the texture's resolution, or at that of `pixels`."""
        return resample(field, (pixels or self.pixels, pixels or self.pixels), 0)

    def forward(self, faces: Faces, nudge: Tensor | None = None) -> Vectorized:
        """`nudge` (N, 2, k, k) is a smooth field to add to the shape, in face units."""
        shape = self.spread(faces.landmarks)
        size = frames.size_of(faces.landmarks).view(-1, 1, 1, 1)
        if nudge is not None:
            shape = shape + self.enlarge(nudge * size, self.pixels // 2)
        x_down, y_down = _slope(shape, 2).chunk(2, 1)
        x_along, y_along = _slope(shape, 3).chunk(2, 1)
        # The warp's Jacobian is how much of the photo each piece of surface was given: none, if it is hidden.
        cell = size * self.span / shape.shape[-1]
        facing = ((x_along * y_down - x_down * y_along) / cell.square()).clamp(0, 1)
        seen = facing * ops.sample(faces.valid.to(shape.dtype), shape, padding="zeros")
        return Vectorized(shape, ops.sample(faces.image, self.enlarge(shape)), seen, faces.pose)

    def render(self, texture: Tensor, landmarks: Tensor, valid: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The way back: push textures (..., C, H, W) to landmarks in their pixels, nearest surface in front."""
        # The shape is smooth, so it is inverted at its own resolution, which is a quarter of the work.
        shape = self.spread(landmarks, axes=3)
        side = shape.shape[-1]
        step = self.pixels / side
        grid = ops.pixel_grid(side, side, shape)
        # The picture's border stays where it is, so that no gap opens along it.
        held = (torch.minimum(grid, side - 1 - grid) / (_HELD * side)).clamp_max(1)
        flow = ((shape[..., :2, :, :] + 0.5) / step - 0.5 - grid) * held
        back, found = ops.invert_flow(flow, depth=shape[..., 2:, :, :], max_stretch=MAX_STRETCH)
        picture, shown = per_item(_pull_enlarged, texture=texture, valid=valid, back=back * step, found=found)
        return picture, shown


def _pull_enlarged(texture: Tensor, valid: Tensor | None, back: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
    """`bwarp` of textures (B, C, H, W), by a coarser flow (B, 2, h, w) in their pixels."""
    size = texture.shape[-2:]
    smooth = F.interpolate(back, size, mode="bilinear")
    nearest = F.interpolate(back, size, mode="nearest-exact")
    found = F.interpolate(found.to(back), size, mode="nearest-exact").bool()
    # Across an outline, interpolation would show a line of what lies hidden behind it.
    along, down = (smooth - nearest).detach().abs_().split(1, 1)
    jump = along.maximum(down).sub_(_STEEPEST).clamp_(0, 1)
    return ops.bwarp(texture, smooth.lerp(nearest, jump), valid, found)
