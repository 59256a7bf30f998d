"""The second half of the finder: a net that reads a face's landmarks from a crop, or says it is no face."""

import torch
from torch import Tensor, nn

from vvtorch.frames import POINTS
from vvtorch.nn.layers import Dense, Residual, channels_last
from vvtorch.nn.light import log_light
from vvtorch.ops.contract import no_autocast

_MIDDLE = (..., slice(12, -12), slice(12, -12))
"""The part of a crop whose light and contrast are evened out."""


def _stage(before: int, after: int) -> list[nn.Module]:
    return [nn.Conv2d(before, after, 3, stride=2, padding=1), nn.ReLU(inplace=True), Residual(after)]


class Landmarker(nn.Module):
    """Predicts landmarks as a mean shape plus principal components, in the units of the crop's frame."""

    PIXELS = 64
    SPAN = 1.6
    """A crop is `PIXELS` square, and covers `SPAN` face units."""

    mean: Tensor
    basis: Tensor
    twin: Tensor

    def __init__(self) -> None:
        super().__init__()
        components = 80
        self.stem = nn.Sequential(nn.Conv2d(1, 16, 4, stride=2, padding=1), nn.ReLU(inplace=True))
        self.body = nn.Sequential(*_stage(16, 32), *_stage(32, 64), *_stage(64, 96))
        self.body.extend([Dense(96, 192, 4), nn.ReLU(inplace=True), nn.Flatten()])
        self.head = nn.Linear(192, 1 + components)
        self.register_buffer("mean", torch.zeros(POINTS, 3))
        self.register_buffer("basis", torch.zeros(components, POINTS * 3))
        self.register_buffer("twin", torch.arange(POINTS))

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """(N, 1, PIXELS, PIXELS) to face logits (N,) and landmarks (N, POINTS, 3)."""
        light = log_light(crops)
        light = light - light[_MIDDLE].mean((2, 3), keepdim=True)
        gain = light[_MIDDLE].square().mean((2, 3), keepdim=True).add_(0.002).rsqrt()
        return self._read(self.body(self.stem(channels_last((light * gain).clamp(-4, 4)))))

    @no_autocast
    def _read(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        out = self.head(hidden.to(self.basis.dtype))
        return out[:, 0], self.mean + (out[:, 1:] @ self.basis).view(-1, POINTS, 3)
