"""Sheets of faces, for people to look at."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from vvtorch import ops
from vvtorch.data.images import decode
from vvtorch.errors import UsageError
from vvtorch.faces import Faces

_GAP, _LINE, _BACKDROP = 4, 24, 0.6


def expect_picture_path(path: Path) -> None:
    """Raise before any work is done if a picture cannot be saved under this name."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp"):
        raise UsageError(f"{path}: expected the name of a picture, such as sheet.png")


def on_backdrop(views: Faces) -> Tensor:
    """The views' images, fading to plain grey where nothing was seen."""
    seen = (ops.blur(views.valid.to(views.image.dtype), 1.0) * 2 - 1).clamp(0, 1) * views.valid
    return _BACKDROP + (views.image - _BACKDROP) * seen


def sheet(images: Tensor, columns: int, captions: Sequence[str] = (), title: str = "") -> Image.Image:
    """Images (N, C, H, W) in rows, with any captions beneath them and a title above."""
    height, width = images.shape[-2] + _GAP + _LINE * bool(captions), images.shape[-1] + _GAP
    top, rows = _GAP + _LINE * bool(title), -(-len(images) // columns)
    page = Image.new("RGB", (columns * width + _GAP, top + rows * height), "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(16)
    draw.text((_GAP, _GAP), title, "black", font)
    for index, (image, caption) in enumerate(zip(images, captions or [""] * len(images), strict=True)):
        x, y = _GAP + index % columns * width, top + index // columns * height
        page.paste(decode(image.clamp(0, 1), colour=True).image, (x, y))
        draw.text((x, y + images.shape[-2] + 2), caption, "black", font)
    return page
