"""Hierarchical, gradient-based optical flow (Bergen & Hingorani; Beymer & Poggio, §5.1.1)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.ops.arguments import expect, expect_mask, expect_same, flatten, leading
from vvtorch.ops.chunking import chunk_size, in_chunks
from vvtorch.ops.neighbours import fill, propagate
from vvtorch.ops.precision import no_autocast, wide
from vvtorch.ops.resample import resample
from vvtorch.ops.sample import grid_scale, identity_grid, sample_grid
from vvtorch.ops.warp import bwarp, concat_flows

Quality = Literal["fast", "balanced", "fine"]
Size = tuple[int, int]
_Steps = Literal["plain", "robust", "closing"]
"""Robust steps let large mismatches pull less. Closing steps are robust, and also ignore noise."""


class _Effort(NamedTuple):
    halvings: int
    """The most that the finest level may be from the image."""
    steps: int
    """On each level."""
    last_steps: int
    """On the finest, which costs as much as all the others three times over."""
    careful: bool
    """Whether to keep motion boundaries: by robust steps, filling flat regions, and trying neighbours' flows."""
    closing_steps: int = 0
    """At the very end. They take out what choosing among neighbours adds to a smooth flow's error, and ignore noise."""


_EFFORT = {
    "fast": _Effort(halvings=2, steps=2, last_steps=2, careful=False),
    "balanced": _Effort(halvings=1, steps=3, last_steps=1, careful=True, closing_steps=1),
    "fine": _Effort(halvings=0, steps=4, last_steps=0, careful=True, closing_steps=3),
}
_FAR, _NEAR = 8, 2
"""How many cells away the neighbours are that are tried before a level's steps, and after them."""
_OUTLIER = 6.0
"""A mismatch of more than this many times the mean pulls less and less (Cauchy's weight)."""
_FLAT = 0.2
"""A window with this many times the damping in gradient energy is half trusted, and half filled from around it."""
_NOISE = 0.6
"""A closing step is halved in a window whose gradients are this share of the mismatch that is left, which is noise."""
_COARSEST, _FINEST = 12, 32
"""Levels are at least `_COARSEST` pixels on their short side, and none is skipped to go below `_FINEST`."""
_SMALL = 2048
"""Levels of up to this many pixels cost little, and take one more step."""
_BLUR = 0.49
"""The σ that a level is blurred by, in its own pixels."""
_WINDOW = 1.5
"""The σ of the window that one flow vector is fitted over, in a level's pixels."""
_SMOOTH = 0.75
"""The σ that the flow is smoothed by after each step, on its own grid."""
_DAMPING = 0.08
"""Steps are held back in windows with less gradient energy than this share of the level's mean."""
_REACH = 1.0
"""The longest step, in a level's pixels. A gradient says nothing of what lies further off."""
_EDGE = 0.1
"""Above this share of the mean energy, a pixel counts by its gradient, not its square: edges do not dominate."""


@dataclass(frozen=True)
class _Level:
    """All that a level's steps need of the reference. Flows are solved on a grid of half the level's size."""

    image: Tensor
    """(B, C, h, w)."""
    terms: Tensor
    """(B, 3, C, h, w): the gradient and 1, times each pixel's weight."""
    mean: Tensor
    """(B, 2, C, h/2, w/2): the mean gradient in each window."""
    inverse: Tensor
    """(B, 2, 2, h/2, w/2): the inverse of each window's damped normal equations."""
    damping: Tensor
    """(B, 1, 1, 1)."""
    trust: Tensor
    """(B, 1, h, w): 0 where the reference is masked."""

    def energy(self) -> Tensor:
        """(B, 1, h/2, w/2): about the size of each window's gradients in its weaker direction, with the damping."""
        return 2 / (self.inverse[:, 0, :1] + self.inverse[:, 1, 1:])

    def texture(self) -> Tensor:
        """(B, 1, h/2, w/2): from near 0 for a flat window, to 1 for one that fixes the flow in both directions."""
        excess = (self.energy() / self.damping - 1).clamp_min(0) + 1e-3
        return excess / (excess + _FLAT)

    def at(self, index: Tensor | None) -> "_Level":
        parts = self.image, self.terms, self.mean, self.inverse, self.damping, self.trust
        return self if index is None else _Level(*(part.index_select(0, index) for part in parts))


