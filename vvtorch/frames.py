"""Where a face lies in a picture.

A *frame* is (..., 4): the face's centre x and y, its size, and its roll in radians, clockwise on screen.
The size is about the face's width when seen from the front, and does not change as the head turns.
*Face units* put that centre at the origin, the face upright, and the size at 1. Depth grows away from the camera.
"""

import math

import torch
from torch import Tensor

from vvtorch import ops
from vvtorch.ops.constants import constant, literal

POINTS = 478
"""Landmarks follow the numbering of the MediaPipe face mesh. Left and right are the picture's."""

LEFT_IRIS, RIGHT_IRIS = 468, 473
LEFT_EYE, RIGHT_EYE = 33, 263  # outer corners
LEFT_MOUTH, RIGHT_MOUTH = 61, 291
LEFT_EAR, RIGHT_EAR = 234, 454
FOREHEAD, NOSE_TIP, CHIN = 10, 1, 152

FIVE_POINTS = (LEFT_IRIS, RIGHT_IRIS, NOSE_TIP, LEFT_MOUTH, RIGHT_MOUTH)
"""The landmarks that most other detectors give, in their order."""

_LINE_STARTS = (LEFT_EYE, LEFT_MOUTH, LEFT_EAR, FOREHEAD)
_LINE_ENDS = (RIGHT_EYE, RIGHT_MOUTH, RIGHT_EAR, CHIN)
"""Three lines across a face and one down it, by which its roll and pose are read."""

_LEVEL = 0.05
"""How far, in radians, the line from forehead to chin leans back when a head is held level."""

_EYE_LINE_SEEN, _EYE_LINE_LOST = math.cos(math.radians(60)), math.cos(math.radians(75))
"""Between these cosines of yaw, roll passes from the line of the eyes to the line down the face."""

_WIDTH_PER_RADIUS = 2.5
"""A face's width, over the root mean square distance of its landmarks from their centre."""

_OUTLINE_SIDES = 64

_SAME_PLACE, _IN_FRONT = 0.06, 0.15
"""In face units: a point is behind another if it is this near to it in the picture, and this much deeper."""


def size_of(landmarks: Tensor) -> Tensor:
    """The size (...) of landmarks (..., POINTS, 3)."""
    spread = torch.linalg.vector_norm(landmarks - landmarks.mean(-2, keepdim=True), dim=(-2, -1))
    return spread * (_WIDTH_PER_RADIUS / math.sqrt(landmarks.shape[-2]))


def frame_of(landmarks: Tensor) -> Tensor:
    """The frame (..., 4) of landmarks (..., POINTS, 3)."""
    x, y, _ = landmarks.mean(-2).unbind(-1)
    return torch.stack([x, y, size_of(landmarks), _roll(_lines(landmarks))], -1)


def pose_of(landmarks: Tensor) -> Tensor:
    """Read how a head is turned.

    In a full profile a nod cannot be told from a roll. It counts as roll, so pitch is near zero there.

    Args:
        landmarks: (..., POINTS, 3).

    Returns:
        (..., 2): yaw and pitch, in degrees. Positive yaw turns the nose to the picture's left; positive pitch, up.
    """
    lines = _lines(landmarks)
    roll = _roll(lines)[..., None]
    cos, sin = roll.cos(), roll.sin()
    x, y, depth = lines.unbind(-1)
    across = cos * x + sin * y
    down = cos * y - sin * x
    yaw = torch.atan2(-depth[..., :3].sum(-1), across[..., :3].sum(-1))
    backward = across[..., 3] * yaw.sin() + depth[..., 3] * yaw.cos()
    pitch = _LEVEL - torch.atan2(backward, down[..., 3])
    return torch.stack([yaw, pitch], -1).rad2deg()


