"""From a photo, however it is given, to upright 8-bit pixels."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import torch
from PIL import Image, UnidentifiedImageError
from torch import Tensor

from vvtorch.data.formats import MAX_PIXELS, Page, is_deep, page_of, read_page, reduction
from vvtorch.errors import UnreadableError

Photo: TypeAlias = str | os.PathLike[str] | Image.Image | np.ndarray | Tensor

WORKING_PIXELS = 26_000_000
"""Larger photos are reduced by a power of two, until they fit."""

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""What each EXIF orientation asks for. Pillow's `exif_transpose` also rewrites the EXIF, and fails on a bad tag."""

SIDEWAYS = 5, 6, 7, 8
"""The EXIF orientations that swap width and height."""

_OUTLIERS = 0.001
"""The share of a deep image's pixels, at each end, that may be dead or hot."""
_OVERSHOOT = 1.05
"""Sharpening pushes some levels this far past white."""


@dataclass(frozen=True)
class Picture:
    """One upright page of a photo, in mode L or RGB."""

    image: Image.Image
    scale: float = 1.0
    """How many of the original's pixels one of its own covers, each way."""
    page: int = 1
    """Which page of its file it is, from 1."""
    pages: int = 1
    """How many pages the file has."""
    orientation: int = 1
    """The EXIF orientation that was applied to the stored pixels."""
    software: str = ""
    """The program that the file says wrote it."""
    full_size: tuple[int, int] | None = None
    """The upright original's width and height, which may have been reduced since."""

    @property
    def size(self) -> tuple[int, int]:
        """The upright original's width and height."""
        return self.full_size or self.image.size

    def grey(self) -> Tensor:
        """(1, H, W) uint8."""
        return _as_tensor(self.image if self.image.mode == "L" else self.image.convert("L"))

    def pixels(self) -> Tensor:
        """(C, H, W) uint8."""
        return _as_tensor(self.image)

    def tensor(self) -> Tensor:
        """(C, H, W) float, in [0, 1]."""
        return self.pixels() / 255


def describe(photo: Photo) -> str:
    """How a message refers to a photo."""
    return os.fspath(photo) if isinstance(photo, str | os.PathLike) else f"the given {type(photo).__name__}"


def decode(photo: Photo, *, colour: bool = False) -> Picture:
    """Decode a photo, or the first page of a file that has several.

    Args:
        photo: A path, a PIL image, or an array or tensor (uint8, or float in [0, 1]) with 1, 3 or 4 channels.
        colour: Whether to give RGB. Grey is quicker.

    Returns:
        The upright picture, which shares no memory with `photo`.

    Raises:
        UnreadableError: It names the photo and the cause.
    """
    first = next(decode_pages(photo, colour=colour))
    if isinstance(first, UnreadableError):
        raise first
    return first


def decode_pages(photo: Photo, *, colour: bool = False) -> Iterator[Picture | UnreadableError]:
    """Decode every page of a photo, one at a time. Only a TIFF file has more than one.

    Args:
        photo: As for `decode`.
        colour: Whether to give RGB.

    Yields:
        Each page's picture, or the error that says why it has none. There is at least one.
    """
    if not isinstance(photo, str | os.PathLike | Image.Image | np.ndarray | Tensor):
        raise TypeError(f"photo is a {type(photo).__name__}; expected a path, a PIL image, an array or a tensor")
    mode = "RGB" if colour else "L"
    frames = [0]
    for number, frame in enumerate(frames, 1):  # The first page adds the others.
        try:
            page = _read(photo, frame, mode)
            frames += page.later
            picture: Picture | UnreadableError = replace(_picture(page, mode), page=number, pages=len(frames))
        except Exception as error:  # Decoders raise all kinds of error on damaged data.
            where = describe(photo) if number == 1 else f"{describe(photo)}, page {number}"
            picture = UnreadableError(f"{where}: {_cause(error)}", number, len(frames))
        yield picture


def read_grey(photo: Photo) -> Tensor:
    """Decode a photo to (1, H, W) uint8, upright."""
    return decode(photo).grey()


