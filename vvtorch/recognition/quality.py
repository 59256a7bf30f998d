"""What can be measured of a photo without knowing whose face it is: its quality and its light.

Strangers score higher against each other when both photos are blurred, covered or lit alike. These measures let a
calibrated threshold allow for that, whatever the recognizer.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Faces
from vvtorch.nn.light import log_light, to_grey
from vvtorch.ops.chunking import chunk_size
from vvtorch.ops.constants import literal
from vvtorch.ops.precision import no_autocast

VERSION = 1
"""Raise it whenever a measure changes, as galleries store them and calibrated thresholds are fitted to them."""

_PIXELS, _SPAN = 96, 1.2
"""Quality is measured on a square of this many pixels and face units, whatever the recognizer's crop."""
_OCTAVES = 4
"""Detail is measured at wavelengths from 2 pixels to 16."""
_CELLS = 12
"""Maps are averaged over a grid of this many cells a side, each about as large as an eye."""

_REGIONS = {
    "forehead": (151, 108, 337, 9),
    "eyes": (frames.LEFT_IRIS, frames.RIGHT_IRIS, 230, 450),
    "nose": (4, 5, 48, 278),
    "cheeks": (50, 280, 187, 411),
    "mouth": (frames.LEFT_MOUTH, frames.RIGHT_MOUTH, 0, 17),
    "chin": (199, 200, 211, 431),
}
"""Landmarks that mark out what a hat, sunglasses, a mask or a beard would cover."""

_SIZES = 20.0, 160.0
"""Face widths, in pixels, beyond which resolution makes no further difference."""
_SUREST = 15.0
"""The finder's log odds beyond which it is simply sure."""
_LIGHTING_CELLS, _LIGHTING_SPAN = 8, 1.7
"""The light is a thumbnail of the head and the backdrop around it, too coarse to show a face's features."""
_TINY = 1e-5


@torch.no_grad()
@no_autocast
def measure_quality(faces: Faces) -> Tensor:
    """Measure how good each photo is.

    Args:
        faces: (N,), in any crop that is at least 1.2 face units wide.

    Returns:
        (N, 29): the log energy of 4 octaves of detail; for 6 regions, their brightness and detail against the whole
        face's, and the share of their landmarks that is covered; then exposure, contrast, the share of the square that
        is on the photo, left-right imbalance of the light, log resolution, and the finder's confidence and uncertainty.
    """
    size = chunk_size(_PIXELS**2, faces.image.device)
    return faces.in_chunks(lambda part: [_quality(part)], size)[0]


@torch.no_grad()
@no_autocast
def measure_lighting(faces: Faces) -> Tensor:
    """(N, 64): unit vectors whose product is high for photos from one camera, lamp and backdrop."""
    pixels = 4 * _LIGHTING_CELLS
    points = _square(frames.frame_of(faces.landmarks[:, : frames.POINTS]), pixels, _LIGHTING_SPAN)
    thumbnail = F.avg_pool2d(to_grey(ops.sample(faces.image, points)), 4).flatten(1)
    return F.normalize(thumbnail - thumbnail.mean(1, keepdim=True), dim=1)


def _square(frame: Tensor, pixels: int, span: float) -> Tensor:
    """(N, 2, pixels, pixels): where in each crop the pixels of a square about its face lie."""
    return frames.place_grid(frames.unit_grid(pixels, span, frame), frame)


def _quality(faces: Faces) -> Tensor:
    landmarks = faces.landmarks[:, : frames.POINTS]
    frame = frames.frame_of(landmarks)
    light = log_light(ops.sample(to_grey(faces.image), _square(frame, _PIXELS, _SPAN)))

    # Each octave's energy is the variance that halving the resolution takes away.
    maps, level = [], light
    for _ in range(_OCTAVES - 1):
        coarser = F.avg_pool2d(level, 2)
        maps.append(F.adaptive_avg_pool2d(F.avg_pool2d(level.square(), 2) - coarser.square(), _CELLS))
        level = coarser
    maps.append((level - F.avg_pool2d(level, 3, 1, 1, count_include_pad=False)).square())
    maps.append(level)

    marks = literal(landmarks, tuple(_REGIONS.values()), torch.long)
    upright = frames.place(landmarks[:, marks.flatten()], frames.invert(frame))
    points = frames.to_crop(upright[..., :2], _CELLS, _SPAN).mT.unflatten(-1, marks.shape)
    at_marks = ops.sample(torch.cat(maps, 1), points)  # (N, maps, regions, marks)
    energy = at_marks[:, :-1].clamp_min(0).mean(-1)
    brightness = at_marks[:, -1]

    octaves = (energy.mean(2) + _TINY).log()
    regional_detail = (energy[:, :3].mean(1) + _TINY).log()
    exposure = brightness.mean((1, 2))
    side = upright[..., 0].sign().view_as(brightness)
    whole = [
        exposure,
        (brightness - exposure[:, None, None]).square().mean((1, 2)).sqrt(),
        ops.sample(faces.valid.to(light), _square(frame, _CELLS, _SPAN), padding="zeros").mean((1, 2, 3)),
        ((brightness - exposure[:, None, None]) * side).mean((1, 2)).abs(),
        faces.size.clamp(*_SIZES).log(),
        faces.confidence.clamp(-_SUREST, _SUREST),
        faces.uncertainty,
    ]
    regional = [
        brightness.mean(2) - exposure[:, None],
        regional_detail - regional_detail.mean(1, keepdim=True),
        faces.hidden[:, marks].mean(2),
    ]
    return torch.cat([octaves, *regional, torch.stack(whole, 1)], 1)