def _lines(landmarks: Tensor) -> Tensor:
    """(..., 4, 3): the vectors along the lines of the eyes, mouth and ears, and down the face."""
    ends = literal(landmarks, (_LINE_STARTS, _LINE_ENDS), torch.long)
    start, end = landmarks[..., ends, :].unbind(-3)
    return end - start


def _roll(lines: Tensor) -> Tensor:
    """The slope of the eyes. In a profile they line up with the camera, and the line down the face takes over."""
    eyes, down = lines[..., 0, :], lines[..., 3, :]
    eyes_in_picture = eyes[..., :2]
    square_to_down = down[..., :2].flip(-1) * literal(lines, (1, -1))
    eyes_seen = eyes_in_picture.norm(dim=-1, keepdim=True) / eyes.norm(dim=-1, keepdim=True).clamp_min(1e-6)
    trust = ((eyes_seen - _EYE_LINE_LOST) / (_EYE_LINE_SEEN - _EYE_LINE_LOST)).clamp(0, 1)
    # A third of the way down a face is as long as its eye line is at those angles.
    x, y = torch.lerp(square_to_down / 3, eyes_in_picture, trust).unbind(-1)
    return torch.atan2(y, x)


def rotation(yaw: Tensor, pitch: Tensor) -> Tensor:
    """Matrices (..., 3, 3) that turn a frontal shape, as `shape @ matrix.mT`, by angles (...) in radians."""
    cos_yaw, sin_yaw = yaw.cos(), yaw.sin()
    cos_pitch, sin_pitch = pitch.cos(), pitch.sin()
    rows = [
        [cos_yaw, -sin_yaw * sin_pitch, sin_yaw * cos_pitch],
        [torch.zeros_like(yaw), cos_pitch, sin_pitch],
        [-sin_yaw, -cos_yaw * sin_pitch, cos_yaw * cos_pitch],
    ]
    return torch.stack([torch.stack(row, -1) for row in rows], -2)


def frontal(landmarks: Tensor) -> Tensor:
    """Landmarks (..., POINTS, 3) in their own face units, turned rigidly to face the camera."""
    yaw, pitch = pose_of(landmarks).deg2rad().unbind(-1)
    return upright(landmarks) @ rotation(yaw, pitch)


def scaled(frames: Tensor, factor: float | Tensor) -> Tensor:
    """The same frames (..., 4), in a picture that is `factor` times as large: one number, or one (...) for each."""
    if isinstance(factor, Tensor):
        x, y, size, roll = frames.unbind(-1)
        return torch.stack([(x + 0.5) * factor - 0.5, (y + 0.5) * factor - 0.5, size * factor, roll], -1)
    shift = (factor - 1) / 2
    return frames * literal(frames, (factor, factor, factor, 1)) + literal(frames, (shift, shift, 0, 0))


def invert(frames: Tensor) -> Tensor:
    """The frames (..., 4) that take pixels back to face units."""
    x, y, size, roll = frames.unbind(-1)
    cos, sin = roll.cos() / size, roll.sin() / size
    return torch.stack([-cos * x - sin * y, sin * x - cos * y, 1 / size, -roll], -1)


def place(points: Tensor, frames: Tensor) -> Tensor:
    """Take points (..., N, 3) from face units to the pixels of frames (..., 4). Depth is scaled alike."""
    x, y, size, roll = frames[..., None, :].unbind(-1)
    across, down, depth = points.unbind(-1)
    cos, sin = size * roll.cos(), size * roll.sin()
    return torch.stack([x + cos * across - sin * down, y + sin * across + cos * down, size * depth], -1)


def place_grid(grid: Tensor, frames: Tensor) -> Tensor:
    """Take a grid (..., 2, H, W) from face units to the pixels of frames (..., 4)."""
    centre, size, roll = frames[..., None, None].split_with_sizes((2, 1, 1), -3)
    cos, sin = size * roll.cos(), size * roll.sin()
    step_across = torch.cat([cos, sin], -3)
    step_down = torch.cat([-sin, cos], -3)
    across, down = grid.chunk(2, -3)
    # In place, because every crop comes through here, and its grid is as large as it is.
    return (step_across * across).addcmul_(step_down, down).add_(centre)


