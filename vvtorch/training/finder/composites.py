"""Endless training pictures from labelled heads: stretched, cropped, dressed, covered and pasted on backgrounds."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.training.augment import accessories, covers
from vvtorch.training.augment.chance import coin, log_uniform, uniform
from vvtorch.training.finder import heads as kept
from vvtorch.training.finder.backgrounds import Backgrounds
from vvtorch.training.finder.heads import Heads

# The share of faces that get each thing. The photos have real glasses, hats and beards too, but no masks.
_ACCESSORIES = ((accessories.beard, 0.04), (accessories.fringe, 0.06))
_COVERS = ((covers.mask, 0.08), (covers.sunglasses, 0.04), (covers.hand, 0.05), (covers.thing, 0.04))
_DARKENED = 0.12
_PASTED = 0.15
_CROPPED = 0.25

_MOST_YAW_FOR_ACCESSORIES = 50
"""They are drawn as if from the front."""
_STRETCH = 0.03
"""The deviation of a random stretch and shear, which makes a slightly different person."""
_NO_ROOM_FOR_OTHERS = 1.9
"""A picture of fewer face units than this seldom shows a second face."""
_LEVELS = 3
"""Heads are also kept at a half and a quarter of their size, to draw small faces without aliasing."""


class Composite(NamedTuple):
    """N drawn faces."""

    picture: Tensor
    """(N, 1, pixels, pixels)."""
    landmarks: Tensor
    """(N, POINTS, 3), in its pixels."""
    hidden: Tensor
    """(N, POINTS): from 0 to 1, how far each is covered."""


class Composites:
    """Draws random heads at chosen frames.

    Args:
        heads: What to draw.
        odds: (N,), how often to draw each.
        backgrounds: What to put behind them.
    """

    def __init__(self, heads: Heads, odds: Tensor, backgrounds: Backgrounds) -> None:
        self.heads = heads
        self.odds = odds
        self.backgrounds = backgrounds
        self.twin = frames.twins(frames.frontal(heads.shape).mean(0))
        self.near_frontal = frames.pose_of(heads.shape)[:, 0].abs() < _MOST_YAW_FOR_ACCESSORIES
        self.levels = [heads.image]
        while len(self.levels) < _LEVELS:
            halves = [F.avg_pool2d(part.float(), 2).round().byte() for part in self.levels[-1].split(256)]
            self.levels.append(torch.cat(halves))

    def draw(self, where: Tensor, pixels: int) -> Composite:
        """Draw a face near each of the frames `where` (N, 4), which should be within an octave in size."""
        n = len(where)
        index = torch.multinomial(self.odds, n, replacement=True)
        shape = self.heads.shape.index_select(0, index)

        # Everything is drawn in the face units of the head as it was photographed.
        mirror = 1 - 2 * coin(n, 0.5)[:, 0]
        change = (torch.eye(2) + _STRETCH * torch.randn(n, 2, 2)) * torch.cat([mirror, torch.ones_like(mirror)], 1)
        units = frames.place_grid(ops.pixel_grid(pixels, pixels, where), frames.invert(where))
        grid = (change.inverse() @ units.flatten(2)).view_as(units)
        size = float(where[:, 2].median())
        picture = self._photographed(index, grid, size)

        for accessory, share in _ACCESSORIES:
            some = _chosen((torch.rand(n) < share) & self.near_frontal[index])
            if len(some):
                picture[some] = accessory(picture[some], grid[some], shape[some])
        if len(some := _chosen(torch.rand(n) < _DARKENED)):
            picture[some] = _against_the_light(picture[some], grid[some], shape[some])
        hidden = _cover(picture, grid, shape)
        # A wide picture could show a bystander.
        may_show_others = ~self.heads.alone[index] & (pixels / size > _NO_ROOM_FOR_OTHERS)
        if len(some := _chosen((torch.rand(n) < _PASTED) | may_show_others)):
            head = _oval(grid[some], shape[some], 1.15, 2.1)
            picture[some] = self.backgrounds(len(some), pixels).lerp(picture[some], head)

        moved = torch.cat([shape[..., :2] @ change.mT, shape[..., 2:]], -1)
        is_mirrored = mirror < 0
        moved = torch.where(is_mirrored, moved[:, self.twin], moved)
        hidden = torch.where(is_mirrored[:, 0], hidden[:, self.twin], hidden)
        return Composite(picture, frames.place(moved, where), hidden)

    def _photographed(self, index: Tensor, grid: Tensor, size: float) -> Tensor:
        """The heads on a grid in face units. Some are cut off close to the face, as in a tight photo."""
        n = len(index)
        level = min(max(0, round(math.log2(kept.SIZE / size) - 0.2)), _LEVELS - 1)
        frame = frames.scaled(self.heads.frame[index], 0.5**level)
        points = frames.place_grid(grid, frame)
        # Past a photo's edge, a crop repeats the border. Above and below, a face reaches further than to the sides.
        reach = 0.35 + 0.45 * torch.rand(2, n, 2, 1, 1) + torch.tensor([0, 0.1])[:, None, None]
        reach = reach.where(coin(n, _CROPPED) > 0, torch.inf) * frame[:, 2, None, None, None]
        centre = frame[:, :2, None, None]
        points = points.clamp(centre - reach[0], centre + reach[1])
        return ops.sample(self.levels[level].index_select(0, index).float(), points).div_(255)


def _chosen(flags: Tensor) -> Tensor:
    return flags.nonzero()[:, 0]


def _oval(grid: Tensor, shape: Tensor, least: float, most: float) -> Tensor:
    """(N, 1, H, W): 1 within a soft oval, between `least` and `most` times as large as the face, and 0 outside."""
    n = len(shape)
    low, high = (bound[:, :2, None, None] for bound in shape.aminmax(dim=1))
    half_axes = (high - low) / 2 * torch.cat([uniform(n, least, most), uniform(n, least, most)], 1)
    x, y = ((grid - (low + high) / 2) / half_axes).square_().split(1, 1)
    return (1 - (x + y).sqrt_()).div_(log_uniform(n, 0.03, 0.3)).add_(0.5).clamp_(0, 1)


def _against_the_light(picture: Tensor, grid: Tensor, shape: Tensor) -> Tensor:
    """Darker skin, and often a brighter background."""
    n = len(picture)
    dark = accessories.skin_tone(picture, grid, shape) * uniform(n, 0.5, 1)
    bright = picture.lerp(torch.ones(()), coin(n, 0.6) * uniform(n, 0, 0.9))
    return bright.lerp(dark, _oval(grid, shape, 1.1, 1.4))


def _cover(picture: Tensor, grid: Tensor, shape: Tensor) -> Tensor:
    """Draw covers on some of the pictures, in place. Returns (N, POINTS): how far each landmark is covered."""
    hidden = torch.zeros(shape.shape[:2])
    pixels = grid.shape[-2:].numel()
    for cover, share in _COVERS:
        some = _chosen(torch.rand(len(picture)) < share)
        if not len(some):
            continue
        places = torch.cat([grid[some].flatten(2), shape[some, :, :2].mT], -1)[:, :, None]
        faces = picture[some].flatten(2)[:, :, None]
        on_face = (places[..., :pixels].square().sum(1, keepdim=True) < 0.1).float()
        skin = (faces * on_face).sum(-1, keepdim=True) / on_face.sum(-1, keepdim=True).clamp_min(1)
        opacity, grey = cover(places, shape[some], skin)
        covered = faces.lerp(grey[..., :pixels].clamp(0, 1), opacity[..., :pixels])
        picture[some] = covered.view(-1, *picture.shape[1:])
        hidden[some] = torch.maximum(hidden[some], opacity[:, 0, 0, pixels:])
    return hidden
