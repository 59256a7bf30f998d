"""Many photos in, every face's row out: in batches, with decoding overlapped and memory bounded."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vvtorch.data.batches import Stack, decoded, of_one_size
from vvtorch.data.images import Photo, Picture
from vvtorch.errors import UnreadableError
from vvtorch.faces import Faces
from vvtorch.model import Model

MIN_SIZE, MAX_YAW, MAX_PITCH = 40.0, 65.0, 45.0
"""A face smaller than this many pixels, or turned by more than these degrees, is not judged."""


@dataclass(frozen=True)
class Face:
    """One face, in the pixels of its `Picture`."""

    row: int
    """Its place among the rows of its batch."""
    frame: list[float]
    box: list[float]
    yaw: float
    pitch: float

    @property
    def flaw(self) -> str | None:
        """Why it cannot be judged, if it cannot."""
        if self.frame[2] < MIN_SIZE:
            return f"the face is too small, at {self.frame[2]:.0f} pixels; expected at least {MIN_SIZE:.0f}"
        if abs(self.yaw) > MAX_YAW or abs(self.pitch) > MAX_PITCH:
            return "the face is turned too far"
        return None


@dataclass(frozen=True)
class Sighting:
    """One photo, and its faces, largest first."""

    photo: Photo
    picture: Picture | UnreadableError
    faces: list[Face]


def survey(
    model: Model, photos: Sequence[Photo], *, enrolling: bool = False
) -> Iterator[tuple[list[Sighting], Tensor]]:
    """Batches, in order, of sightings and the rows that describe their faces."""
    done = 0
    for pictures in decoded(photos, model.device, colour=enrolling or model.recognizer.colour):
        faces, rows = _look(model, pictures, enrolling)
        yield [Sighting(photos[done + i], picture, faces[i]) for i, picture in enumerate(pictures)], rows
        done += len(pictures)


@torch.inference_mode()
def _look(model: Model, pictures: list[Picture | UnreadableError], enrolling: bool) -> tuple[list[list[Face]], Tensor]:
    readable = {index: picture for index, picture in enumerate(pictures) if isinstance(picture, Picture)}
    sizes = {index: picture.image.size for index, picture in readable.items()}
    faces: list[list[Face]] = [[] for _ in pictures]
    crops, rows = [], itertools.count()
    for group in of_one_size(sorted(sizes, key=sizes.__getitem__), sizes.__getitem__, model.device):
        stack = Stack([readable[index] for index in group], model.device, model.dtype)
        found = model.finder(stack.grey)
        crops.append(stack.faces(found, colour=model.recognizer.colour))
        for photo, *numbers in torch.cat([found.photo[:, None], found.frame, found.box, crops[-1].pose], 1).tolist():
            faces[group[int(photo)]].append(Face(next(rows), numbers[:4], numbers[4:8], *numbers[8:]))
    if not any(faces):
        return faces, torch.empty(0, 0)
    return faces, (model.recognizer.describe_enrolled if enrolling else model.recognizer.describe)(Faces.cat(crops))