def unit_grid(pixels: int, span: float, like: Tensor) -> Tensor:
    """(2, pixels, pixels): the pixel centres of a square crop `span` face units wide, in face units. Read-only."""
    return _unit_grid(like, pixels, span)


@constant
def _unit_grid(like: Tensor, pixels: int, span: float) -> Tensor:
    return (ops.pixel_grid(pixels, pixels, like) - (pixels - 1) / 2) * (span / pixels)


def to_crop(points: Tensor, pixels: int, span: float) -> Tensor:
    """Take x and y from face units to the pixels of such a crop."""
    return points * (pixels / span) + (pixels - 1) / 2


def landmarks_in_crop(shape: Tensor, pixels: int, span: float) -> Tensor:
    """Take landmarks (..., POINTS, 3) from face units to the pixels of such a crop."""
    middle = (pixels - 1) / 2
    return shape * (pixels / span) + literal(shape, (middle, middle, 0))


def within(points: Tensor, grid: Tensor) -> Tensor:
    """How far inside the convex outline of some points each place of a grid is.

    Args:
        points: (..., N, 2 or more), of which x and y count.
        grid: (2, H, W), in the same units.

    Returns:
        (..., 1, H, W): the distance to the outline, negative outside it.
    """
    angle = torch.arange(_OUTLINE_SIDES, device=grid.device, dtype=grid.dtype) * (2 * math.pi / _OUTLINE_SIDES)
    outward = torch.stack([angle.cos(), angle.sin()])
    reach = (points[..., :2].to(grid) @ outward).amax(-2)
    to_each_side = reach[..., None] - outward.T @ grid.flatten(1)
    return to_each_side.amin(-2).unflatten(-1, (1, *grid.shape[1:]))


def upright(landmarks: Tensor, frame: Tensor | None = None) -> Tensor:
    """Landmarks (..., POINTS, 3) in their own face units. `frame` is theirs, if it is at hand."""
    shape = place(landmarks, invert(frame_of(landmarks) if frame is None else frame))
    return shape - shape.mean(-2, keepdim=True)


def turned_away(landmarks: Tensor) -> Tensor:
    """(..., POINTS): which of the landmarks (..., POINTS, 3) the face itself hides, as the nose hides a far eye."""
    shape = upright(landmarks)
    same_place = torch.cdist(shape[..., :2], shape[..., :2]) < _SAME_PLACE
    depth = shape[..., 2:]
    return (same_place & (depth - depth.mT > _IN_FRONT)).any(-1)


def pivot(landmarks: Tensor) -> Tensor:
    """(..., 3): the point between the ears."""
    return (landmarks[..., LEFT_EAR, :] + landmarks[..., RIGHT_EAR, :]) / 2


def twins(shape: Tensor) -> Tensor:
    """(POINTS,): each landmark's counterpart on the other side, read off a mean frontal shape in face units."""
    distance = torch.cdist(shape, shape * literal(shape, (-1, 1, 1)))
    twin = [-1] * len(shape)
    for pair in distance.flatten().argsort().tolist():
        one, other = divmod(pair, len(shape))
        if twin[one] < 0 and twin[other] < 0:
            twin[one] = other
            twin[other] = one
    return torch.tensor(twin, device=shape.device)


def mirrored(landmarks: Tensor, twin: Tensor, width: float = 1.0) -> Tensor:
    """Landmarks (..., POINTS, 3) in the mirror image of a picture `width` pixels wide, or about x = 0.

    `twin` (POINTS,) gives each landmark's counterpart on the other side of the face.
    """
    counterparts = landmarks.index_select(-2, twin)
    return counterparts * literal(landmarks, (-1, 1, 1)) + literal(landmarks, (width - 1, 0, 0))
