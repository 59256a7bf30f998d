"""The flaws of everyday photos, to put on clean probes. Each takes an RGB photo and its face's box."""

import io
import random
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from vvtorch.training.clutter import drawn_shapes

Box = list[float]


def _rolled(photo: Image.Image, box: Box) -> Image.Image:
    return photo.rotate(random.choice([-30, 30]), Image.Resampling.BICUBIC)


def _half_rolled(photo: Image.Image, box: Box) -> Image.Image:
    """As in the 1995 paper, about half of the photos are rolled: here by 10° to 30°."""
    return photo.rotate(random.choice([-1, 0, 0, 1]) * random.uniform(10, 30), Image.Resampling.BICUBIC)


def _small(photo: Image.Image, box: Box) -> Image.Image:
    """The face is 60 pixels wide."""
    return ImageOps.scale(photo, 60 / (box[2] - box[0]))


def _exposed(photo: Image.Image, gain: np.ndarray | float, noise: float) -> Image.Image:
    grain = np.random.default_rng(random.getrandbits(32)).normal(0, noise, (photo.height, photo.width, 1))
    return Image.fromarray((np.asarray(photo) * gain + grain).clip(0, 255).round().astype(np.uint8))


def _side_light(photo: Image.Image, box: Box) -> Image.Image:
    """Grey levels fall sixfold across the face, mostly near its middle."""
    across = (np.arange(photo.width) - (box[0] + box[2]) / 2) / (box[2] - box[0]) * random.choice([-1, 1])
    return _exposed(photo, (0.7 + 0.5 * np.tanh(6 * across))[:, None], 1)


def _underexposed(photo: Image.Image, box: Box) -> Image.Image:
    return _exposed(photo, 0.15, 2)


def _jpeg_30(photo: Image.Image, box: Box) -> Image.Image:
    file = io.BytesIO()
    photo.save(file, "JPEG", quality=30)
    return Image.open(file)


def _clutter(photo: Image.Image, box: Box) -> Image.Image:
    """Only an oval a little larger than the face is kept."""
    oval, margin = Image.new("L", photo.size), 0.12 * (box[3] - box[1])
    ImageDraw.Draw(oval).ellipse((box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin), 255)
    behind = drawn_shapes().resize(photo.size).convert("RGB")
    return Image.composite(photo, behind, oval.filter(ImageFilter.GaussianBlur(3)))


def _in_12_megapixels(photo: Image.Image, box: Box) -> Image.Image:
    """The photo, at its own size, somewhere in a 4000×3000 frame of clutter."""
    frame = drawn_shapes().resize((4000, 3000), Image.Resampling.BILINEAR)
    frame.paste(photo, (random.randrange(4000 - photo.width), random.randrange(3000 - photo.height)))
    return frame


CONDITIONS: dict[str, Callable[[Image.Image, Box], Image.Image]] = {
    "rolled": _rolled,
    "half_rolled": _half_rolled,
    "small": _small,
    "side_light": _side_light,
    "underexposed": _underexposed,
    "jpeg_30": _jpeg_30,
    "grey": lambda photo, box: photo.convert("L"),
    "clutter": _clutter,
    "in_12_megapixels": _in_12_megapixels,
}
