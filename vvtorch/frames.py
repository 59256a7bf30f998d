"""Where a face lies in a picture.

A *frame* is (..., 4): the face's centre x and y, its size, and its roll in radians, clockwise on screen.
The size is about the face's width when seen from the front, and does not change as the head turns.
*Face units* put that centre at the origin, the eyes level, and the size at 1.
"""

import math

import torch
from torch import Tensor

from vvtorch import ops

POINTS = 478
"""Landmarks follow the numbering of the MediaPipe face mesh. Left and right are the picture's."""

LEFT_IRIS, RIGHT_IRIS, NOSE_TIP, LEFT_MOUTH, RIGHT_MOUTH, CHIN = 468, 473, 1, 61, 291, 152
LEFT_EYE, RIGHT_EYE = 33, 263  # outer corners
FOREHEAD, LEFT_EAR, RIGHT_EAR = 10, 234, 454

_LEFT_SIDE, _RIGHT_SIDE = [LEFT_EYE, LEFT_MOUTH, LEFT_EAR], [RIGHT_EYE, RIGHT_MOUTH, RIGHT_EAR]
_LEVEL = 0.05  # How far, in radians, the line from forehead to chin leans when a head is held level.

_WIDTH_PER_RADIUS = 2.5


def frame_of(landmarks: Tensor) -> Tensor:
    """The frame (..., 4) of landmarks (..., POINTS, 3)."""
    centre = landmarks.mean(-2)
    radius = (landmarks - centre[..., None, :]).square().sum(-1).mean(-1).sqrt()
    eyes = landmarks[..., RIGHT_EYE, :] - landmarks[..., LEFT_EYE, :]
    roll = torch.atan2(eyes[..., 1], eyes[..., 0])
    return torch.stack([centre[..., 0], centre[..., 1], _WIDTH_PER_RADIUS * radius, roll], -1)


def invert(frames: Tensor) -> Tensor:
    """The frames that take pixels back to face units."""
    x, y, size, roll = frames.unbind(-1)
    cos, sin = roll.cos() / size, roll.sin() / size
    return torch.stack([-cos * x - sin * y, sin * x - cos * y, 1 / size, -roll], -1)


def place(points: Tensor, frames: Tensor) -> Tensor:
    """Take points (..., N, 3) from face units to pixels. Depth is scaled alike."""
    x, y, size, roll = frames[..., None, :].unbind(-1)
    u, v, depth = points.unbind(-1)
    cos, sin = size * roll.cos(), size * roll.sin()
    return torch.stack([x + cos * u - sin * v, y + sin * u + cos * v, size * depth], -1)


def place_grid(grid: Tensor, frames: Tensor) -> Tensor:
    """Take a grid (..., 2, H, W) from face units to pixels."""
    size, roll = frames[..., 2], frames[..., 3]
    along = (size[..., None] * torch.stack([roll.cos(), roll.sin()], -1))[..., None, None]
    across = (size[..., None] * torch.stack([-roll.sin(), roll.cos()], -1))[..., None, None]
    u, v = grid.split(1, -3)
    return torch.addcmul(torch.addcmul(frames[..., :2, None, None], along, u), across, v)


def unit_grid(pixels: int, span: float, like: Tensor) -> Tensor:
    """(2, pixels, pixels): the pixel centres of a square crop `span` face units wide, in face units."""
    return (ops.pixel_grid(pixels, pixels, like) - (pixels - 1) / 2) * (span / pixels)


def to_crop(points: Tensor, pixels: int, span: float) -> Tensor:
    """Take x and y from face units to the pixels of such a crop."""
    return points * (pixels / span) + (pixels - 1) / 2


def within(points: Tensor, grid: Tensor) -> Tensor:
    """(..., 1, H, W): how far each point of `grid` (2, H, W) is inside the convex outline of `points` (..., N, 2+)."""
    angle = torch.arange(64, device=grid.device, dtype=grid.dtype) * (2 * math.pi / 64)
    outward = torch.stack([angle.cos(), angle.sin()])
    reach = (points[..., :2].to(grid) @ outward).amax(-2)
    return (reach[..., None] - outward.T @ grid.flatten(1)).amin(-2).unflatten(-1, (1, *grid.shape[1:]))


def upright(landmarks: Tensor) -> Tensor:
    """Landmarks (..., POINTS, 3) in their own face units."""
    shape = place(landmarks, invert(frame_of(landmarks)))
    return shape - shape.mean(-2, keepdim=True)


def pivot(landmarks: Tensor) -> Tensor:
    """(..., 3): the point between the ears."""
    return (landmarks[..., LEFT_EAR, :] + landmarks[..., RIGHT_EAR, :]) / 2


def landmarks_in_crop(shape: Tensor, pixels: int, span: float) -> Tensor:
    """Take landmarks (..., POINTS, 3) from face units to the pixels of a crop."""
    return torch.cat([to_crop(shape[..., :2], pixels, span), shape[..., 2:] * (pixels / span)], -1)


def pose_of(landmarks: Tensor) -> Tensor:
    """(..., 2): yaw and pitch in degrees. Positive yaw turns the nose to the picture's left; pitch, up."""
    shape = upright(landmarks)
    across = (shape[..., _RIGHT_SIDE, :] - shape[..., _LEFT_SIDE, :]).sum(-2)
    down = shape[..., CHIN, :] - shape[..., FOREHEAD, :]
    yaw = torch.atan2(-across[..., 2], across[..., 0])
    backward = down[..., 0] * yaw.sin() + down[..., 2] * yaw.cos()
    return torch.stack([yaw, torch.atan2(-backward, down[..., 1]) + _LEVEL], -1).rad2deg()


def mirrored(landmarks: Tensor, twin: Tensor, width: float = 1.0) -> Tensor:
    """Landmarks (..., POINTS, 3) in the mirror image of a picture `width` pixels wide, or about x = 0.

    `twin` (POINTS,) gives each landmark's counterpart on the other side of the face.
    """
    twins = landmarks[..., twin, :]
    return torch.cat([width - 1 - twins[..., :1], twins[..., 1:]], -1)
