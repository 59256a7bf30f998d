"""From a photo, however it is given, to upright 8-bit pixels."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pillow_heif
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from vvtorch.errors import UnreadableError

Photo: TypeAlias = str | os.PathLike[str] | Image.Image | np.ndarray | Tensor

MAX_PIXELS = 250_000_000
"""Larger files are refused before they are decoded."""
WORKING_PIXELS = 26_000_000
"""Larger photos are reduced by a whole factor, until they fit."""

# Named, because some of Pillow's other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "PPM", "TIFF", "WEBP", "BMP", "GIF", "HEIF", "AVIF", "JPEG2000")

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS:  # Pillow's own limit is a global, and below the size of some phones' photos.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


@dataclass(frozen=True)
class Picture:
    """An upright photo in mode L or RGB. One of its pixels covers `scale` of the original's, each way."""

    image: Image.Image
    scale: float = 1.0

    def grey(self) -> Tensor:
        """(1, H, W) uint8."""
        return (self if self.image.mode == "L" else Picture(self.image.convert("L"))).pixels()

    def pixels(self) -> Tensor:
        """(C, H, W) uint8."""
        return torch.from_numpy(np.atleast_3d(np.array(self.image)).transpose(2, 0, 1))

    def tensor(self) -> Tensor:
        """(C, H, W) float, in [0, 1]."""
        return self.pixels() / 255


def describe(photo: Photo) -> str:
    """How a message refers to a photo."""
    return os.fspath(photo) if isinstance(photo, str | os.PathLike) else f"the given {type(photo).__name__}"


def decode(photo: Photo, *, colour: bool = False) -> Picture:
    """Decode a path, a PIL image, or an array or tensor (uint8, or float in [0, 1]) with 1, 3 or 4 channels.

    Raises `UnreadableError`, which names the photo and the cause.
    """
    if not isinstance(photo, str | os.PathLike | Image.Image | np.ndarray | Tensor):
        raise TypeError(f"photo is a {type(photo).__name__}; expected a path, a PIL image, an array or a tensor")
    mode = "RGB" if colour else "L"
    try:
        if isinstance(photo, np.ndarray | Tensor):
            return _picture(_from_array(photo), mode)
        if isinstance(photo, Image.Image):
            return _picture(ImageOps.exif_transpose(photo), mode)
        return _from_file(Path(photo), mode)
    except UnidentifiedImageError:
        cause = "not an image in a known format, or its header is damaged"
    except Image.DecompressionBombError:
        cause = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
    except Exception as error:  # Decoders raise all kinds of error on damaged data.
        cause = getattr(error, "strerror", None) or " ".join(str(error).split()) or type(error).__name__
    raise UnreadableError(f"{describe(photo)}: {cause}")


def looks_like_image(path: str) -> bool:
    """Whether a file starts as an image does, whatever it is called."""
    try:
        Image.open(path, formats=_FORMATS).close()
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    return True


def read_grey(photo: Photo) -> Tensor:
    """(1, H, W) uint8."""
    return decode(photo).grey()


def read_image(photo: Photo) -> Tensor:
    """(3, H, W) float in [0, 1], upright: what the modules take."""
    return decode(photo, colour=True).tensor()


def _from_file(path: Path, mode: str) -> Picture:
    if path.is_file() and path.stat().st_size == 0:
        raise ValueError("the file is empty")
    with Image.open(path, formats=_FORMATS) as image:
        width, height = image.size
        if width * height > MAX_PIXELS:
            raise Image.DecompressionBombError
        factor = _reduction(image)
        drafted = image.draft(mode, (max(1, width // factor), max(1, height // factor)))
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
        return _picture(image, mode, width / drafted[1][2] if drafted else 1.0)


def _reduction(image: Image.Image) -> int:
    """The power of two to divide the sides by, as those are what a JPEG decoder can do for free."""
    return 2 ** max(0, math.ceil(math.log(max(1, image.width * image.height) / WORKING_PIXELS, 4)))


def _picture(image: Image.Image, mode: str, scale: float = 1.0) -> Picture:
    if min(image.size) == 0:
        raise ValueError("it has no pixels")
    if image.mode == "F" or image.mode.startswith("I"):
        # Pillow's own conversion clips these at 255. Scanners often fill only 10 or 12 of the 16 bits.
        levels = np.asarray(image, np.float32)
        white = next((top for top in (1, 255, 1023, 4095, 16383) if levels.max() <= top), 65535)
        image = Image.fromarray((levels.clip(0, white) * (255 / white)).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image if image.mode == mode else image.convert(mode)
    factor = _reduction(image)
    return Picture(image.reduce(factor) if factor > 1 else image, scale * factor)


def _from_array(photo: np.ndarray | Tensor) -> Image.Image:
    if isinstance(photo, Tensor):
        photo = (photo.float() if photo.is_floating_point() else photo).numpy(force=True)
    shape = photo.shape
    if photo.ndim == 3 and shape[0] in (1, 3, 4) and shape[2] not in (1, 3, 4):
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
    return Image.fromarray(photo[..., 0] if photo.shape[2:] == (1,) else photo)
