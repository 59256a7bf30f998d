"""Gabor filters, densely or on a sparse grid. Their parameters are tensors, so they can be learnt."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.ops.arguments import expect, expect_same
from vvtorch.ops.chunking import chunk_size, in_chunks
from vvtorch.ops.precision import no_autocast, wide

OCTAVE = 3 * math.sqrt(math.log(2) / 2) / math.pi
"""σ over the wavelength for a bandwidth of one octave, about 0.56."""

_REACH = 4.0
"""Filters end this many σ from their centre."""
_DIRECT = 96
"""Up to this side, two matrix products beat the Fourier transform."""


@no_autocast
def gabor(
    image: Tensor, wavelength: Tensor, orientation: Tensor, sigma: Tensor | None = None, *, stride: int = 1
) -> Tensor:
    """Convolve (..., C, H, W) with F Gabor filters. Returns complex (..., C, F, H, W).

    wavelength: (F,) pixels. orientation: (F,) radians; 0 is a wave along x, and π/2 one along y.
    sigma: (F,) pixels, of the round Gaussian envelope, which sums to 1. The default spans one octave.
    stride: compute only the centre of each block of this many pixels, which divides H and W by it.
    Each channel's mean is removed first and the border is padded with it, so brightness has no effect.
    """
    planes, bank = _prepare(image, wavelength, orientation, sigma)
    height, width = image.shape[-2:]
    if not 1 <= stride <= min(height, width):
        raise ValueError(f"stride is {stride}; expected from 1 to {min(height, width)} pixels")
    if max(height, width) <= _DIRECT or stride > 1 or image.is_meta:
        responses = _by_products(planes, *_regular_taps(bank, height, width, stride))
    else:
        responses = torch.view_as_real(_by_transform(planes, bank))
    return torch.view_as_complex(responses.reshape(*image.shape[:-2], *responses.shape[1:]))


@no_autocast
def gabor_at(
    image: Tensor, wavelength: Tensor, orientation: Tensor, x: Tensor, y: Tensor, sigma: Tensor | None = None
) -> Tensor:
    """`gabor`, computed only on the grid of columns x (w,) and rows y (h,). Returns complex (..., C, F, h, w).

    The grid need not fall on pixels. With x (F, w) and y (F, h), each filter has its own.
    """
    planes, bank = _prepare(image, wavelength, orientation, sigma)
    expect("x", x, "..., w")
    expect("y", y, "..., h")
    down, along = (
        _taps(at.to(planes)[..., None] - torch.arange(side, device=planes.device), frequency, bank[2])
        for at, side, frequency in ((y, planes.shape[1], bank[1]), (x, planes.shape[2], bank[0]))
    )
    responses = _by_products(planes, down, along)
    return torch.view_as_complex(responses.reshape(*image.shape[:-2], *responses.shape[1:]))


def _prepare(image: Tensor, wavelength: Tensor, orientation: Tensor, sigma: Tensor | None) -> tuple[Tensor, Tensor]:
    """Planes (B, H, W) with no mean, and the bank (3, F, 1, 1): frequencies along x and y, and σ."""
    expect("image", image, "..., C, H, W")
    expect("wavelength", wavelength, "F")
    expect("orientation", orientation, "F")
    if sigma is not None:
        expect("sigma", sigma, "F")
    expect_same(1, wavelength=wavelength, orientation=orientation, sigma=sigma)
    planes = image.to(wide(image)).flatten(0, -3)
    wavelength, orientation = wavelength.to(planes), orientation.to(planes)
    frequency = 2 * math.pi / wavelength
    sigma = OCTAVE * wavelength if sigma is None else sigma.to(planes)
    bank = torch.stack([frequency * orientation.cos(), frequency * orientation.sin(), sigma])
    return planes - planes.mean((1, 2), keepdim=True), bank[..., None, None]


def _taps(offset: Tensor, frequency: Tensor, sigma: Tensor) -> Tensor:
    """A round Gabor filter is the product of two one-dimensional ones. This is one: (..., n) to real (..., n, 2)."""
    # Lowering the envelope to end at zero keeps it continuous in σ, and keeps subnormal numbers out.
    envelope = (offset / sigma).square().clamp_max(_REACH**2).mul(-0.5).exp() - math.exp(-(_REACH**2) / 2)
    envelope = envelope.where(offset.abs() < _REACH * sigma, 0) / (sigma * _AREA)
    phase = frequency * offset
    return torch.stack([envelope * phase.cos(), envelope * phase.sin()], -1)


_AREA = math.sqrt(2 * math.pi) * math.erf(_REACH / math.sqrt(2)) - 2 * _REACH * math.exp(-(_REACH**2) / 2)


def _regular_taps(bank: Tensor, height: int, width: int, stride: int) -> list[Tensor]:
    """Taps (F, outputs, inputs, 2), down and then along. Each output's are a window on one long filter."""
    longest = max(height, width)
    offset = torch.arange(longest, -longest, -1, dtype=bank.dtype, device=bank.device) + (stride - 1) / 2
    along, down = _taps(offset, bank[:2, :, 0], bank[2, :, 0])
    return [
        taps[:, longest - (side // stride - 1) * stride : longest + side].unfold(1, side, stride).flip(1).mT
        for taps, side in ((down, height), (along, width))
    ]


def _by_products(planes: Tensor, down: Tensor, along: Tensor) -> Tensor:
    """Responses (B, F, h, w, 2), as real and imaginary parts, which ONNX can also express."""
    filters, rows, height, _ = down.shape
    _, columns, width, _ = along.shape
    vertical = down.movedim(3, 1).reshape(filters * 2 * rows, height)
    along = along.transpose(1, 2)
    horizontal = along.reshape(filters, width, 2 * columns)
    times_i = torch.stack([-along[..., 1], along[..., 0]], -1).view(filters, width, 2 * columns)

    def filter_(part: Tensor) -> list[Tensor]:
        count = part.shape[0]
        halfway = vertical @ part.transpose(0, 1).reshape(height, count * width)
        real, imaginary = halfway.view(filters, 2, rows * count, width).unbind(1)
        products = torch.bmm(real, horizontal).baddbmm_(imaginary, times_i)
        return [products.view(filters, rows, count, columns, 2).movedim(2, 0)]

    return in_chunks(filter_, chunk_size(2 * filters * rows * width, planes.device, 1 << 19), planes)[0]


def _fast_length(least: int) -> int:
    """The first length from `least` on that is a power of two times a small, smooth number."""
    return min(odd << max(0, math.ceil(math.log2(least / odd))) for odd in (1, 3, 5, 9, 15))


def _by_transform(planes: Tensor, bank: Tensor) -> Tensor:
    height, width = planes.shape[1:]
    reach = math.ceil(_REACH * float(bank[2].detach().max()))
    size = [_fast_length(side + min(reach, side)) for side in (height, width)]
    spectra = []
    for side, length, frequency in zip((height, width), size, (bank[1], bank[0]), strict=True):
        offset = torch.fft.fftfreq(length, 1 / length, dtype=planes.dtype, device=planes.device).round()
        spectra.append(torch.fft.fft(torch.view_as_complex(_taps(offset, frequency, bank[2])) * (offset.abs() < side)))
    down, along = spectra[0].mT / size[0], spectra[1] / size[1]

    def filter_(part: Tensor) -> list[Tensor]:
        if len(part) == 0:  # MKL refuses an empty batch.
            return [down.new_zeros(0, len(down), height, width)]
        spectrum = torch.fft.fft2(F.pad(part, (0, size[1] - width, 0, size[0] - height)))

        def invert(down: Tensor, along: Tensor) -> list[Tensor]:
            product = (spectrum * down[:, None]).mul_(along[:, None])
            return [torch.fft.ifft2(product, norm="forward")[..., :height, :width]]

        return [in_chunks(invert, chunk_size(spectrum.numel(), part.device), down, along)[0].transpose(0, 1)]

    return in_chunks(filter_, chunk_size(size[0] * size[1] * len(down), planes.device), planes)[0]
