"""Things in front of a face: masks, sunglasses, hands and objects.

Each function takes places (N, 2, 1, M) and landmarks (N, POINTS, 3), both in face units, and the tone (N, 1, 1, 1)
of each face's skin. It returns how opaque the thing is at each place, and its grey level there, both (N, 1, 1, M).
The places are a picture's pixels followed by the landmarks, which tells the finder which of those are hidden.
"""

import math

import torch
from torch import Tensor

from vvtorch import frames
from vvtorch.training.augment.chance import coin, half_plane, log_uniform, normal, uniform

_BRIDGE = 6
_MASKED = [234, 93, 58, 172, 150, 176, 152, 400, 379, 397, 288, 323, 454, 6, 4, 1, 0, 17, 199, 50, 280]
"""The landmarks that a mask is stretched over: the jaw from ear to ear, the nose, the lips and the cheeks."""
_MASK_SIDES = 16
_SHARPNESS = 50
"""An edge goes from clear to opaque over the inverse of this, which is about a pixel of the landmarker's crop."""


def mask(places: Tensor, landmarks: Tensor, skin: Tensor) -> tuple[Tensor, Tensor]:
    """A mask or scarf over the nose and mouth: plain, pleated or patterned, and of any shade."""
    n = len(places)
    x, y = places.split(1, 1)
    angle = torch.arange(_MASK_SIDES) * (2 * math.pi / _MASK_SIDES)
    outward = torch.stack([angle.cos(), angle.sin()], 1)
    reach = (outward @ landmarks[:, _MASKED, :2].mT).amax(-1, keepdim=True)
    within_outline = (reach - outward @ places[:, :, 0]).amin(1)[:, None, None] + uniform(n, -0.04, 0.07)

    nose = _at(landmarks, frames.NOSE_TIP)
    top = _at(landmarks, _BRIDGE)[:, 1:].lerp(nose[:, 1:], uniform(n, -0.1, 1))
    from_nose = x - nose[:, :1]
    below_top = y - top - from_nose.abs() * uniform(n, 0, 0.35) * coin(n, 0.6) - from_nose * normal(n, 0.04)

    pleats = torch.sin(uniform(n, 20, 70) * (y + uniform(n, -0.5, 0.5) * from_nose.square())) * uniform(n, 0, 0.12)
    pattern = _waves(places) * coin(n, 0.25) * uniform(n, 0, 0.5)
    shading = from_nose * normal(n, 0.3) - (y - top) * uniform(n, 0, 0.5)
    grey = uniform(n, 0.03, 1) * (1 + pleats + pattern + shading)
    return _opacity(torch.minimum(within_outline, below_top)), grey


def sunglasses(places: Tensor, landmarks: Tensor, skin: Tensor) -> tuple[Tensor, Tensor]:
    """Two dark lenses with a reflection, on a bar."""
    n = len(places)
    x, y = places.split(1, 1)
    left, right = _at(landmarks, frames.LEFT_IRIS), _at(landmarks, frames.RIGHT_IRIS)
    middle = (left + right) / 2
    # Lenses stand in front of the eyes, so they slide towards the nose as the head turns.
    centre = middle[:, :1].lerp(_at(landmarks, _BRIDGE)[:, :1], 0.7)
    half = (right - left)[:, :1].abs() / 2
    across = (x - centre).abs()
    down = y - middle[:, 1:] - uniform(n, 0, 0.04)
    width = half.clamp_min(0.1) * uniform(n, 0.8, 0.98)
    height = uniform(n, 0.09, 0.17)
    radius = (((across - 1.05 * half) / width).abs() ** 3 + (down / height).abs() ** 3) ** (1 / 3)
    bar = torch.minimum(uniform(n, 0.01, 0.03) - (down + height / 2).abs(), 2 * half + 0.08 - across)
    grey = uniform(n, 0.02, 0.2) + (_waves(places) - 0.4).clamp_min(0) * uniform(n, 0, 0.7) * coin(n, 0.5)
    return _opacity(torch.maximum((1 - radius) * height, bar)) * uniform(n, 0.85, 1), grey


def hand(places: Tensor, landmarks: Tensor, skin: Tensor) -> tuple[Tensor, Tensor]:
    """Up to four fingers of about the face's own tone, which reach in from below or from one side."""
    n = len(places)
    tip = torch.cat([normal(n, 0.28), uniform(n, -0.2, 0.45)], 1)
    x, y = (places - tip).split(1, 1)
    angle = normal(n, 0.7) - tip[:, :1]
    across = x * angle.cos() + y * angle.sin()
    along = y * angle.cos() - x * angle.sin()
    finger = uniform(n, 0.1, 0.15)
    roundness = torch.cos(across / finger * math.pi).abs()
    beyond_tips = along - across.square() * 2 + 0.06 * roundness
    within_sides = finger * uniform(n, 0.5, 2.5) + 0.15 * along - across.abs()
    creases = (1 - roundness).square() * (1 - along * 2).clamp(0, 1) * uniform(n, 0.2, 0.7)
    grey = skin * log_uniform(n, 0.75, 1.35) * (1 - creases + across * normal(n, 0.5))
    return _opacity(torch.minimum(beyond_tips, within_sides)), grey


def thing(places: Tensor, landmarks: Tensor, skin: Tensor) -> tuple[Tensor, Tensor]:
    """A round object such as a microphone, or an edge such as a neighbour's shoulder that cuts off one side."""
    n = len(places)
    centre = torch.cat([normal(n, 0.35), normal(n, 0.35) + 0.15], 1)
    half_axes = torch.cat([uniform(n, 0.08, 0.3), uniform(n, 0.08, 0.3)], 1)
    radius = ((places - centre) / half_axes).square().sum(1, keepdim=True).sqrt()
    blob = _opacity((1 - radius) * half_axes[:, :1])
    edge = half_plane(places, uniform(n, 0.2, 0.6), uniform(n, 0.02, 0.06))
    grey = uniform(n, 0.03, 0.95) * (1 + _waves(places) * uniform(n, 0, 0.5))
    return blob.lerp(edge, coin(n, 0.4)), grey


def _at(landmarks: Tensor, point: int) -> Tensor:
    """(N, 2, 1, 1): one landmark's x and y."""
    return landmarks[:, point, :2, None, None]


def _opacity(inside: Tensor) -> Tensor:
    """From a distance inside an outline, in face units."""
    return (inside * _SHARPNESS + 0.5).clamp(0, 1)


def _waves(places: Tensor) -> Tensor:
    """A random pattern from −1 to 1: the product of two waves, one of them bent by the other."""
    n = len(places)
    x, y = places.split(1, 1)
    spread = log_uniform(n, 4, 40)
    first = torch.sin(spread * (x * normal(n, 1) + y * normal(n, 1)) + uniform(n, 0, 2 * math.pi))
    return first * torch.sin(spread * (x * normal(n, 1) + y * normal(n, 1)) + first * normal(n, 1.5))
