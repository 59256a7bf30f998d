"""Pictures of why a face got its answer."""

import math
from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from torch import Tensor

from vvtorch.data.images import Photo, Picture, decode, decode_pages
from vvtorch.faces import Faces
from vvtorch.gallery.gallery import Gallery
from vvtorch.gallery.portraits import open_crop
from vvtorch.gallery.results import Identification
from vvtorch.model import Model
from vvtorch.nn.prior import Prior
from vvtorch.pictures import on_backdrop, sheet, write_text
from vvtorch.pipeline import crop_near
from vvtorch.synthesis import PriorDeformation

_PIXELS = 256
"""The side of each tile."""
_SCALE = (0.70, 0.10, 0.08), (0.96, 0.58, 0.28), (0.97, 0.95, 0.85), (0.40, 0.68, 0.88), (0.08, 0.28, 0.66)
"""The colours of agreements from 0 to 1, evenly spaced. Red and blue suit colour-blind eyes too."""
_OPACITY = 0.7
_LEGEND_HEIGHT, _LEGEND_MARGIN, _BAR_TOP, _BAR_BOTTOM = 84, 40, 28, 44
"""In pixels."""


def explain(gallery: Gallery, photo: Photo, faces: Sequence[Identification]) -> Iterator[Image.Image]:
    """Draw each face beside its best candidate's virtual view at that pose, and a map of where they agree.

    Args:
        gallery: The gallery that answered.
        photo: The photo.
        faces: What `gallery.identify` gave for it.

    Yields:
        A picture for each face that has a candidate. Every map has the same colour scale.
    """
    faces = [face for face in faces if face.candidates]
    if not faces:
        return
    turn = PriorDeformation(gallery.model.prior, _PIXELS)
    for picture in decode_pages(photo, colour=True):
        for face in faces:
            if isinstance(picture, Picture) and face.page == picture.page and face.frame:
                enrolled = face.candidates[0].photo
                if stored := gallery.store.portraits([enrolled]).get(enrolled):
                    frame = [value / picture.scale for value in face.frame[:3]] + face.frame[3:]
                    pair = (picture, frame), (open_crop(stored, colour=True), stored.frame)
                    yield _with_words(_tiles(gallery.model, turn, pair), face)


def colours(agreement: Tensor) -> Tensor:
    """The colours (N, 3, H, W) of maps (N, 1, H, W), on the one scale from 0 to 1."""
    stops = agreement.new_tensor(_SCALE)
    place = agreement[:, 0].clamp(0, 1) * (len(stops) - 1)
    below = place.long().clamp_max(len(stops) - 2)
    return stops[below].lerp(stops[below + 1], (place - below)[..., None]).permute(0, 3, 1, 2)


@torch.inference_mode()
def _tiles(model: Model, turn: PriorDeformation, pair: Sequence[tuple[Picture, list[float]]]) -> Tensor:
    """(3, 3, H, W): the probe, the enrolled face at the probe's pose, and the probe tinted by their agreement."""

    def cropped(crop: tuple[int, float], colour: bool) -> list[Faces]:
        return [crop_near(model.finder, picture, frame, crop, colour=colour) for picture, frame in pair]

    recognizer = model.recognizer
    probe, enrolled = cropped(recognizer.crop, recognizer.colour)
    shown, view = (turn(face, probe.pose)[:, 0] for face in cropped(turn.crop, True))
    agreement = recognizer.agreement(probe, enrolled)

    # Cells at exactly 0 were not compared. They stay clear, and do not redden their neighbours.
    layers = torch.cat([agreement, (agreement != 0).to(agreement)], 1)
    # The map is on the recognizer's texture. Widen it to the views' own, and turn it like the face.
    pixels = turn.vectorizer.pixels
    margin = round(pixels * (1 - recognizer.agreement_span / Prior.SPAN) / 2)
    layers = F.pad(F.interpolate(layers, pixels - 2 * margin, mode="bilinear"), [margin] * 4)
    weighted, compared = turn.vectorizer.render(layers, shown.landmarks)[0].split(1, 1)
    tint = colours(weighted / compared.clamp_min(1e-3))

    face = on_backdrop(shown)
    tinted = face.mean(1, keepdim=True).lerp(tint, _OPACITY * compared.clamp(0, 1))
    return torch.cat([face, on_backdrop(view), tinted])


def _with_words(tiles: Tensor, face: Identification) -> Image.Image:
    best = face.candidates[0]
    needed = math.inf if face.threshold is None else face.threshold
    verdict = f"needed {needed:.2f}" if math.isfinite(needed) else face.reason
    title = f"{face.status}: score {best.score:.2f}, {verdict}"
    top = sheet(tiles, 3, ["the face", f"{best.name}, turned alike", "where they agree"], title)
    page = Image.new("RGB", (top.width, top.height + _LEGEND_HEIGHT), "white")
    page.paste(top)
    page.paste(_legend(top.width, needed), (0, top.height))
    return page


def _legend(width: int, needed: float) -> Image.Image:
    """The colour scale, with a mark at the score that was needed."""
    legend = Image.new("RGB", (width, _LEGEND_HEIGHT), "white")
    length = width - 2 * _LEGEND_MARGIN
    bar = colours(torch.linspace(0, 1, length).expand(1, 1, _BAR_BOTTOM - _BAR_TOP, -1))
    legend.paste(decode(bar[0], colour=True).image, (_LEGEND_MARGIN, _BAR_TOP))
    for value, label in ((0, "0: unrelated"), (0.5, "0.5"), (1, "1: the same")):
        x = _LEGEND_MARGIN + round(value * length)
        write_text(legend, (x, _BAR_BOTTOM + 2), label, anchor=value)
    if 0 <= needed <= 1:
        x = _LEGEND_MARGIN + round(needed * length)
        ImageDraw.Draw(legend).line((x, _BAR_TOP - 4, x, _BAR_BOTTOM), "black", 2)
        write_text(legend, (x, 2), "the mean that is needed", anchor=needed)
    return legend
