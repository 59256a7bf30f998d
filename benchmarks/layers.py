"""Pairs of frames with moving layers and exact flow. They are drawn by OpenCV, from photos that scikit-image ships."""

import functools

import cv2
import numpy as np
from skimage import data

PHOTOS = ("astronaut", "brick", "camera", "chelsea", "coffee", "grass", "gravel", "rocket", "coins", "moon")
_FINER = 2
"""Frames are drawn this much larger and then averaged down, as a sensor would."""
_MARGIN = 64
"""How far a layer extends past the frame, in pixels, so that there is something to move into it."""


def layered_pair(seed: int, size: tuple[int, int], motion: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A ground and three to seven shapes, each moved by a homography of its own, with noise and changing light.

    Args:
        seed: picks the scene.
        size: the frames' height and width.
        motion: the typical length of a layer's shift, in pixels.

    Returns:
        Two uint8 frames (H, W), and the flow (2, H, W) from the first to the second.
    """
    random = np.random.default_rng(seed)
    height, width = size
    canvas = _FINER * (height + 2 * _MARGIN), _FINER * (width + 2 * _MARGIN)
    first = np.zeros(canvas, np.float32)
    second = np.zeros(canvas, np.float32)
    centres = (np.stack(np.meshgrid(np.arange(width), np.arange(height)), -1) + _MARGIN + 0.5) * _FINER - 0.5
    flow = np.zeros((height, width, 2), np.float32)
    frame = np.s_[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]

    def shrink(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, None, fx=1 / _FINER, fy=1 / _FINER, interpolation=cv2.INTER_AREA)[frame]

    pan = random.normal(0, 0.4 * motion, 2)
    for layer in range(random.integers(4, 9)):
        texture = _texture(random, canvas)
        cover = _shape(random, canvas, _FINER * min(size)) if layer else np.ones(canvas, np.float32)
        move = _homography(random, canvas, _FINER * pan, _FINER * motion)
        moved_texture, moved_cover = (
            cv2.warpPerspective(image, move, canvas[::-1], borderMode=cv2.BORDER_REPLICATE)
            for image in (texture, cover)
        )
        first += cover * (texture - first)
        second += moved_cover * (moved_texture * random.normal(1, 0.02) - second)
        covered = shrink(cover) > 0.5
        flow[covered] = ((cv2.perspectiveTransform(centres, move) - centres) / _FINER)[covered]

    noise = random.uniform(0.5, 2)
    frames = [shrink(image) + random.normal(0, noise, size) for image in (first, second)]
    before, after = (image.round().clip(0, 255).astype(np.uint8) for image in frames)
    return before, after, np.ascontiguousarray(flow.transpose(2, 0, 1))


@functools.cache
def _photo(name: str) -> np.ndarray:
    photo = getattr(data, name)().astype(np.float32)
    return photo.mean(-1) if photo.ndim == 3 else photo


def _texture(random: np.random.Generator, canvas: tuple[int, int]) -> np.ndarray:
    """A photo, turned, enlarged and mirrored to fill the canvas, at some contrast."""
    photo = _photo(random.choice(PHOTOS))
    place = cv2.getRotationMatrix2D((256, 200), random.uniform(0, 360), _FINER * random.uniform(0.8, 1.8))
    place[:, 2] += random.uniform(0, 1, 2) * canvas[::-1]
    texture = cv2.warpAffine(photo, place, canvas[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)
    return (texture - photo.mean()) * random.uniform(0.4, 1) + random.uniform(80, 160)


def _shape(random: np.random.Generator, canvas: tuple[int, int], side: int) -> np.ndarray:
    """A polygon, from round to as thin as a pole."""
    angles = np.sort(random.uniform(0, 2 * np.pi, random.integers(5, 14)))
    outline = np.exp(1j * angles) * random.uniform(0.6, 1, len(angles)) * random.uniform(0.15, 0.55) * side
    outline = (outline.real + 1j * outline.imag * random.uniform(0.15, 1)) * np.exp(2j * np.pi * random.uniform())
    margin = _FINER * _MARGIN
    centre = margin + random.uniform(0.1, 0.9, 2) * (np.array(canvas[::-1]) - 2 * margin)
    corners = (np.stack([outline.real, outline.imag], 1) + centre).astype(np.int32)
    return cv2.fillPoly(np.zeros(canvas, np.float32), [corners], (1.0,))


def _homography(random: np.random.Generator, canvas: tuple[int, int], pan: np.ndarray, motion: float) -> np.ndarray:
    """The camera's pan, the layer's own shift, and a little of each corner's own."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * canvas[::-1]
    moved = corners + pan + random.normal(0, 0.5 * motion, 2) + random.normal(0, 0.4 * motion, (4, 2))
    return cv2.getPerspectiveTransform(corners.astype(np.float32), moved.astype(np.float32))
