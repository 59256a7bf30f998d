"""Random numbers shaped to broadcast against a batch of images (N, C, H, W)."""

import math
import random

import torch
import torch.nn.functional as F
from torch import Tensor


def seed_all(seed: int) -> None:
    """Seed both torch's generator and Python's."""
    random.seed(seed)
    torch.manual_seed(seed)


def uniform(n: int, low: float, high: float) -> Tensor:
    """(N, 1, 1, 1), evenly spread."""
    return torch.empty(n, 1, 1, 1).uniform_(low, high)


def log_uniform(n: int, low: float, high: float) -> Tensor:
    """(N, 1, 1, 1), evenly spread in ratio."""
    return uniform(n, math.log(low), math.log(high)).exp()


def normal(n: int, spread: float) -> Tensor:
    """(N, 1, 1, 1), Gaussian about zero."""
    return torch.randn(n, 1, 1, 1) * spread


def coin(n: int, chance: float) -> Tensor:
    """(N, 1, 1, 1): 1 with the given chance, otherwise 0."""
    return (torch.rand(n, 1, 1, 1) < chance).float()


def some(n: int, chance: float) -> Tensor:
    """The indices of a random share of N items, of at least one."""
    return torch.randperm(n)[: max(1, round(n * chance))]


def smooth_noise(n: int, channels: int, cells: int, pixels: int, columns: int | None = None) -> Tensor:
    """(N, channels, pixels, pixels), or only its first `columns`: Gaussian noise of about `cells` cells each way."""
    knots = torch.eye(cells)[None, None]
    spread = F.interpolate(knots, (pixels, cells), mode="bicubic", align_corners=True)[0, 0]
    return spread @ torch.randn(n, channels, cells, cells) @ spread[:columns].T


def half_plane(grid: Tensor, offset: Tensor, softness: Tensor) -> Tensor:
    """(N, 1, H, W): from 0 to 1 across a line of random direction, `offset` from the origin of `grid`."""
    angle = uniform(len(offset), 0, 2 * math.pi)
    x, y = grid.split(1, -3)
    return ((x * angle.cos() + y * angle.sin() - offset) / softness).add_(0.5).clamp_(0, 1)
