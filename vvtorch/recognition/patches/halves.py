"""Half faces: the left half of a shape-free texture, and of its mirror image."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.faces import Batch

SPAN = 1.2
"""The texture's width, in face units."""
HEIGHT, WIDTH = 96, 56
"""A half runs from the texture's edge to a little past its middle."""
STRIDE = 8
"""It has a patch every so many pixels."""
PATCHES = 60
"""How many of those lie mostly on the face, and are kept."""
SLOW = 8.0
"""What changes over more than this many pixels is put down to the light."""


@dataclass(frozen=True)
class Halves(Batch):
    """Each face's two virtual views at the standard pose."""

    texture: Tensor
    """(N, 2, 1, HEIGHT, WIDTH), with light and contrast evened out."""
    seen: Tensor
    """The same at half the size: from 0 where the surface was hidden or covered, to 1 where it faced the camera."""
    pose: Tensor
    """(N, 2, POSE_TERMS): the terms of the pose that each was seen at."""


def left_halves(maps: Tensor) -> Tensor:
    """(N, 2, C, h, w): the left half of square maps (N, C, h, h), and of their mirror images."""
    width = maps.shape[-1] * WIDTH // HEIGHT
    return torch.stack([maps[..., :width], maps[..., -width:].flip(-1)], 1)


def by_patch(maps: Tensor) -> Tensor:
    """Average maps at half the texture's resolution around the centre of each patch."""
    return F.avg_pool2d(maps, STRIDE // 2, padding=STRIDE // 4)[..., :-1, :-1]
