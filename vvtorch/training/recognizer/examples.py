"""The training photos as the finder sees them: as they were taken, and in spoilt copies."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from vvtorch import pipeline
from vvtorch.calibration.examples import numbered
from vvtorch.calibration.spoiling import SPOILERS, cut_out
from vvtorch.data.images import Photo, Picture
from vvtorch.data.sets import EVERYDAY_SETS, Record
from vvtorch.errors import DataError
from vvtorch.faces import Faces
from vvtorch.nn.finding.base import FaceFinder
from vvtorch.recognition.patches.base import Patches
from vvtorch.recognition.patches.halves import Halves

_AT_ONCE = 32


@dataclass(frozen=True)
class Examples:
    """N crops of known people, on the CPU. Indexing picks among them."""

    crops: Faces
    """With their images in 8 bits."""
    person: Tensor
    """(N,): a number that one person's faces share."""
    source: Tensor
    """(N,): a number for each one's set."""
    photo: Tensor
    """(N,): the place of its photo among the records. A spoilt copy shares it with its original."""
    spoilt: Tensor
    """(N,): whether it is such a copy."""

    def __len__(self) -> int:
        return len(self.person)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(field[index] for field in vars(self).values()))

    def faces(self) -> Faces:
        """The crops as a recognizer takes them."""
        return replace(self.crops, image=self.crops.image / 255)

    @torch.no_grad()
    def halves(self, recognizer: Patches) -> Halves:
        """All their half faces, on the CPU and in half precision."""
        parts = (self[index].faces().to(recognizer.kept.device) for index in torch.arange(len(self)).split(_AT_ONCE))
        return Halves.cat([recognizer.halves(part).map(lambda field: field.half().cpu()) for part in parts])


def person_of(record: Record) -> str:
    """A name that is one person's in all the sets. The studio sets only number their people."""
    return record.person if record.set in EVERYDAY_SETS else f"{record.set}/{record.person}"


def collect(finder: FaceFinder, root: Path, records: Sequence[Record], spoilt: float, seed: int) -> Examples:
    """Find the central face of each photo.

    Args:
        finder: The one that the recognizer will work with.
        root: The folder that the records' files are relative to.
        records: The photos. One in which no face is found is left out.
        spoilt: The share of them that also gives a blurred, covered, small or printed copy.
        seed: For those copies.
    """
    random = np.random.default_rng(seed)
    crops: list[Faces] = []
    labels: list[tuple[int, bool]] = []

    def look(photos: Iterable[Photo], places: Sequence[int], is_copy: bool) -> Iterator[pipeline.Result]:
        for result in pipeline.run(finder, None, photos, subject="central", pages=False):
            faces = result.faces.to("cpu")
            crops.append(replace(faces, image=(faces.image * 255).round().byte()))
            labels.extend((places[page.index], is_copy) for page in result.pages if page.faces)
            yield result

    files = tqdm([root / record.file for record in records], "finding faces", unit="photo", disable=None)
    for result in look(files, range(len(records)), is_copy=False):
        copies = dict(_copies(result, spoilt, random))
        for _ in look(copies.values(), list(copies), is_copy=True):
            pass
    if not labels:
        raise DataError(f"{root}: no face is found in any training photo")
    photo, is_copy = torch.tensor(labels).unbind(1)
    person = torch.tensor(numbered([person_of(record) for record in records]))
    source = torch.tensor(numbered([record.set for record in records]))
    return Examples(Faces.cat(crops), person[photo], source[photo], photo, is_copy.bool())


def _copies(result: pipeline.Result, share: float, random: np.random.Generator) -> Iterator[tuple[int, Image.Image]]:
    landmarks = result.found.landmarks[..., :2].numpy(force=True).astype(float)
    for page in result.pages:
        if page.faces and isinstance(page.picture, Picture) and random.random() < share:
            (face,) = page.faces
            spoil = SPOILERS[random.choice(list(SPOILERS))]
            yield page.index, spoil(*cut_out(page.picture.image, landmarks[face.index], face.frame[2]), random)
