"""Whole meshes for profiles, on which MediaPipe fails, from the 30 points that CFP's authors placed on each.

A linear model of frontal meshes is turned, and bent, until it passes through those points.
"""

import math
from typing import Any

import torch
from torch import Tensor

from vvtorch import frames

_JAW = (127, 234, 93, 58, 172, 136, 149, 148, 175)
_BROW = (70, 105, 107)
_EYE = (33, 160, 158, 173, 144, 153)
_NOSE = (168, 197, 5, 4, 2, 97, 98)
_MOUTH = (61, 0, 13, 17, 14)
MESH_POINTS = _JAW + _BROW + _EYE + _NOSE + _MOUTH
"""The landmark under each of CFP's points, on a face that looks to the picture's right."""

_TOLERANCE = (0.08,) * 8 + (0.025,) + (0.025,) * len(_BROW) + (0.012,) * len(_EYE + _NOSE + _MOUTH)
"""How far each may be from its landmark, in face units. Points slide along the jaw and the brow."""

_EAR, _NOSE_TIP, _CHIN, _BRIDGE = 1, 21, 8, 18  # among CFP's points
_BRIDGE_TO_CHIN = 0.85
"""In face units, for a first guess at the size."""

_YAW, _YAW_SPREAD = math.radians(80), math.radians(12)
"""CFP's profiles are turned by more than 60°, and few by more than 90°."""
_YAW_SHORTFALL, _MOST_YAW = math.radians(15), math.radians(92)
"""MediaPipe's meshes are flatter than heads, so a free fit turns too little, and its far eye floats off the face.

This much more, chosen by eye on samples, keeps it within the outline, and spreads the profiles from 60° to 90°.
"""
_HELD = math.radians(0.5)
_TILT_SPREAD = math.radians(4)
_COMPONENTS = 40
_SHAPE_SPREAD = 1.5
"""MediaPipe guesses depth from the front, so real profiles vary more than its meshes do."""
_STEPS = 250
_BEND_REACH, _BEND_SIZE = 0.15, 0.03
"""What the model cannot reach is made up by a smooth bend: over about this far, by about this much."""


def fit_profiles(points: Tensor, meshes: Tensor) -> Tensor:
    """Fit a mesh to each profile.

    Args:
        points: (N, 30, 2), CFP's points in each photo's pixels.
        meshes: (M, POINTS, 3), the landmarks of other, nearly frontal faces.

    Returns:
        (N, POINTS, 3): landmarks in each photo's pixels, the hidden side included.
    """
    mean, axes, twin = _shape_model(meshes)
    looks_left = (points[:, _NOSE_TIP, 0] < points[:, _EAR, 0])[:, None, None]
    points = torch.where(looks_left, points * torch.tensor([-1, 1]), points)
    centre = points.mean(1, keepdim=True)
    size = (points[:, _CHIN] - points[:, _BRIDGE]).norm(dim=-1)[:, None, None] / _BRIDGE_TO_CHIN
    target = (points - centre) / size

    _, yaw = _fitted(target, mean, axes, torch.full((len(target),), -_YAW), _YAW_SPREAD)
    fitted, _ = _fitted(target, mean, axes, (yaw - _YAW_SHORTFALL).clamp_min(-_MOST_YAW), _HELD)
    landmarks = _bent(fitted, target, mean) * size + torch.nn.functional.pad(centre, (0, 1))
    return torch.where(looks_left, frames.mirrored(landmarks, twin), landmarks)


def _shape_model(meshes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean frontal shape, its symmetric axes of one deviation each, and each landmark's twin."""
    shapes = frames.frontal(meshes)
    twin = frames.twins(shapes.mean(0))
    shapes = (shapes + frames.mirrored(shapes, twin)) / 2
    variance, directions = torch.linalg.eigh(shapes.flatten(1).T.cov(correction=0))
    axes = directions[:, -_COMPONENTS:] * variance[-_COMPONENTS:].clamp_min(0).sqrt()
    return shapes.mean(0), axes.T.unflatten(1, (-1, 3)), twin


@torch.enable_grad()
def _fitted(target: Tensor, mean: Tensor, axes: Tensor, likely_yaw: Tensor, yaw_spread: float) -> tuple[Tensor, Tensor]:
    """The most probable landmarks (N, POINTS, 3) and yaw (N,), given points (N, 30, 2) in about face units."""
    count = len(target)
    shape = torch.zeros(count, len(axes), requires_grad=True)
    yaw = likely_yaw.clone().requires_grad_()
    tilt = torch.zeros(count, requires_grad=True)
    frame = torch.tensor([0.0, 0, 1, 0]).repeat(count, 1).requires_grad_()

    def posed(mean: Tensor, axes: Tensor) -> Tensor:
        # The tilt is about the picture's own horizontal. Pitch would be the same turn as roll here.
        level = torch.zeros(count)
        turn = frames.rotation(level, tilt) @ frames.rotation(yaw, level)
        return frames.place((mean + torch.tensordot(shape, axes, 1)) @ turn.mT, frame)

    marked = list(MESH_POINTS)
    tolerance = torch.tensor(_TOLERANCE)[:, None]
    groups: list[dict[str, Any]] = [{"params": [shape], "lr": 0.15}, {"params": [yaw, tilt, frame], "lr": 0.02}]
    optimiser = torch.optim.Adam(groups)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
    for _ in range(_STEPS):
        miss = (posed(mean[marked], axes[:, marked])[..., :2] - target) / tolerance
        deviations = [miss, shape / _SHAPE_SPREAD, (yaw - likely_yaw) / yaw_spread, tilt / _TILT_SPREAD]
        optimiser.zero_grad()
        torch.stack([deviation.square().sum() for deviation in deviations]).sum().backward()
        optimiser.step()
        schedule.step()
    return posed(mean, axes).detach(), yaw.detach()


def _bent(fitted: Tensor, target: Tensor, mean: Tensor) -> Tensor:
    """Spread what each point still misses over its neighbours, and their twins, by Gaussian process regression."""
    marked = list(MESH_POINTS)
    folded = torch.cat([mean[:, :1].abs(), mean[:, 1:]], 1)
    covariance = _BEND_SIZE**2 * torch.exp(-0.5 * (torch.cdist(folded, folded[marked]) / _BEND_REACH) ** 2)
    noise = torch.tensor(_TOLERANCE).square().diag()
    miss = target - fitted[:, marked, :2]
    bend = covariance @ torch.linalg.solve(covariance[marked] + noise, miss)
    return fitted + torch.nn.functional.pad(bend, (0, 1))
