"""Where a face lies in a picture.

A *frame* is (..., 4): the face's centre x and y, its size, and its roll in radians, clockwise on screen.
The size is about the face's width when seen from the front, and does not change as the head turns.
*Face units* put that centre at the origin, the eyes level, and the size at 1.
"""

import math

import torch
from torch import Tensor

from vvtorch import ops
from vvtorch.ops.constants import constant, literal

POINTS = 478
"""Landmarks follow the numbering of the MediaPipe face mesh. Left and right are the picture's."""

LEFT_IRIS, RIGHT_IRIS, NOSE_TIP, LEFT_MOUTH, RIGHT_MOUTH, CHIN = 468, 473, 1, 61, 291, 152
LEFT_EYE, RIGHT_EYE = 33, 263  # outer corners
FOREHEAD, LEFT_EAR, RIGHT_EAR = 10, 234, 454

_ENDS = (LEFT_EYE, LEFT_MOUTH, LEFT_EAR, FOREHEAD), (RIGHT_EYE, RIGHT_MOUTH, RIGHT_EAR, CHIN)
"""Three lines across a face and one down it, by which its pose is read."""
_LEVEL = 0.05  # How far, in radians, the line from forehead to chin leans when a head is held level.

_WIDTH_PER_RADIUS = 2.5


def size_of(landmarks: Tensor) -> Tensor:
    """The size (...) of landmarks (..., POINTS, 3)."""
    spread = torch.linalg.vector_norm(landmarks - landmarks.mean(-2, keepdim=True), dim=(-2, -1))
    return spread * (_WIDTH_PER_RADIUS / math.sqrt(landmarks.shape[-2]))


def frame_of(landmarks: Tensor) -> Tensor:
    """The frame (..., 4) of landmarks (..., POINTS, 3)."""
    x, y, _ = landmarks.mean(-2).unbind(-1)
    along, down, _ = (landmarks[..., RIGHT_EYE, :] - landmarks[..., LEFT_EYE, :]).unbind(-1)
    return torch.stack([x, y, size_of(landmarks), torch.atan2(down, along)], -1)


def scaled(frames: Tensor, factor: float) -> Tensor:
    """The same frames, in a picture that is `factor` times as large."""
    shift = (factor - 1) / 2
    return torch.addcmul(literal(frames, (shift, shift, 0, 0)), frames, literal(frames, (factor, factor, factor, 1)))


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
    x, y = x.addcmul(cos, u).addcmul_(sin, v, value=-1), y.addcmul(sin, u).addcmul_(cos, v)
    return torch.stack([x, y, size * depth], -1)


def place_grid(grid: Tensor, frames: Tensor) -> Tensor:
    """Take a grid (..., 2, H, W) from face units to pixels."""
    centre, size, roll = frames[..., None, None].split_with_sizes((2, 1, 1), -3)
    cos, sin = size * roll.cos(), size * roll.sin()
    u, v = grid.chunk(2, -3)
    return (torch.cat([cos, sin], -3) * u).addcmul_(torch.cat([-sin, cos], -3), v).add_(centre)


def unit_grid(pixels: int, span: float, like: Tensor) -> Tensor:
    """(2, pixels, pixels): the pixel centres of a square crop `span` face units wide, in face units. Read-only."""
    return _unit_grid(like, pixels, span)


@constant
def _unit_grid(like: Tensor, pixels: int, span: float) -> Tensor:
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


def upright(landmarks: Tensor, frame: Tensor | None = None) -> Tensor:
    """Landmarks (..., POINTS, 3) in their own face units. `frame` is theirs, if it is at hand."""
    shape = place(landmarks, invert(frame_of(landmarks) if frame is None else frame))
    return shape - shape.mean(-2, keepdim=True)


def pivot(landmarks: Tensor) -> Tensor:
    """(..., 3): the point between the ears."""
    return (landmarks[..., LEFT_EAR, :] + landmarks[..., RIGHT_EAR, :]) / 2


def landmarks_in_crop(shape: Tensor, pixels: int, span: float) -> Tensor:
    """Take landmarks (..., POINTS, 3) from face units to the pixels of a crop."""
    middle = (pixels - 1) / 2
    return literal(shape, (middle, middle, 0)).add(shape, alpha=pixels / span)


def pose_of(landmarks: Tensor) -> Tensor:
    """(..., 2): yaw and pitch in degrees. Positive yaw turns the nose to the picture's left; pitch, up."""
    start, end = landmarks[..., literal(landmarks, _ENDS, torch.long), :].unbind(-3)
    x, y, depth = (end - start).unbind(-1)
    roll = torch.atan2(y[..., :1], x[..., :1])
    cos, sin = roll.cos(), roll.sin()
    x, y = cos * x + sin * y, cos * y - sin * x
    yaw = torch.atan2(-depth[..., :3].sum(-1), x[..., :3].sum(-1))
    backward = x[..., 3] * yaw.sin() + depth[..., 3] * yaw.cos()
    return torch.stack([yaw, _LEVEL - torch.atan2(backward, y[..., 3])], -1).rad2deg()


def mirrored(landmarks: Tensor, twin: Tensor, width: float = 1.0) -> Tensor:
    """Landmarks (..., POINTS, 3) in the mirror image of a picture `width` pixels wide, or about x = 0.

    `twin` (POINTS,) gives each landmark's counterpart on the other side of the face.
    """
    twins = landmarks.index_select(-2, twin)
    return literal(twins, (width - 1, 0, 0)).addcmul(twins, literal(twins, (-1, 1, 1)))
