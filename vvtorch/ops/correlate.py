"""Zero-mean normalised correlation: of all pairs, as matrix products, and locally within one pair."""

import functools
import itertools
import math

import torch
from torch import Tensor

from vvtorch.ops.arguments import expect, expect_mask, expect_same, leading
from vvtorch.ops.chunking import chunk_size, in_chunks
from vvtorch.ops.precision import no_autocast, wide
from vvtorch.ops.resample import blur

_FLAT = 1e-12
"""A variance below which an image is flat, and correlates with nothing."""


@no_autocast
def correlate(
    probes: Tensor,
    views: Tensor,
    *,
    probe_mask: Tensor | None = None,
    view_mask: Tensor | None = None,
    shift: int = 0,
    chunk: int | None = None,
) -> Tensor:
    """The correlation (..., P, V) of every probe (..., P, C, H, W) with every view (..., V, C, H, W).

    An image's channels count as one vector. With boolean masks (..., P or V, 1, H, W), each pair is
    compared on the pixels that both masks keep. With `shift`, each pair takes its best score over all
    whole-pixel shifts up to that far along x and y, each on its overlap. A flat image scores 0.
    """
    expect("probes", probes, "..., P, C, H, W")
    expect("views", views, "..., V, C, H, W")
    expect_same(3, probes=probes, views=views)
    expect_mask("probe_mask", probe_mask, probes=probes)
    expect_mask("view_mask", view_mask, views=views)
    leading(3, probes=probes, probe_mask=probe_mask)
    leading(3, views=views, view_mask=view_mask)
    batch, (height, width) = leading(4, probes=probes, views=views), probes.shape[-2:]
    if not 0 <= shift < min(height, width):
        raise ValueError(f"shift is {shift}; expected from 0 to {min(height, width) - 1} pixels")
    dtype, masked = wide(probes, views), probe_mask is not None or view_mask is not None
    item = max(views.shape[-4], math.prod(views.shape[-3:])) * math.prod(batch)
    size = chunk_size(item, probes.device, 1 << 21) if chunk is None else chunk

    def shifted(dy: int, dx: int) -> Tensor:
        def side(images: Tensor, mask: Tensor | None, sign: int) -> list[Tensor]:
            y, x = sign * dy, sign * dx
            overlap = (..., slice(max(y, 0), height + min(y, 0)), slice(max(x, 0), width + min(x, 0)))
            if masked and mask is None:
                mask = torch.ones_like(images[..., :1, :, :], dtype=torch.bool)
            return [images[overlap]] + ([] if mask is None else [mask.expand_as(images[..., :1, :, :])[overlap]])

        prepare, compare = (_masked, _compare_masked) if masked else (_centred, _compare)
        stored = prepare(dtype, *side(views, view_mask, -1))

        def score(*part: Tensor) -> list[Tensor]:
            return [compare(prepare(dtype, *(value.movedim(0, -4) for value in part)), stored).movedim(-2, 0)]

        by_probe = [value.movedim(-4, 0) for value in side(probes, probe_mask, 1)]
        return in_chunks(score, size, *by_probe)[0].movedim(0, -2)

    offsets = itertools.product(range(-shift, shift + 1), repeat=2)
    return functools.reduce(torch.maximum, itertools.starmap(shifted, offsets)).to(probes.dtype)


def _centred(dtype: torch.dtype, images: Tensor) -> list[Tensor]:
    """Vectors with no mean, and the reciprocals of their lengths."""
    vectors = images.to(dtype).flatten(-3)
    vectors = vectors - vectors.mean(-1, keepdim=True)
    energy, floor = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True).square(), _FLAT * vectors.shape[-1]
    return [vectors, energy.clamp_min(floor).rsqrt() * (energy > floor)]


def _compare(probes: list[Tensor], views: list[Tensor]) -> Tensor:
    return (probes[0] @ views[0].mT).mul_(probes[1]).mul_(views[1].mT)


def _masked(dtype: torch.dtype, images: Tensor, mask: Tensor) -> list[Tensor]:
    """Masked vectors; each pixel's sum and sum of squares over the channels; and the mask."""
    weight = mask.to(dtype)
    images = images.to(dtype).where(mask, 0)
    # Centring first changes no score, and keeps the sums below from cancelling.
    count = weight.sum((-3, -2, -1), keepdim=True).clamp_min(1) * images.shape[-3]
    images = (images - images.sum((-3, -2, -1), keepdim=True) / count) * weight
    return [images.flatten(-3), images.sum(-3).flatten(-2), images.square().sum(-3).flatten(-2), weight.flatten(-3)]


def _compare_masked(probes: list[Tensor], views: list[Tensor]) -> Tensor:
    (a, a_sum, a_square, a_mask), (b, b_sum, b_square, b_mask) = probes, views
    count = (a_mask @ b_mask.mT).clamp_min(1) * (a.shape[-1] // a_mask.shape[-1])
    a_sum, a_square, b_sum, b_square = a_sum @ b_mask.mT, a_square @ b_mask.mT, a_mask @ b_sum.mT, a_mask @ b_square.mT

    def scale(total: Tensor, squares: Tensor) -> Tensor:
        energy, floor = squares - total.square() / count, _FLAT * count + 64 * torch.finfo(a.dtype).eps * squares
        return energy.maximum(floor).rsqrt() * (energy > floor)

    return (a @ b.mT - a_sum * b_sum / count) * scale(a_sum, a_square) * scale(b_sum, b_square)


@no_autocast
def local_correlation(first: Tensor, second: Tensor, sigma: float) -> Tensor:
    """A map (..., 1, H, W) of how two images (..., C, H, W) correlate in a Gaussian window of `sigma` pixels."""
    expect("first", first, "..., C, H, W")
    expect("second", second, "..., C, H, W")
    expect_same(3, first=first, second=second)
    leading(3, first=first, second=second)
    a, b = (image.to(wide(first, second)) for image in (first, second))
    a, b = (image - image.mean((-3, -2, -1), keepdim=True) for image in (a, b))

    def mean(values: Tensor) -> Tensor:
        return blur(values.mean(-3, keepdim=True), sigma)

    mean_a, mean_b = mean(a), mean(b)
    variances = (mean(a * a) - mean_a.square()).clamp_min(0) * (mean(b * b) - mean_b.square()).clamp_min(0)
    return ((mean(a * b) - mean_a * mean_b) * (variances + _FLAT).rsqrt()).to(first.dtype)
