"""Spoilt copies of photos, which show a threshold how alike strangers look when both are blurred or covered.

Each function takes an RGB picture, its face's landmarks (POINTS, 2) in the picture's pixels, the face's width, and a
source of random numbers. Lengths are in face widths unless they say otherwise.
"""

import io
import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from vvtorch import frames

Spoiler = Callable[[Image.Image, np.ndarray, float, Generator], Image.Image]

_SPAN = 2.4
"""A copy shows this many face widths, which hold any recognizer's crop."""
_WIDEST = 160
"""A wider face is reduced to this many pixels, as no recognizer sees more."""

_NOSE_BRIDGE = 6, 197, 195, 5
"""Down the nose, from between the eyes: where the top of a mask may lie."""
_CHEEKS = 234, 117, 346, 454
_JAW = 323, 361, 288, 397, 365, 379, 378, 400, 377, 152, 148, 176, 149, 150, 136, 172, 58, 132, 93
_LEFT_LIDS, _RIGHT_LIDS = (33, 133), (362, 263)
_MASK_COLOURS = (240, 240, 240), (140, 195, 230), (28, 28, 32)
"""Most masks are white, surgical blue or black."""


def cut_out(image: Image.Image, landmarks: np.ndarray, size: float) -> tuple[Image.Image, np.ndarray, float]:
    """The part of a picture around one face, at a modest resolution, with the landmarks and width that it has there."""
    centre = landmarks.mean(0)
    corner = np.floor(centre - size * _SPAN / 2).clip(0)
    far_corner = np.ceil(centre + size * _SPAN / 2).clip(corner + 1, image.size)
    scale = min(1.0, _WIDEST / size)
    part = _scaled(image.crop((*corner, *far_corner)).convert("RGB"), scale)
    return part, (landmarks - corner + 0.5) * scale - 0.5, size * scale


def blur(image: Image.Image, landmarks: np.ndarray, size: float, rng: Generator) -> Image.Image:
    """Out of focus, or now and then shaken along one axis."""
    sigma = size * _log_uniform(rng, 0.009, 0.045)
    stretch = rng.choice([1.0, 1.0, 1.0, 2.0, 0.5])
    return image.filter(ImageFilter.GaussianBlur((sigma * stretch, sigma / stretch)))


def mask(image: Image.Image, landmarks: np.ndarray, size: float, rng: Generator) -> Image.Image:
    """A cloth over the nose, mouth and chin, plain or pleated."""
    top = [*_CHEEKS[:2], rng.choice(_NOSE_BRIDGE), *_CHEEKS[2:]]
    outline = landmarks[[*top, *_JAW]]
    outline[[0, 1, 3, 4], 1] += size * rng.uniform(0, 0.1)
    cover = Image.new("L", image.size)
    draw = ImageDraw.Draw(cover)
    # A turned face's outline folds over, so the cloth is a fan from the nose's tip, which stays covered.
    tip = tuple(landmarks[frames.NOSE_TIP])
    for start, end in zip(outline, np.roll(outline, 1, 0), strict=True):
        draw.polygon([tip, tuple(start), tuple(end)], 255)

    colour = rng.choice(np.vstack([_MASK_COLOURS, rng.uniform(0, 255, 3)]))
    rows = np.arange(image.height)[:, None, None] / size
    pleats = 1 - rng.uniform(0, 0.12) * (1 + np.sin(2 * math.pi * rows / rng.uniform(0.08, 0.25)))
    weave = rng.normal(0, rng.uniform(0, 4), (image.height, image.width, 1))
    return _overlaid(image, _as_image(colour * pleats + weave), cover)


def sunglasses(image: Image.Image, landmarks: np.ndarray, size: float, rng: Generator) -> Image.Image:
    """Two dark lenses and a bridge."""
    eyes = [landmarks[list(lids)].mean(0) for lids in (_LEFT_LIDS, _RIGHT_LIDS)]
    reach = size * np.array([rng.uniform(0.15, 0.21), rng.uniform(0.1, 0.17)])
    rounding = reach.min() * rng.uniform(0.4, 1)
    opacity = min(255, int(rng.uniform(200, 290)))
    cover = Image.new("L", image.size)
    draw = ImageDraw.Draw(cover)
    draw.line([tuple(eye) for eye in eyes], opacity, max(1, round(size * 0.03)))
    for eye in eyes:
        draw.rounded_rectangle((*(eye - reach), *(eye + reach)), rounding, opacity)
    tint = tuple(int(level) for level in rng.uniform(0, 45, 3))
    return _overlaid(image, Image.new("RGB", image.size, tint), cover)


def low_resolution(image: Image.Image, landmarks: np.ndarray, size: float, rng: Generator) -> Image.Image:
    """A small, compressed face. One too small to be judged is enlarged again, as thumbnails often are."""
    pixels = _log_uniform(rng, 18, 64)
    file = io.BytesIO()
    _scaled(image, min(1.0, pixels / size)).save(file, "JPEG", quality=int(rng.uniform(20, 90)))
    small = Image.open(file)
    return small if pixels > 44 else small.resize(image.size, Image.Resampling.BICUBIC)


def old_print(image: Image.Image, landmarks: np.ndarray, size: float, rng: Generator) -> Image.Image:
    """Grey and soft, with a hard or faded tone curve, grain and, half of the time, a halftone screen."""
    grey = ImageOps.autocontrast(image.convert("L")).filter(ImageFilter.GaussianBlur(size * rng.uniform(0, 0.012)))
    levels = (np.asarray(grey) / 255) ** _log_uniform(rng, 0.6, 1.6)
    levels = 0.5 + (levels - 0.5) * _log_uniform(rng, 0.5, 1.7)
    y, x = np.indices(levels.shape) * (2 * math.pi / max(3.0, size * rng.uniform(0.02, 0.05)))
    screen = rng.choice([0, rng.uniform(0.05, 0.3)]) * np.sin(x) * np.sin(y)
    grain = rng.normal(0, rng.uniform(0.01, 0.06), levels.shape)
    return _as_image(255 * (levels + screen + grain))


def bad_light(image: Image.Image, landmarks: np.ndarray, size: float, rng: Generator) -> Image.Image:
    """Underexposed and noisy, and darker on one side."""
    across = (np.arange(image.width)[:, None] - landmarks[:, 0].mean()) / size
    gain = _log_uniform(rng, 0.15, 0.9) * (1 + rng.uniform(-0.75, 0.75) * np.tanh(5 * across))
    noise = rng.normal(0, rng.uniform(1, 5), (image.height, image.width, 1))
    return _as_image(np.asarray(image) * gain + noise)


SPOILERS: dict[str, Spoiler] = {
    "blur": blur,
    "mask": mask,
    "sunglasses": sunglasses,
    "low resolution": low_resolution,
    "print": old_print,
    "bad light": bad_light,
}


def _log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def _scaled(image: Image.Image, scale: float) -> Image.Image:
    width, height = (max(1, round(side * scale)) for side in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC)


def _overlaid(image: Image.Image, layer: Image.Image, cover: Image.Image) -> Image.Image:
    return Image.composite(layer, image, cover.filter(ImageFilter.GaussianBlur(0.6)))


def _as_image(levels: np.ndarray) -> Image.Image:
    return Image.fromarray(levels.clip(0, 255).round().astype(np.uint8))
