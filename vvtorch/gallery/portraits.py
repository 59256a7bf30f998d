"""From an enrolled photo to the crop that is kept of it, and from that crop back to a face."""

import hashlib
import io
import math
import os
from pathlib import Path

import torch
from PIL import Image

from vvtorch.data.batches import Stack
from vvtorch.data.images import Picture, decode, describe
from vvtorch.errors import FaceError, UnreadableError
from vvtorch.faces import Detections, Faces
from vvtorch.gallery.store import Portrait, clean_name, file_digest
from vvtorch.gallery.survey import Face, Sighting
from vvtorch.model import Model

_SPAN, _SIZE = 2.2, 128
"""A crop spans this many face units, and a larger face is reduced to this many pixels."""
_DOMINANT = 1.5
"""Among several faces, the one to enrol is at least this many times as wide as any other."""


def take_portrait(name: str, sighting: Sighting) -> tuple[Portrait, Face]:
    """What to keep of a photo, and the face that it is of. Raises if the photo has no one clear face."""
    photo, picture, faces = sighting.photo, sighting.picture, sighting.faces
    if not isinstance(picture, Picture):
        raise picture
    if not faces:
        raise FaceError(f"{describe(photo)}: no face found")
    if len(faces) > 1 and faces[0].frame[2] < _DOMINANT * faces[1].frame[2]:
        raise FaceError(f"{describe(photo)}: {len(faces)} faces, and none is clearly the largest; crop it to one")
    if faces[0].flaw:
        raise FaceError(f"{describe(photo)}: {faces[0].flaw}")
    if isinstance(photo, str | os.PathLike):
        try:
            digest, source = file_digest(Path(photo)), bytes(Path(photo).resolve())
        except OSError as error:
            raise UnreadableError(f"{describe(photo)}: {error.strerror}") from None
    else:
        digest, source = hashlib.sha256(picture.image.tobytes()).digest(), b""
    return Portrait(clean_name(name), digest, source, *_crop(picture.image, faces[0].frame)), faces[0]


def _crop(image: Image.Image, frame: list[float]) -> tuple[list[float], bytes]:
    x, y, size, roll = frame
    half, scale = size * _SPAN / 2, min(1, _SIZE / size)
    left, top = max(0, math.floor(x - half)), max(0, math.floor(y - half))
    right, bottom = min(image.width, math.ceil(x + half)), min(image.height, math.ceil(y + half))
    shape = round((right - left) * scale), round((bottom - top) * scale)
    crop, file = image.resize(shape, Image.Resampling.BICUBIC, (left, top, right, bottom)), io.BytesIO()
    crop.info.clear()  # Nothing of the photo's metadata is kept.
    crop.save(file, "JPEG", quality=90)
    return [(x - left + 0.5) * scale - 0.5, (y - top + 0.5) * scale - 0.5, size * scale, roll], file.getvalue()


@torch.inference_mode()
def face_in(model: Model, picture: Picture, frame: list[float]) -> Faces:
    """The face that is known to be near `frame`, in the picture's own colours."""
    stack = Stack([picture], model.device, model.dtype)
    return stack.faces(found_near(model, stack, frame), colour=True)


def found_near(model: Model, stack: Stack, frame: list[float]) -> Detections:
    """The landmarks of the face that is known to be near `frame` in a stack's first picture."""
    where = torch.tensor([frame], device=model.device, dtype=model.dtype)
    return model.finder.refine(stack.grey, torch.zeros(1, dtype=torch.long, device=model.device), where)


def open_crop(portrait: Portrait, *, colour: bool = False) -> Picture:
    """A stored crop, decoded."""
    return decode(Image.open(io.BytesIO(portrait.crop), formats=["JPEG"]), colour=colour)
