"""Rendered objects that are not faces, whose every view is known."""

import math

import torch

from tests.ops.patterns import grid, waves
from vvtorch import ops
from vvtorch.faces import Faces
from vvtorch.ops.warp import MAX_STRETCH

SIZE = (64, 64)
KNOTS = torch.cartesian_prod(*[torch.linspace(-18, 18, 5, device="cpu")] * 2)
MIDDLE = (..., slice(20, 44), slice(20, 44))


def batch(images, landmarks, poses):
    return Faces(images, torch.ones_like(images, dtype=torch.bool), landmarks, poses)


def hills(shapes, textures, yaws):
    """(N, V): a linear class of painted hills, seen orthographically. `shapes` and `textures` are (N, 3)."""
    x, y = KNOTS.to(shapes).T
    hill = torch.exp(-(x**2 + y**2) / 300)
    width, length, height = shapes.T[..., None]
    solid = torch.stack([x * (1 + 0.1 * width), y * (1 + 0.1 * length), -hill * (10 + 2 * height)], -1)
    paint = torch.tensordot(textures, torch.stack([waves(grid(SIZE), seed) for seed in range(3)]), 1)
    views = []
    for yaw in yaws:
        cos, sin = math.cos(math.radians(yaw)), math.sin(math.radians(yaw))
        points = solid @ torch.tensor([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]]) + 31.5
        image, _ = ops.fwarp(
            paint, ops.flow_from_points(KNOTS.to(shapes) + 31.5, points[..., :2], SIZE), max_stretch=MAX_STRETCH
        )
        views.append(batch(image, points, torch.tensor([[yaw, 0.0]]).expand(len(image), 2))[:, None])
    return Faces.cat(views, 1)


def spheres(radii, seeds, lamps):
    """(N, V): Lambertian spheres with their own albedo, under each lamp."""
    images = []
    for radius, seed in zip(radii, seeds, strict=True):
        x, y = (grid(SIZE) - 31.5) / radius
        normals = torch.stack([x, y, (1 - x**2 - y**2).clamp_min(0).sqrt()])
        light = 0.2 + 0.7 * torch.tensordot(torch.tensor(lamps), normals, 1).clamp_min(0)
        images.append(waves(grid(SIZE), seed) * light[:, None])
    landmarks = (KNOTS.to(x) / 25 * torch.tensor(radii)[:, None, None] + 31.5)[:, None].expand(-1, len(lamps), -1, -1)
    return batch(torch.stack(images), landmarks, torch.zeros(len(radii), len(lamps), 2))
