"""The flaws of everyday photos, to put on clean probes.

They are drawn with Pillow, and the mask and sunglasses share no code with those that training draws, so that a
model cannot pass by having learnt one painter's style.
"""

import io
import random
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from vvtorch import frames
from vvtorch.training.augment.shapes import drawn_shapes

CLEAN = "clean"

_SMALL_FACE = 60
"""Pixels across."""
_BLUR = 0.023
"""σ as a share of the face's size, which is 4 pixels in a London photo: eyes and mouth become blobs."""
_JAW = (234, 93, 132, 58, 172, 136, 150, 149, 176, 148, 152, 377, 400, 378, 379, 365, 397, 288, 361, 323, 454)
_UNDER_MASK = (*_JAW, 346, 348, 197, 119, 117, 205, 425, frames.NOSE_TIP)
"""Landmarks on the jaw, the cheeks and the nose, whose outline a mask fills."""
_MASK_COLOURS = ((130, 190, 230), (225, 225, 225), (35, 35, 40))
_PLEATS = 5
_EYE_CORNERS = ((33, 133), (362, 263))
_LENS = 1.0, 0.75
"""Half of a lens's width and height, in widths of an eye."""
_EYE_PER_FACE = 0.17


def spoil(photo: Image.Image, landmarks: np.ndarray, condition: str, seed: str) -> Image.Image:
    """Put a flaw on a photo.

    Args:
        photo: The clean photo.
        landmarks: (POINTS, 2 or 3), of its face, in its pixels.
        condition: One of `CONDITIONS`.
        seed: The same seed gives the same flaw, whatever was spoilt before.

    Returns:
        A new picture.
    """
    state = random.getstate()
    random.seed(seed)
    try:
        return CONDITIONS[condition](photo.convert("RGB"), landmarks[:, :2].astype(float))
    finally:
        random.setstate(state)


def _size(landmarks: np.ndarray) -> float:
    """From the forehead to the chin, which stays the same as a head turns."""
    return float(np.linalg.norm(landmarks[frames.CHIN] - landmarks[frames.FOREHEAD]))


def _rolled(photo: Image.Image, landmarks: np.ndarray) -> Image.Image:
    return photo.rotate(random.choice([-30, 30]), Image.Resampling.BICUBIC)


def _half_rolled(photo: Image.Image, landmarks: np.ndarray) -> Image.Image:
    """As in the 1995 paper, about half of the photos are rolled: here by 10° to 30°."""
    direction = random.choice([-1, 0, 0, 1])
    return photo.rotate(direction * random.uniform(10, 30), Image.Resampling.BICUBIC)


def _small(photo: Image.Image, landmarks: np.ndarray) -> Image.Image:
    return ImageOps.scale(photo, _SMALL_FACE / np.ptp(landmarks[:, 0]))


def _blurred(photo: Image.Image, landmarks: np.ndarray) -> Image.Image:
    return photo.filter(ImageFilter.GaussianBlur(_BLUR * _size(landmarks)))


def _exposed(photo: Image.Image, gain: np.ndarray | float, noise: float) -> Image.Image:
    grain = np.random.default_rng(random.getrandbits(32)).normal(0, noise, (photo.height, photo.width, 1))
    return Image.fromarray((np.asarray(photo) * gain + grain).clip(0, 255).round().astype(np.uint8))


def _side_light(photo: Image.Image, landmarks: np.ndarray) -> Image.Image:
    """Grey levels fall sixfold across the face, mostly near its middle."""
    left, right = landmarks[:, 0].min(), landmarks[:, 0].max()
    across = (np.arange(photo.width) - (left + right) / 2) / (right - left)
    gain = 0.7 + 0.5 * np.tanh(6 * across * random.choice([-1, 1]))
    return _exposed(photo, gain[:, None], noise=1)


def _underexposed(photo: Image.Image, landmarks: np.ndarray) -> Image.Image:
    return _exposed(photo, gain=0.15, noise=2)


def _jpeg_30(photo: Image.Image, landmarks: np.ndarray) -> Image.Image:
    file = io.BytesIO()
    photo.save(file, "JPEG", quality=30)
    return Image.open(file)


def _grey(photo: Image.Image, landmarks: np.ndarray) -> Image.Image:
    return photo.convert("L")


def _clutter(photo: Image.Image, landmarks: np.ndarray) -> Image.Image:
    """Only an oval a little larger than the face is kept."""
    margin = 0.12 * np.ptp(landmarks[:, 1])
    oval = Image.new("L", photo.size)
    ImageDraw.Draw(oval).ellipse((*(landmarks.min(0) - margin), *(landmarks.max(0) + margin)), 255)
    behind = drawn_shapes().resize(photo.size).convert("RGB")
    return Image.composite(photo, behind, oval.filter(ImageFilter.GaussianBlur(3)))


def _in_12_megapixels(photo: Image.Image, landmarks: np.ndarray) -> Image.Image:
    """The photo, at its own size, somewhere in a 4000×3000 frame of clutter."""
    frame = drawn_shapes().resize((4000, 3000), Image.Resampling.BILINEAR)
    left = random.randrange(max(1, frame.width - photo.width))
    top = random.randrange(max(1, frame.height - photo.height))
    frame.paste(photo, (left, top))
    return frame


def _masked(photo: Image.Image, landmarks: np.ndarray) -> Image.Image:
    """A pleated mask, in blue, white or black, from the bridge of the nose to the chin."""
    covered = landmarks[list(_UNDER_MASK)]
    shape = Image.new("L", photo.size)
    # A fan of all triangles from one point fills the points' convex outline.
    for index, first in enumerate(covered):
        for second in covered[:index]:
            ImageDraw.Draw(shape).polygon([*covered[0], *first, *second], 255)
    down = np.arange(photo.height) / np.ptp(covered[:, 1])
    pleats = 0.93 + 0.07 * np.sin(2 * np.pi * _PLEATS * down)
    cloth = _exposed(Image.new("RGB", photo.size, random.choice(_MASK_COLOURS)), pleats[:, None, None], noise=3)
    return Image.composite(cloth, photo, shape.filter(ImageFilter.GaussianBlur(0.8)))


def _sunglasses(photo: Image.Image, landmarks: np.ndarray) -> Image.Image:
    """Two opaque lenses and a bridge."""
    eye = _EYE_PER_FACE * _size(landmarks)
    shape = Image.new("L", photo.size)
    draw = ImageDraw.Draw(shape)
    centres = []
    for corners in _EYE_CORNERS:
        ends = landmarks[list(corners)]
        # A far eye is foreshortened, and so is its lens.
        reach = np.array(_LENS) * (np.linalg.norm(ends[1] - ends[0]), eye)
        centres.append(ends.mean(0))
        draw.ellipse((*(centres[-1] - reach), *(centres[-1] + reach)), 255)
    draw.line([*centres[0], *centres[1]], 255, max(1, round(eye / 6)))
    tint = tuple(random.randrange(10, 35) for _ in "RGB")
    return Image.composite(Image.new("RGB", photo.size, tint), photo, shape.filter(ImageFilter.GaussianBlur(0.8)))


CONDITIONS: dict[str, Callable[[Image.Image, np.ndarray], Image.Image]] = {
    "rolled": _rolled,
    "half_rolled": _half_rolled,
    "small": _small,
    "blurred": _blurred,
    "side_light": _side_light,
    "underexposed": _underexposed,
    "jpeg_30": _jpeg_30,
    "grey": _grey,
    "clutter": _clutter,
    "in_12_megapixels": _in_12_megapixels,
    "masked": _masked,
    "sunglasses": _sunglasses,
}
