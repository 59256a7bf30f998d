"""The second half of the shipped finder: a net that reads a face's landmarks from a crop, or says it is no face."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from vvtorch.frames import POINTS, mirrored
from vvtorch.nn.layers import Dense, Residual, channels_last
from vvtorch.nn.light import log_light
from vvtorch.ops.precision import no_autocast
from vvtorch.parts import Part

_MARGIN = 3 / 16
"""Light and contrast are measured on the face: the crop without this share on each side."""
_NOISE_VARIANCE = 0.002
"""Added to that contrast, so that a flat crop's grain is not raised to look like a face."""
_MOST_DEVIATIONS = 4
_TYPICAL_ERROR = 0.02
"""In face units. The net gives the logarithm of its error over this."""


class Reading(NamedTuple):
    """What the landmarker makes of N crops."""

    logits: Tensor
    """(N,): the log odds of an upright face."""
    shape: Tensor
    """(N, POINTS, 3): its landmarks, in the units of the crop's frame."""
    hidden: Tensor
    """(N, POINTS): the log odds that something covers each."""
    uncertainty: Tensor
    """(N,): how far it expects its landmarks to be off, in the same units."""


class Landmarker(Part):
    """Predicts landmarks as a mean shape plus principal components.

    Args:
        pixels: The side of the square crops that it takes.
        stride: That of its first convolution.
        widths: The channels of each stage. Each stage after the first halves the resolution.
        blocks: The residual blocks of each stage.
        features: The width of the last hidden layer.
        components: How many principal components of shape it predicts.
        doubts: Whether it also predicts its own error, and which landmarks are covered.
    """

    SPAN = 1.6
    """A crop covers this many face units."""

    mean: Tensor
    basis: Tensor
    twin: Tensor

    def __init__(
        self,
        pixels: int = 80,
        stride: int = 4,
        widths: Sequence[int] = (32, 64, 96),
        blocks: Sequence[int] = (1, 1, 2),
        features: int = 256,
        components: int = 128,
        doubts: bool = True,
    ) -> None:
        super().__init__()
        self.pixels = pixels
        self.stem = nn.Sequential(nn.Conv2d(1, widths[0], 2 * stride, stride, stride // 2), nn.ReLU(inplace=True))
        self.body = nn.Sequential(*(Residual(widths[0]) for _ in range(blocks[0])))
        side = pixels // stride
        for before, width, count in zip(widths[:-1], widths[1:], blocks[1:], strict=True):
            self.body.extend([nn.Conv2d(before, width, 3, stride=2, padding=1), nn.ReLU(inplace=True)])
            self.body.extend([Residual(width) for _ in range(count)])
            side = (side + 1) // 2
        self.body.extend([Dense(widths[-1], features, side), nn.ReLU(inplace=True), nn.Flatten()])
        self.head = nn.Linear(features, 1 + components)
        self.doubt = nn.Linear(features, 1 + POINTS) if doubts else None
        self.register_buffer("mean", torch.zeros(POINTS, 3))
        self.register_buffer("basis", torch.zeros(components, POINTS * 3))
        self.register_buffer("twin", torch.arange(POINTS))

    def forward(self, crops: Tensor) -> Reading:
        """Read grey crops (N, 1, pixels, pixels), each `SPAN` face units wide."""
        margin = round(_MARGIN * self.pixels)
        face = (..., slice(margin, -margin), slice(margin, -margin))
        light = log_light(crops)
        light = light - light[face].mean((2, 3), keepdim=True)
        variance = light[face].square().mean((2, 3), keepdim=True)
        standard = (light * (variance + _NOISE_VARIANCE).rsqrt()).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        return self._read(self.body(self.stem(channels_last(standard))))

    def both_ways(self, crops: Tensor) -> Reading:
        """The mean of reading each crop and its mirror image, which is more precise than either."""
        both = self(torch.cat([crops, crops.flip(-1)]))
        own, other = (Reading(*half) for half in zip(*(field.tensor_split(2) for field in both), strict=True))
        other = other._replace(shape=mirrored(other.shape, self.twin), hidden=other.hidden[:, self.twin])
        return Reading(*((first + second) / 2 for first, second in zip(own, other, strict=True)))

    @no_autocast
    def _read(self, features: Tensor) -> Reading:
        features = features.to(self.basis.dtype)
        outputs = self.head(features)
        logits = outputs[:, 0]
        shape = self.mean + (outputs[:, 1:] @ self.basis).view(-1, POINTS, 3)
        if self.doubt is None:
            return Reading(logits, shape, torch.full_like(shape[..., 0], -torch.inf), torch.zeros_like(logits))
        doubts = self.doubt(features)
        return Reading(logits, shape, doubts[:, 1:], _TYPICAL_ERROR * doubts[:, 0].exp())
