"""The crops that are kept of faces: cutting them out of photos, and finding the face in them again."""

import io
import math
from collections.abc import Sequence

from PIL import Image

from vvtorch.data.images import Picture, decode
from vvtorch.gallery.store import Portrait

_SPAN = 2.0
"""How many face units wide a crop is. That holds the whole head, and all that any recognizer looks at."""
_STORED_SIZE = 112
"""A wider face is reduced to this many pixels in a gallery. Recognizers read about 90."""
_QUALITIES = 90, 82, 74, 66, 58, 50
"""A stored crop gets the first of these JPEG qualities that fits its room."""
_QUARTER_TURNS = None, Image.Transpose.ROTATE_90, Image.Transpose.ROTATE_180, Image.Transpose.ROTATE_270


def cut_out(image: Image.Image, frame: Sequence[float], widest: int) -> tuple[Image.Image, list[float]]:
    """The head and what is around it, turned by quarters so that it is nearly upright.

    Args:
        image: The photo.
        frame: The face's centre x and y, size and roll.
        widest: A wider face is reduced to this many pixels.

    Returns:
        The crop, which has none of the photo's metadata, and the face's frame in it.
    """
    x, y, size, roll = frame
    half = size * _SPAN / 2
    left = min(max(0, math.floor(x - half)), image.width - 1)
    top = min(max(0, math.floor(y - half)), image.height - 1)
    right = max(min(image.width, math.ceil(x + half)), left + 1)
    bottom = max(min(image.height, math.ceil(y + half)), top + 1)
    scale = min(1, widest / size)
    width, height = (max(1, round(side * scale)) for side in (right - left, bottom - top))
    crop = image.resize((width, height), Image.Resampling.BICUBIC, (left, top, right, bottom), reducing_gap=2)
    crop.info.clear()
    x = (x - left + 0.5) * scale - 0.5
    y = (y - top + 0.5) * scale - 0.5

    quarters = round(roll / (math.pi / 2))
    for _ in range(quarters % 4):
        x, y, width, height = y, width - 1 - x, height, width
    if (turn := _QUARTER_TURNS[quarters % 4]) is not None:
        crop = crop.transpose(turn)
    return crop, [x, y, size * scale, roll - quarters * math.pi / 2]


def stored_crop(image: Image.Image, frame: Sequence[float], room: int) -> tuple[list[float], bytes]:
    """The frame and the JPEG file that a gallery keeps of a face, in at most `room` bytes if that can be."""
    crop, frame = cut_out(image, frame, _STORED_SIZE)
    for quality in _QUALITIES:
        file = io.BytesIO()
        crop.save(file, "JPEG", quality=quality, optimize=True)
        if file.tell() <= room:
            break
    return [round(value, 3) for value in frame], file.getvalue()


def open_crop(portrait: Portrait, *, colour: bool = False) -> Picture:
    """A stored crop, decoded."""
    return decode(Image.open(io.BytesIO(portrait.crop), formats=["JPEG"]), colour=colour)
