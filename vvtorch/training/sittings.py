"""The prototypes as the finder sees them: in their own photos, and as worse cameras would show them."""

import io
import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from vvtorch import frames
from vvtorch.data.images import decode, read_grey
from vvtorch.data.prototypes import Prototypes
from vvtorch.faces import Faces
from vvtorch.nn.finder import Finder
from vvtorch.nn.pyramid import CROP, Pyramid
from vvtorch.recognition.patches import Halves, PatchRecognizer
from vvtorch.training.camera import photograph
from vvtorch.training.chance import log_uniform, normal
from vvtorch.training.scenes import Scenes

_BATCH = 32


@dataclass(frozen=True)
class Sittings(Faces):
    """Crops of prototype photos, in half precision."""

    photo: Tensor
    """(N,): which prototype photo each was made from."""
    clean: Tensor
    """(N,): whether it is that photo as it was taken."""

    def halves(self, recognizer: PatchRecognizer) -> Halves:
        """Their virtual views, on the recognizer's device."""
        faces = Faces(self.image.float(), self.valid, self.landmarks, self.pose)
        return recognizer.halves(faces.to(recognizer.nuisance.device))

    @torch.no_grad()
    def stored_halves(self, recognizer: PatchRecognizer) -> Halves:
        """The same for any number of sittings: on the CPU, in half precision, with no gradient."""

        def part(some: Sittings) -> list[Tensor]:
            halves = some.halves(recognizer).to("cpu")
            return [halves.texture.half(), halves.seen.half(), halves.pose]

        return Halves(*self.in_chunks(part, _BATCH))


def collect(prototypes: Prototypes, scenes: Scenes, finder: Finder, count: int) -> Sittings:
    """Every prototype photo as it was taken, in order, and then about `count` degraded ones."""
    batches, done = [], 0
    sittings = itertools.chain(_as_taken(prototypes, finder), _degraded(scenes, finder, count))
    for photo, found in tqdm(sittings, "sittings", unit="batch", disable=None):
        faces, clean = found.to("cpu"), torch.full_like(photo, done < len(prototypes)).bool()
        batches.append(Sittings(faces.image.half(), faces.valid, faces.landmarks, faces.pose, photo, clean))
        done += len(photo)
    return Sittings.cat(batches)


@torch.no_grad()
def _found(finder: Finder, photos: Tensor, where: Tensor) -> Faces:
    device = finder.landmarker.mean.device
    pyramid = Pyramid(photos.to(device))
    return pyramid.faces(finder.refine(pyramid, torch.arange(len(photos), device=device), where.to(device)), *CROP)


def _as_taken(prototypes: Prototypes, finder: Finder) -> Iterator[tuple[Tensor, Faces]]:
    """Every prototype photo once, in order: batches of photo indices and faces."""
    where = frames.frame_of(prototypes.landmarks)
    for index in torch.arange(len(prototypes)).split(_BATCH):
        photos = (read_grey(prototypes.root / prototypes.records[i].file)[None] / 255 for i in index)
        yield index, Faces.cat([_found(finder, photo, where[i, None]) for i, photo in zip(index, photos, strict=True)])


def _degraded(scenes: Scenes, finder: Finder, count: int) -> Iterator[tuple[Tensor, Faces]]:
    """About `count` random photos, smaller, relit, blurred, noisy and compressed, some with glasses."""
    for _ in range(0, count, _BATCH):
        size = float(log_uniform(1, 48, 120))
        pixels, index = round(1.8 * size), scenes.pick(_BATCH)
        where = torch.tensor([pixels / 2, pixels / 2, size, 0]).repeat(_BATCH, 1)
        where[:, 3] = normal(_BATCH, 0.15).flatten()
        photos, _ = scenes.draw(index, where, pixels, same=True)
        photos = photograph(photos, strength=0.8, blur=size / 50)
        yield index, _found(finder, torch.stack([_compressed(photo) for photo in photos]), where)


def _compressed(photo: Tensor) -> Tensor:
    file = io.BytesIO()
    decode(photo).image.save(file, "JPEG", quality=random.choice([25, 40, 60, 75, 85, 95, 95, 100]))
    return read_grey(Image.open(file)) / 255
