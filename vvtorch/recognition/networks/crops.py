"""The five-point crops that published networks were trained on, made from our landmarks."""

from dataclasses import dataclass

import torch
from torch import Tensor

from vvtorch import ops
from vvtorch.faces import Faces
from vvtorch.ops.constants import literal
from vvtorch.ops.precision import no_autocast

FRAMING = ("zoom", "stretch", "down", "forward", "roll")
"""The ways in which a crop can depart from its template: the logs of its magnification and of a further widening;
shifts of the face downwards and the way it looks, in crop widths; and a rotation in radians."""


@dataclass(frozen=True)
class Template:
    """Where a family of networks expects five points of a face. Left and right are the picture's."""

    places: tuple[tuple[float, float], ...]
    """Each point's x and y, in crop widths."""
    landmarks: tuple[tuple[int, int], ...]
    """Each point lies midway between two of our landmarks."""
    midline: tuple[int, ...]
    """For each point, the landmark on the middle of the face that it goes behind as the head turns."""
    sides: tuple[int, ...]
    """−1 for a point on the left, 1 on the right, and 0 on the middle."""
    crop: tuple[int, float]
    """The pixels and span of `Faces` that hold such a crop at any pose, with a little more than its resolution."""


_ARCFACE = (38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)
"""The eyes, the nose's tip and the mouth's corners in 112 pixels, as InsightFace and OpenCV have them."""
_DLIB = (0.120575, 0.213727), (0.334085, 0.229064), (0.646060, 0.228967), (0.859567, 0.213498), (0.490112, 0.627798)
"""The eyes' four corners and the base of the nose, in the square that dlib's `get_face_chip` then pads."""
_DLIB_PADDING = 0.25
_BRIDGE, _LIPS = 168, 13

TEMPLATES = {
    "arcface": Template(
        places=tuple((x / 112, y / 112) for x, y in _ARCFACE),
        landmarks=((33, 133), (362, 263), (4, 4), (61, 61), (291, 291)),
        midline=(_BRIDGE, _BRIDGE, 4, _LIPS, _LIPS),
        sides=(-1, 1, 0, -1, 1),
        crop=(168, 2.0),
    ),
    "dlib": Template(
        places=tuple(
            ((x + _DLIB_PADDING) / (1 + 2 * _DLIB_PADDING), (y + _DLIB_PADDING) / (1 + 2 * _DLIB_PADDING))
            for x, y in _DLIB
        ),
        landmarks=((33, 33), (133, 133), (362, 362), (263, 263), (2, 2)),
        midline=(_BRIDGE, _BRIDGE, _BRIDGE, _BRIDGE, 2),
        sides=(-1, -1, 1, 1, 0),
        crop=(200, 1.7),
    ),
}


def five_points(landmarks: Tensor, template: Template) -> Tensor:
    """The template's points (N, 5, 2) on upright faces' landmarks (N, POINTS, 3).

    Our landmarks put a far eye where it is, behind the nose. The detectors that networks were trained with put it on
    the outline that hides it, so no point is let past the middle of the face.
    """
    pairs = literal(landmarks, template.landmarks, torch.long)
    x, y = landmarks[:, pairs, :2].mean(2).unbind(-1)
    middle = landmarks[:, literal(landmarks, template.midline, torch.long), 0]
    side = literal(landmarks, template.sides)
    overshoot = (side * (middle - x)).clamp_min(0)
    return torch.stack([x + side * overshoot, y], -1)


@no_autocast
def aligned(faces: Faces, template: Template, pixels: int, framing: Tensor | None = None) -> Tensor:
    """Crop faces as a network expects them.

    Args:
        faces: (N,).
        template: Where five points should lie.
        pixels: The side of the result.
        framing: (2, 5): departures from the template, as `FRAMING` lists them, for a frontal face and for a profile.

    Returns:
        (N, C, pixels, pixels), black beyond the photo, as such crops were in training.
    """
    points = five_points(faces.landmarks, template)
    places = literal(points, template.places) * pixels
    to_faces = _inverse(ops.fit_similarity(points, places))
    if framing is not None:
        to_faces = _after(to_faces, _reframing(framing.to(points), faces.pose[:, 0], places.mean(0), pixels))
    across, down, origin = to_faces[..., None, None].unbind(2)
    steps = torch.arange(pixels, device=points.device, dtype=points.dtype)
    grid = (origin + across * steps) + down * steps[:, None]
    return ops.sample(faces.image * faces.valid, grid, padding="zeros")


def _reframing(framing: Tensor, yaw: Tensor, centre: Tensor, pixels: int) -> Tensor:
    """(N, 2, 3): from the pixels of a reframed crop to those of the template's, about its `centre`."""
    sine = yaw.deg2rad().sin()
    frontal, profile = framing
    zoom, stretch, down, forward, roll = torch.lerp(frontal, profile, sine[:, None].square().to(framing)).unbind(1)
    # A face and its mirror image are framed as mirror images. Positive yaw looks to the left.
    forward = -forward * sine.sign()
    roll = roll * sine.sign()
    width, height = (zoom + stretch).exp(), zoom.exp()
    cos, sin = roll.cos(), roll.sin()
    linear = torch.stack([cos / width, -sin / height, sin / width, cos / height], 1).unflatten(1, (2, 2))
    moved = centre + pixels * torch.stack([forward, down], 1)
    return _transform(linear, centre - (linear * moved[:, None]).sum(-1))


def _inverse(similarity: Tensor) -> Tensor:
    linear, shift = similarity[..., :2], similarity[..., 2]
    undone = linear.mT / linear[:, :1].square().sum(-1, keepdim=True).clamp_min(1e-12)
    return _transform(undone, -(undone * shift[:, None]).sum(-1))


def _after(second: Tensor, first: Tensor) -> Tensor:
    product = (second[..., :2, None] * first[:, None]).sum(2)
    return _transform(product[..., :2], product[..., 2] + second[..., 2])


def _transform(linear: Tensor, shift: Tensor) -> Tensor:
    return torch.cat([linear, shift[..., None]], -1)
