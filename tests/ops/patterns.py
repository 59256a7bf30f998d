"""Images and motions with known answers."""

import math

import torch

from vvtorch import ops


def waves(points, seed=0):
    """A smooth texture defined everywhere: (1, H, W) at points (2, H, W)."""
    generator = torch.Generator().manual_seed(seed)
    frequency = (torch.randn(24, 2, generator=generator, device="cpu") * 0.22).to(points)
    phase = (torch.rand(24, 1, 1, generator=generator, device="cpu") * 7).to(points)
    return 0.5 + (torch.einsum("kc,chw->khw", frequency, points) + phase).sin().sum(0, keepdim=True) / 24


def about_centre(size, scale=1.0, degrees=0.0, shift=(0.0, 0.0)):
    """A (2, 3) similarity about the middle of an image."""
    cos, sin = scale * math.cos(math.radians(degrees)), scale * math.sin(math.radians(degrees))
    linear = torch.tensor([[cos, -sin], [sin, cos]])
    centre = torch.tensor([size[1] - 1, size[0] - 1]) / 2
    return torch.cat([linear, (centre + torch.tensor(shift) - linear @ centre)[:, None]], 1)


def inverse(transform):
    linear = transform[:, :2].inverse()
    return torch.cat([linear, -linear @ transform[:, 2:]], 1)


def grid(size):
    return ops.pixel_grid(*size, torch.zeros(()))


def smooth(*shape, sigma=3.0, spread=1.0):
    field = ops.blur(torch.randn(*shape), sigma)
    return field * (spread / field.std())


MOTIONS = {
    "still": {},
    "shift": {"shift": (3.25, -2.5)},
    "whole_shift": {"shift": (-4.0, 2.0)},
    "turn": {"degrees": 25.0},
    "half_turn": {"degrees": 180.0},
    "shrink": {"scale": 0.4},
    "grow": {"scale": 2.5},
    "all": {"scale": 1.3, "degrees": -40.0, "shift": (1.5, 0.7)},
}
