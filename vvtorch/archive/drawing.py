"""Photos with boxes and names on them."""

from collections.abc import Iterator, Sequence

from PIL import Image, ImageDraw

from vvtorch.data.images import Photo, Picture, decode_pages
from vvtorch.gallery.results import Identification

_NAMED, _WEAKER, _UNKNOWN = "#0b6bcb", "#b45309", "#555555"
_FONT_PER_FACE, _FONT_PER_PHOTO, _SMALLEST_FONT = 0.2, 0.025, 12
"""A label's font follows its face's width, up to a share of the photo's longer side, and stays legible."""


def draw(photo: Photo, faces: Sequence[Identification]) -> Iterator[Image.Image]:
    """Draw each face's box, number and name. The weaker of two faces with one name gets a question mark.

    Args:
        photo: The photo, which is not changed.
        faces: What `Gallery.identify` gave for it.

    Yields:
        Each page that can be read, upright and with none of the photo's metadata.
    """
    for picture in decode_pages(photo, colour=True):
        if isinstance(picture, Picture):
            image = picture.image
            image.info.clear()
            boxes = [
                (face, [round(edge / picture.scale) for edge in face.box])
                for face in faces
                if face.page == picture.page and face.box
            ]
            for face, box in boxes:
                line = max(1, _font_size(image, box) // 8)
                ImageDraw.Draw(image).rectangle(box, outline=_colour(face), width=line)
            # Labels go over every box, and names over bare numbers.
            for face, box in sorted(boxes, key=lambda pair: pair[0].name is not None):
                _label(image, face, box)
            yield image


def _colour(face: Identification) -> str:
    return _WEAKER if face.weaker else _NAMED if face.name else _UNKNOWN


def _font_size(image: Image.Image, box: list[int]) -> int:
    return round(max(_SMALLEST_FONT, min((box[2] - box[0]) * _FONT_PER_FACE, max(image.size) * _FONT_PER_PHOTO)))


def _label(image: Image.Image, face: Identification, box: list[int]) -> None:
    """Beneath the box, and moved into the picture if it would pass an edge."""
    from vvtorch.lettering import lettering  # Importing matplotlib's fonts takes half a second.

    size = _font_size(image, box)
    # Apart, so that a name that is written from the right cannot swap places with the number.
    words = [str(face.face), *([face.name] if face.name else []), *(["?"] if face.weaker else [])]
    masks = [lettering(word, size) for word in words]
    gap = size // 3
    width, height = gap + sum(mask.width + gap for mask in masks), masks[0].height
    left = max(0, min(box[0], image.width - width))
    top = max(0, min(box[3], image.height - height))
    image.paste(_colour(face), (left, top, left + width, top + height))
    for mask in masks:
        image.paste("white", (left + gap, top), mask)
        left += mask.width + gap