@no_autocast
def optical_flow(
    reference: Tensor,
    image: Tensor,
    *,
    initial: Tensor | None = None,
    mask: Tensor | None = None,
    quality: Quality = "fast",
    chunk: int | None = None,
) -> Tensor:
    """The flow (..., 2, H, W) for which `image(x + flow(x)) ≈ reference(x)`.

    Args:
        reference: (..., C, H, W). One that several pairs share is prepared once.
        image: (..., C, H, W), which broadcasts with it.
        initial: a flow to start from, for motions beyond about an eighth of the image's side.
        mask: boolean (..., 1, H, W), the reference's pixels to trust. The flow is continued across the rest.
        quality: "fast" is for smooth motion, and stops at a quarter of the resolution. "balanced" and "fine" keep
            motion boundaries, and go to half and to full resolution.
        chunk: how many pairs to work on at once. The default suits the device.
    """
    expect("reference", reference, "..., C, H, W")
    expect("image", image, "..., C, H, W")
    expect_same(3, reference=reference, image=image)
    expect_mask("mask", mask, reference=reference)
    if initial is not None:
        expect("initial", initial, "..., 2, H, W")
        expect_same(2, reference=reference, initial=initial)
    if quality not in _EFFORT:
        raise ValueError(f"quality is {quality!r}; expected one of {', '.join(map(repr, _EFFORT))}")
    batch = leading(3, reference=reference, image=image, initial=initial, mask=mask)
    if initial is not None:
        image, seen = bwarp(image, initial)
        rest = optical_flow(reference, image, mask=seen if mask is None else seen & mask, quality=quality, chunk=chunk)
        return concat_flows(rest, initial)[0]

    full, dtype = (reference.shape[-2], reference.shape[-1]), wide(reference, image)
    effort = _EFFORT[quality]
    sizes = _sizes(full, effort.halvings)
    own = leading(3, reference=reference, mask=mask)
    count = math.prod(own)
    shared = count < math.prod(batch) or count == 1
    references, masks = (x if x is None else flatten(x, own if shared else batch) for x in (reference, mask))
    assert references is not None
    prepared = _prepare(references.to(dtype), masks, sizes) if shared else []
    # Which of the shared references each pair has.
    owner = torch.arange(count, device=image.device).view(own).expand(batch).flatten() if shared and count > 1 else None

    def solve(image: Tensor, reference: Tensor, mask: Tensor | None, owner: Tensor | None) -> list[Tensor]:
        levels = [level.at(owner) for level in prepared] or _prepare(reference.to(dtype), mask, sizes)
        flow = _coarse_to_fine(levels, _pyramid(image.to(dtype), sizes), effort)
        return [flow / grid_scale(*full, flow)]

    size = chunk_size(reference.shape[-3] * math.prod(sizes[0]), image.device, 1 << 16) if chunk is None else chunk
    unshared = (None, None) if shared else (references, masks)
    (coarse,) = in_chunks(solve, size, flatten(image, batch), *unshared, owner)
    return resample(coarse, full, 0).reshape(*batch, 2, *full).to(torch.promote_types(reference.dtype, image.dtype))


def _coarse_to_fine(levels: list[_Level], images: list[Tensor], effort: _Effort) -> Tensor:
    """The flow on the finest level's grid, in the units of `sample_grid`, which mean the same on every level."""
    flow = images[0].new_zeros(len(images[0]), 2, *_half(images[-1].shape[-2:]))
    coarser = None
    for level, image in zip(levels[::-1], images[::-1], strict=True):
        is_finest = level is levels[0]
        is_small = math.prod(image.shape[-2:]) <= _SMALL
        steps = effort.last_steps if is_finest and not is_small else effort.steps + is_small
        flow = resample(flow, _half(image.shape[-2:]), 0)
        if effort.careful and coarser:
            # A level's flow lies on the grid of the next coarser level, so candidates are judged on that one's images.
            flow = fill(flow, level.texture())
            flow = flow if is_finest else propagate(flow, *coarser, _FAR)
            flow = propagate(_refine(level, image, flow, steps, "robust"), *coarser, _NEAR)
        else:
            flow = _refine(level, image, flow, steps, "plain")
        coarser = level.image, image, level.trust
    return _refine(levels[0], images[0], flow, effort.closing_steps, "closing")


def _half(size: Sequence[int]) -> Size:
    return (size[0] + 1) // 2, (size[1] + 1) // 2


