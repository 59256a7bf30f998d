"""Many photos in, every face's row out: in batches, with decoding overlapped and memory bounded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

from vvtorch.data.images import Photo, Picture, decode
from vvtorch.errors import UnreadableError
from vvtorch.faces import Detections, Faces
from vvtorch.model import Model
from vvtorch.nn.pyramid import CROP, Pyramid
from vvtorch.ops.contract import chunk_size

MIN_SIZE, MAX_YAW, MAX_PITCH = 40.0, 65.0, 45.0
"""A face smaller than this many pixels, or turned by more than these degrees, is not judged."""

_BATCH_PHOTOS, _BATCH_PIXELS = 64, 8_000_000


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
    for pictures in _decoded(photos, enrolling or model.recognizer.colour):
        faces, rows = _look(model, pictures, enrolling)
        yield [Sighting(photos[done + i], picture, faces[i]) for i, picture in enumerate(pictures)], rows
        done += len(pictures)


def _decoded(photos: Sequence[Photo], colour: bool) -> Iterator[list[Picture | UnreadableError]]:
    def attempt(photo: Photo) -> Picture | UnreadableError:
        try:
            return decode(photo, colour=colour)
        except UnreadableError as error:
            return error

    def batch_from(start: int) -> list[Picture | UnreadableError]:
        batch: list[Picture | UnreadableError] = []
        pixels = 0
        while start + len(batch) < len(photos) and len(batch) < _BATCH_PHOTOS and pixels < _BATCH_PIXELS:
            group = photos[start + len(batch) : start + len(batch) + workers]
            batch += pool.map(attempt, group) if len(group) > 1 else map(attempt, group)
            pixels = sum(p.image.width * p.image.height for p in batch if isinstance(p, Picture))
        return batch

    workers = max(1, min(torch.get_num_threads() // 2, 8))
    with ThreadPoolExecutor(workers + 1) as pool:
        batch, start = batch_from(0), 0
        while batch:
            start += len(batch)
            ahead = pool.submit(batch_from, start) if start < len(photos) else None
            yield batch
            batch = ahead.result() if ahead else []


@torch.inference_mode()
def _look(model: Model, pictures: list[Picture | UnreadableError], enrolling: bool) -> tuple[list[list[Face]], Tensor]:
    like, by_size = model.prior.turning, defaultdict(list)
    for index, picture in enumerate(pictures):
        if isinstance(picture, Picture):
            by_size[picture.image.size].append((index, picture))
    owners, detections, crops = [], [], []
    for (width, height), group in by_size.items():
        step = chunk_size(width * height, like.device, 1 << 22)
        for part in (group[start : start + step] for start in range(0, len(group), step)):
            pyramid = Pyramid(torch.stack([p.grey() for _, p in part]).to(like.device), like.dtype)
            found = model.finder(pyramid)
            owners += [part[photo][0] for photo in found.photo.tolist()]
            detections.append(found)
            if model.recognizer.colour:
                pyramid = Pyramid(torch.stack([p.tensor() for _, p in part]).to(like))
            crops.append(pyramid.faces(found, *CROP))
    faces: list[list[Face]] = [[] for _ in pictures]
    if not owners:
        return faces, like.new_zeros(0, 0)
    found, cropped = Detections.cat(detections), Faces.cat(crops)
    for row, numbers in enumerate(torch.cat([found.frame, found.box, cropped.pose], 1).tolist()):
        faces[owners[row]].append(Face(row, numbers[:4], numbers[4:8], *numbers[8:]))
    return faces, (model.recognizer.describe_enrolled if enrolling else model.recognizer.describe)(cropped)
