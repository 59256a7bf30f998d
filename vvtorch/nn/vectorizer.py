"""From faces with landmarks to shape and texture (Beymer & Poggio, §2)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch import frames, ops
from vvtorch.faces import Faces, Vectorized
from vvtorch.ops.constants import constant
from vvtorch.ops.contract import no_autocast
from vvtorch.ops.resample import resample

_MESH = frames.LEFT_IRIS
"""Landmarks from here on are the irises, which move with the gaze and so must not bend the face."""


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


class Vectorizer(nn.Module):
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
        self.pixels, self.span = pixels, span
        grid, points = frames.unit_grid(pixels // 2, span, reference), control_points(reference)[:, :2]
        at = _stretched(grid, min(knots or pixels, pixels // 2))
        # The reference never changes, so the spline is one matrix for every face.
        spline = ops.spline_weights(points, at.flatten(1).T, smoothing=smoothing)
        self.register_buffer("spline", spline.T.contiguous(), persistent=False)
        # How far inside the face's outline each point of the grid is, in face units.
        self.register_buffer("margin", frames.within(points[:_MESH], grid), persistent=False)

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
        shape, size = self.spread(faces.landmarks), frames.size_of(faces.landmarks).view(-1, 1, 1, 1)
        if nudge is not None:
            shape = shape + self.enlarge(nudge * size, self.pixels // 2)
        (x_down, y_down), (x_along, y_along) = (slope.chunk(2, 1) for slope in torch.gradient(shape, dim=(2, 3)))
        # The warp's Jacobian is how much of the photo each piece of surface was given: none, if it is hidden.
        cell = size * self.span / shape.shape[-1]
        facing = ((x_along * y_down - x_down * y_along) / cell.square()).clamp(0, 1)
        seen = facing * ops.sample(faces.valid.to(shape.dtype), shape, padding="zeros")
        return Vectorized(shape, ops.sample(faces.image, self.enlarge(shape)), seen, faces.pose)

    def render(self, texture: Tensor, landmarks: Tensor, valid: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The way back: push textures (..., C, H, W) to landmarks in their pixels, nearest surface in front."""
        shape = self.enlarge(self.spread(landmarks, axes=3))
        grid = ops.pixel_grid(self.pixels, self.pixels, shape)
        # The picture's border stays where it is, so that no gap opens along it.
        held = (torch.minimum(grid, self.pixels - 1 - grid) * (16 / self.pixels)).clamp_max(1)
        flow = (shape[..., :2, :, :] - grid) * held
        return ops.fwarp(texture, flow, valid, depth=shape[..., 2:, :, :])