def _sizes(size: Size, halvings: int) -> list[Size]:
    """The pyramid's sizes, finest first."""
    for _ in range(halvings):
        size = _half(size) if min(_half(size)) >= _FINEST else size
    sizes = [size]
    while min(_half(sizes[-1])) >= _COARSEST:
        sizes.append(_half(sizes[-1]))
    return sizes


def _pyramid(image: Tensor, sizes: list[Size]) -> list[Tensor]:
    levels = []
    for size in sizes:
        image = resample(image, size, _BLUR * max(image.shape[-1] / size[1], image.shape[-2] / size[0]))
        levels.append(image)
    return levels


def _window(values: Tensor) -> Tensor:
    return resample(values, _half((values.shape[-2], values.shape[-1])), _WINDOW)


def _prepare(reference: Tensor, mask: Tensor | None, sizes: list[Size]) -> list[_Level]:
    if mask is None:
        return [_level(image, image.new_ones(len(image), 1, 1, 1)) for image in _pyramid(reference, sizes)]
    # Masked pixels are left out of the blur. A level's pixel counts only if few of its own were masked.
    pairs = zip(_pyramid(reference.where(mask, 0), sizes), _pyramid(mask.to(reference.dtype), sizes), strict=True)
    return [_level(image / share.clamp_min(1e-3), share**8) for image, share in pairs]


def _level(image: Tensor, trust: Tensor) -> _Level:
    edged = F.pad(image, (1, 1, 1, 1), mode="replicate")
    along, down = edged[..., 1:-1, 2:] - edged[..., 1:-1, :-2], edged[..., 2:, 1:-1] - edged[..., :-2, 1:-1]
    gradient = torch.stack([along, down], 1) / 2
    energy = _channel_sum(gradient[:, :1].square().addcmul(gradient[:, 1:], gradient[:, 1:]))
    weight = trust * (energy + (_EDGE * (energy * trust).mean((2, 3), keepdim=True) + 1e-12)).rsqrt()
    terms = torch.cat([gradient * weight[:, None], weight.expand_as(image)[:, None]], 1)
    # Each window also fits a change of brightness, so its gradients count about their mean.
    sums = _window(terms)
    mean = sums[:, :2] / (sums[:, 2:] + 1e-6)
    squares = _window(_channel_sum(terms[:, :2] * gradient)) - _channel_sum(sums[:, :2] * mean)
    xy = _window(_channel_sum(terms[:, :1] * gradient[:, 1:])) - _channel_sum(sums[:, :1] * mean[:, 1:])
    damping = _DAMPING * squares.mean((1, 2, 3), keepdim=True).abs() + 1e-5
    xx, yy = (squares + damping).split(1, 1)
    inverse = torch.cat([yy, -xy, -xy, xx], 1) / (xx * yy - xy * xy).maximum(damping.square())
    return _Level(image, terms, mean, inverse.unflatten(1, (2, 2)), damping, trust)


def _channel_sum(values: Tensor) -> Tensor:
    return values[:, :, 0] if values.shape[2] == 1 else values.sum(2)


def _refine(level: _Level, image: Tensor, flow: Tensor, steps: int, kind: _Steps) -> Tensor:
    """Improve a flow by Gauss–Newton steps in each window."""
    size = (image.shape[-2], image.shape[-1])
    scale = grid_scale(*size, image)
    grid = identity_grid(*size, image)
    sides = 2 / scale
    for _ in range(steps):
        points = resample(flow, size, 0).add_(grid)
        # What has left the image says nothing, so its windows keep the flow that they have.
        x, y = (points.abs() * -sides).add_(sides).clamp_(0, 1).chunk(2, 1)
        mismatch = (level.image - sample_grid(image, points)) * x * y
        if kind != "plain":
            usual = (mismatch.abs() * level.trust).mean((1, 2, 3), keepdim=True)
            mismatch = mismatch / (1 + (mismatch / (_OUTLIER * usual + 1e-6)).square())
        sums = _window(level.terms * mismatch[:, None])
        pull = _channel_sum(sums[:, :2].addcmul(level.mean, sums[:, 2:], value=-1))
        step = (level.inverse[:, 0] * pull[:, :1]).addcmul_(level.inverse[:, 1], pull[:, 1:])
        if kind == "closing":
            step = step / (1 + (_NOISE * usual / level.energy()).square())
        flow = resample(flow.addcmul(step.clamp(-_REACH, _REACH), scale), _half(size), _SMOOTH)
    return flow
