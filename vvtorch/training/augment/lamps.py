"""Virtual lighting for training: the mean face's own relief under random lamps, added to shape-free textures."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import ops
from vvtorch.nn.correspondence.vectorizer import Vectorizer
from vvtorch.nn.light import detail
from vvtorch.recognition.patches.halves import HEIGHT, SLOW, SPAN, left_halves
from vvtorch.training.augment.chance import coin, log_uniform, normal, smooth_noise, uniform

_CONTRAST = 0.2
"""The usual spread of a face's log grey levels, which is what its halves were divided by."""


class Lamps:
    """`count` ways of lighting the shape `reference`, with shading, cast shadows and highlights."""

    def __init__(self, reference: Tensor, count: int = 2000) -> None:
        spline = Vectorizer(reference, 2 * HEIGHT, SPAN, smoothing=1e-3)
        depth = spline.spread(reference, axes=3)[2:] * (HEIGHT / SPAN)
        # The spline ripples between the landmarks of the outline.
        depth = ops.blur(depth, 3.5).lerp(ops.blur(depth, 0.7), (spline.margin * 8 - 0.6).clamp(0, 1))
        fields = [detail(_lit(depth, 100).log(), SLOW) / _CONTRAST for _ in range(0, count, 100)]
        self.fields = left_halves(torch.cat(fields)).flatten(0, 1)

    def __call__(self, halves: Tensor) -> Tensor:
        """Halves (N, 1, H, W), each under its own lamps, at the contrast that it had."""
        n = len(halves)
        added, removed = self.fields[torch.randint(len(self.fields), (2, n))]
        # The photo's own light is unknown, so some light is taken away as well as added.
        lit = halves + (added - removed * uniform(n, 0, 0.7)) * uniform(n, -0.3, 1.2).clamp_min(0)
        before = halves.square().mean((1, 2, 3), keepdim=True)
        after = lit.square().mean((1, 2, 3), keepdim=True).clamp_min(1e-12)
        return lit * (before / after).sqrt()


def _lit(depth: Tensor, n: int) -> Tensor:
    """(N, 1, H, W): the light that leaves a surface of `depth` (1, H, W), which grows away from the camera."""
    bumps = smooth_noise(n, 1, 12, HEIGHT) * uniform(n, 0, 0.5)
    depth = depth + bumps + bumps.flip(-1)
    down, along = torch.gradient(depth, dim=(2, 3))
    normals = F.normalize(torch.cat([along, down, torch.ones_like(depth)], 1), dim=1)
    hollow = (depth - ops.blur(depth, 5.0)).clamp_min(0)
    light = uniform(n, 0.15, 0.8) * (-hollow * uniform(n, 0, 0.3)).exp()
    for _ in range(2):
        lamp = F.normalize(torch.cat([normal(n, 0.9), normal(n, 0.7) - 0.5, uniform(n, 0.3, 1)], 1), dim=1)
        halfway = F.normalize(lamp + torch.tensor([0, 0, 1.0])[:, None, None], dim=1)
        shine = (normals * halfway).sum(1, keepdim=True).clamp_min(0.5) ** log_uniform(n, 10, 80)
        matte = (normals * lamp).sum(1, keepdim=True).clamp_min(0)
        direct = uniform(n, 0, 1) * (matte + shine * coin(n, 0.7) * uniform(n, 0, 0.8))
        light = light + direct * _unshadowed(depth, lamp)
    return light


def _unshadowed(depth: Tensor, lamp: Tensor) -> Tensor:
    """From 0 where the ray towards `lamp` (N, 3, 1, 1) passes through the surface, to 1 where it is well clear."""
    grid = ops.pixel_grid(HEIGHT, HEIGHT, depth)
    clearance = torch.ones_like(depth)
    for reach in (2, 4, 6, 9, 12, 16, 21):
        surface = ops.sample(depth, grid + reach * lamp[:, :2])
        clearance = clearance.minimum((surface - depth) / reach + lamp[:, 2:])
    return (clearance / uniform(len(depth), 0.15, 0.6) + 0.5).clamp(0, 1)
