"""A bank of Gabor filters whose parameters can be learnt."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from vvtorch import ops
from vvtorch.ops.gabor import OCTAVE
from vvtorch.parts import Part


class GaborBank(Part):
    """Every one of `wavelengths`, in pixels, at each of `orientations` evenly spread directions.

    σ starts at `width` wavelengths. With a `stride` above 1, only the centre of each block of that many
    pixels is computed. Lengths are learnt as logarithms, so that they stay positive.
    """

    def __init__(
        self, wavelengths: Sequence[float], orientations: int, *, width: float = OCTAVE, stride: int = 1
    ) -> None:
        super().__init__()
        lengths = torch.tensor(wavelengths, dtype=torch.float32).repeat_interleave(orientations)
        self.log_wavelength = nn.Parameter(lengths.log())
        self.log_sigma = nn.Parameter((width * lengths).log())
        self.orientation = nn.Parameter(torch.arange(orientations).repeat(len(wavelengths)) * math.pi / orientations)
        self.stride = stride

    def forward(self, image: Tensor) -> Tensor:
        """(..., C, H, W) to complex (..., C, F, H // stride, W // stride), with orientation varying fastest in F."""
        return ops.gabor(image, self.log_wavelength.exp(), self.orientation, self.log_sigma.exp(), stride=self.stride)
