"""What printing and shrinking do to square pictures (N, 1, H, H)."""

import math
import random

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import ops
from vvtorch.training.augment.chance import coin, normal, uniform


def engraved(images: Tensor) -> Tensor:
    """Tones made of wavy lines, as in an engraving, or of dots, as in a newspaper."""
    n, pixels = len(images), images.shape[-1]
    x, y = ops.pixel_grid(pixels, pixels, images)
    angle = uniform(n, 0, math.pi)
    frequency = 2 * math.pi / uniform(n, 2.2, 4)  # Lines are this many pixels apart.
    lines = torch.sin(frequency * (x * angle.cos() + y * angle.sin()) + images * normal(n, 4))
    crossing = torch.sin(frequency * (y * angle.cos() - x * angle.sin())) * coin(n, 0.5)
    ink = (images + 0.25 * (lines + crossing) - 0.45) * uniform(n, 1.5, 3) + 0.5
    return images.lerp(ink.clamp(0, 1), uniform(n, 0.3, 0.9))


def enlarged(images: Tensor, most: float) -> Tensor:
    """The pictures as if taken with up to `most` times fewer pixels each way, and then enlarged."""
    pixels = images.shape[-1]
    fewer = round(pixels / random.uniform(1.3, most))
    small = F.interpolate(images, (fewer, fewer), mode="bilinear", antialias=True)
    grainy = small + torch.randn_like(small) * uniform(len(images), 0, 0.03)
    return F.interpolate(grainy, (pixels, pixels), mode="bilinear").clamp_(0, 1)