def read_image(photo: Photo) -> Tensor:
    """Decode a photo to what the modules take.

    Args:
        photo: A path, a PIL image, or an array or tensor (uint8, or float in [0, 1]).

    Returns:
        (3, H, W) float in [0, 1], upright.
    """
    return decode(photo, colour=True).tensor()


def _read(photo: Photo, frame: int, mode: str) -> Page:
    """Pixels in memory are copied, as their owner may reuse the buffer for the next frame."""
    if isinstance(photo, np.ndarray | Tensor):
        return Page(_from_array(photo))
    if isinstance(photo, Image.Image):
        return replace(page_of(photo), image=photo.copy())
    return read_page(Path(photo), frame, mode, WORKING_PIXELS)


def _cause(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "not an image in a known format, or its header is damaged"
    if isinstance(error, Image.DecompressionBombError | Image.DecompressionBombWarning):
        return f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
    return getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__


def _picture(page: Page, mode: str) -> Picture:
    image = page.image
    if min(image.size) == 0:
        raise ValueError("it has no pixels")
    if is_deep(image):
        levels = _in_8_bits(np.asarray(image, np.float32))
        image = Image.fromarray(255 - levels if page.negative else levels)
    if image.mode == "LAB":
        image = image.convert("RGB")  # Pillow has no direct way from there to grey.
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != mode:
        image = image.convert(mode)
    width, height = page.full_size or image.size
    factor = reduction(image.size, WORKING_PIXELS)
    if factor > 1:
        image = image.reduce(factor)
    if page.pending in _UPRIGHT:
        image = image.transpose(_UPRIGHT[page.pending])
    size = (height, width) if page.pending in SIDEWAYS else (width, height)
    return Picture(image, page.scale * factor, orientation=page.orientation, software=page.software, full_size=size)


def _in_8_bits(levels: np.ndarray) -> np.ndarray:
    """Scale levels by the power of two that they fill.

    Pillow's own conversion clips at 255, and the type does not tell the range: scanners fill 10 or 12 bits of 16.
    """
    levels = np.nan_to_num(levels, nan=0, posinf=0, neginf=0)
    darkest, brightest = np.quantile(levels[::2, ::2], [_OUTLIERS, 1 - _OUTLIERS])
    black = min(float(darkest), 0)
    filled = float(brightest) - black
    span = 2.0 ** math.ceil(math.log2(filled / _OVERSHOOT)) if filled > 0 else 1.0
    return ((levels - black).clip(0, span) * (256 / span)).clip(0, 255).astype(np.uint8)


def _from_array(photo: np.ndarray | Tensor) -> Image.Image:
    if isinstance(photo, Tensor):
        photo = (photo.float() if photo.is_floating_point() else photo).numpy(force=True)
    shape = photo.shape
    channels_first = photo.ndim == 3 and shape[0] in (1, 3, 4) and shape[2] not in (1, 3, 4)
    if channels_first:
        photo = photo.transpose(1, 2, 0)
    if photo.ndim != 2 and not (photo.ndim == 3 and photo.shape[2] in (1, 3, 4)):
        raise ValueError(f"its shape is {shape}; expected (H, W), (H, W, C) or (C, H, W) with 1, 3 or 4 channels")
    if photo.dtype.kind == "f":
        low, high = photo.min(), photo.max()
        if not -0.25 <= low <= high <= 1.25:  # Bicubic resizing overshoots a little.
            raise ValueError(f"its floats run from {low:g} to {high:g}; expected the range [0, 1]")
        photo = (photo.clip(0, 1) * 255).round().astype(np.uint8)
    if photo.dtype != np.uint8:
        raise ValueError(f"its dtype is {photo.dtype}; expected uint8, or floats in [0, 1]")
    return Image.fromarray(photo[..., 0] if photo.shape[2:] == (1,) else photo).copy()


def _as_tensor(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.atleast_3d(np.array(image)).transpose(2, 0, 1))
