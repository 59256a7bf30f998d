"""Pictures for people to look at, and saving them without harm to anybody's photos."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import ExifTags, Image
from torch import Tensor

from vvtorch import ops
from vvtorch.data.formats import software_of
from vvtorch.data.images import decode
from vvtorch.errors import OutputError, UsageError
from vvtorch.faces import Faces
from vvtorch.files import replacing

MAKER = "vvtorch"
"""What a picture that we saved gives as its software. Only such a picture is ever replaced."""

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".gif": "GIF", ".bmp": "BMP"}
_FORMATS |= {".tif": "TIFF", ".tiff": "TIFF"}

_GAP, _LINE, _FONT_SIZE = 4, 24, 16
"""In pixels: the space between a sheet's tiles, and the height and the font of its lines of text."""
_BACKDROP = 0.6
"""The grey of what was not seen."""


def expect_picture_path(path: Path) -> None:
    """Raise a `UsageError`, before any work is done, if `save_picture` would refuse this path."""
    if path.suffix.lower() not in _FORMATS:
        raise UsageError(f"{path}: expected the name of a picture, such as sheet.png")
    if not is_ours_or_free(path):
        raise UsageError(_refusal(path))


def save_picture(image: Image.Image, path: Path, *, mode: int = 0o666, **options: Any) -> None:
    """Save a picture whole or not at all, and marked as ours. BMP has no room for the mark.

    Args:
        image: The picture.
        path: Its suffix chooses the format.
        mode: The permissions of a new file, before the umask.
        options: For Pillow's `save`, such as `quality`, or `save_all` and `append_images` for an animation.

    Raises:
        OutputError: There is a file at `path` that this function did not write.
    """
    if not is_ours_or_free(path):
        raise OutputError(_refusal(path))
    kind = _FORMATS[path.suffix.lower()]
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = MAKER
    mark = {"comment": MAKER} if kind == "GIF" else {"exif": exif.tobytes()}
    with replacing(path, mode) as draft:
        image.save(draft, kind, **mark, **options)


def is_ours_or_free(path: Path) -> bool:
    """Whether nothing is at a path, or only a picture from `save_picture`."""
    if not os.path.lexists(path):
        return True
    if path.is_symlink() or not path.is_file():
        return False
    try:
        with Image.open(path, formats=list(_FORMATS.values())) as image:
            return image.info.get("comment") == MAKER.encode() if image.format == "GIF" else software_of(image) == MAKER
    except Exception:  # Whatever cannot be read is not ours.
        return False


def _refusal(path: Path) -> str:
    return f"{path}: vvtorch did not make this file, and will not replace it; give another name"


def write_text(image: Image.Image, place: tuple[int, int], text: str, anchor: float = 0) -> None:
    """Write one black line in any script. `place` is on its top edge, and `anchor` of the way along it."""
    from vvtorch.lettering import lettering  # Importing matplotlib's fonts takes half a second.

    mask = lettering(text, _FONT_SIZE)
    image.paste("black", (place[0] - round(anchor * mask.width), place[1]), mask)


def on_backdrop(views: Faces) -> Tensor:
    """The views' images, fading to plain grey where nothing was seen."""
    seen = (ops.blur(views.valid.to(views.image.dtype), 1.0) * 2 - 1).clamp(0, 1) * views.valid
    return _BACKDROP + (views.image - _BACKDROP) * seen


def sheet(images: Tensor, columns: int, captions: Sequence[str] = (), title: str = "") -> Image.Image:
    """Lay pictures out in rows.

    Args:
        images: (N, C, H, W), in [0, 1].
        columns: How many make a row.
        captions: If given, a line to write beneath each.
        title: If given, a line to write above them all.
    """
    height, width = images.shape[-2:]
    step_across = width + _GAP
    step_down = height + _GAP + (_LINE if captions else 0)
    top = _GAP + (_LINE if title else 0)
    rows = math.ceil(len(images) / columns)
    page = Image.new("RGB", (_GAP + columns * step_across, top + rows * step_down), "white")
    if title:
        write_text(page, (_GAP, _GAP // 2), title)
    for index, image in enumerate(images):
        row, column = divmod(index, columns)
        x, y = _GAP + column * step_across, top + row * step_down
        page.paste(decode(image.clamp(0, 1), colour=True).image, (x, y))
        if captions:
            page.paste("white", (x, y + height, page.width, y + step_down))  # A long caption ends at the next one.
            write_text(page, (x, y + height), captions[index])
    return page
