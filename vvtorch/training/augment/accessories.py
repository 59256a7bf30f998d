"""Beards, fringes and skin tones, which the training photos show too few of.

Each function takes faces (N, 1, H, W), the position of each of their pixels (N, 2, H, W) and their
landmarks (N, POINTS, 3), both in face units, and returns the faces with the accessory drawn on.
"""

import torch
from torch import Tensor

from vvtorch.frames import CHIN, LEFT_IRIS, LEFT_MOUTH, NOSE_TIP, RIGHT_IRIS, RIGHT_MOUTH
from vvtorch.training.augment.chance import coin, smooth_noise, uniform

_BROW_CENTRE, _UPPER_LIP, _LOWER_LIP = 9, 0, 17


def _at(landmarks: Tensor, *points: int) -> Tensor:
    """(N, 3, 1, 1): the mean of some landmarks."""
    return landmarks[:, list(points)].mean(1)[..., None, None]


def _radius(grid: Tensor, centre: Tensor, width: Tensor | float, height: Tensor | float) -> Tensor:
    """(N, 1, H, W): 0 at `centre`, and 1 on an ellipse of these half axes around it."""
    x, y = (grid - centre[:, :2]).split(1, 1)
    return ((x / width).square_() + (y / height).square_()).sqrt_()


def beard(faces: Tensor, grid: Tensor, landmarks: Tensor) -> Tensor:
    """Dark or white hair around the mouth and along the jaw."""
    n, pixels = len(faces), faces.shape[-1]
    mouth = _at(landmarks, LEFT_MOUTH, RIGHT_MOUTH, _UPPER_LIP, _LOWER_LIP)
    half = (_at(landmarks, RIGHT_MOUTH) - _at(landmarks, LEFT_MOUTH))[:, :1] / 2
    jaw = _radius(grid, _at(landmarks, CHIN, CHIN, _LOWER_LIP), uniform(n, 0.2, 0.55), uniform(n, 0.2, 0.45))
    lip = _radius(grid, _at(landmarks, _UPPER_LIP, _UPPER_LIP, _UPPER_LIP, NOSE_TIP), half * 1.3, 0.07)
    cover = ((1 - torch.minimum(jaw + coin(n, 0.25), lip)) * 4).clamp_(0, 1)
    cover *= ((_radius(grid, mouth, half, 0.06) - 0.7) * 2).clamp_(0, 1)
    hair = (uniform(n, 0.1, 0.9) ** 3 * (1 + 0.25 * smooth_noise(n, 1, pixels // 2, pixels))).clamp_(0, 1)
    return faces.lerp(hair, cover * uniform(n, 0.4, 0.95))


def fringe(faces: Tensor, grid: Tensor, landmarks: Tensor) -> Tensor:
    """Hair, a hat or a scarf over the forehead and down the sides."""
    n, pixels = len(faces), faces.shape[-1]
    ragged = smooth_noise(n, 1, 12, pixels) * uniform(n, 0, 0.04)
    brow = _at(landmarks, _BROW_CENTRE)[:, 1:2] - uniform(n, 0, 0.25)
    x, y = grid.split(1, 1)
    edge = brow + uniform(n, -0.2, 0.2) * x + uniform(n, 0, 1) * (x / uniform(n, 0.5, 0.75)) ** 4
    hair = (uniform(n, 0.1, 0.95) ** 2 * (1 + 0.2 * smooth_noise(n, 1, 20, pixels))).clamp_(0, 1)
    return faces.lerp(hair, ((edge - y + ragged) * 25).clamp_(0, 1))


def skin_tone(faces: Tensor, grid: Tensor, landmarks: Tensor) -> Tensor:
    """Darker skin, around eyes that stay as bright as they were."""
    n = len(faces)
    eyes = torch.minimum(*(_radius(grid, _at(landmarks, i), 0.09, 0.035) for i in (LEFT_IRIS, RIGHT_IRIS)))
    skin = ((eyes - 0.7) * 2).clamp_(0, 1)
    return faces.lerp(faces.clamp_min(0).pow(uniform(n, 1, 2)) * uniform(n, 0.35, 0.9), skin)
