"""From labelled photos to the embeddings that calibration learns from."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from vvtorch import pipeline
from vvtorch.calibration.spoiling import SPOILERS, cut_out
from vvtorch.data.folders import find_photos
from vvtorch.data.images import Photo, Picture, decode
from vvtorch.data.images import describe as name_of
from vvtorch.errors import DataError
from vvtorch.faces import Embeddings
from vvtorch.model import Model

log = logging.getLogger(__name__)

LabelledPhotos = str | os.PathLike[str] | Iterable[tuple[str, Photo]]
"""A folder that holds a folder for each person, or pairs of a person's name and a photo."""

KINDS = ("as taken", *SPOILERS)
"""What `Examples.kind` counts."""

_MOST_PHOTOS = 5000
"""More would hardly move a threshold, and all pairs of them are scored."""
_MOST_OF_A_PERSON = 30
_RICH_PEOPLE, _OTHER_PEOPLE = 500, 500
"""Of a large collection, those with the most photos are used, who show how faces turn, and a sample of the rest."""
_COPIES = 3000
"""How many spoilt copies are made at most, shared equally among the sets."""


@dataclass(frozen=True)
class Examples:
    """Embeddings of faces whose people are known. Every field is (N,), and indexing picks among them."""

    embeddings: Embeddings
    person: Tensor
    """A number that one person's faces share."""
    source: Tensor
    """The place of each face's set in `sets`."""
    kind: Tensor
    """How its photo was spoilt, as a place in `KINDS`. 0 is as it was taken."""
    photo: Tensor
    """A number that a photo shares with its spoilt copies."""
    sets: tuple[str, ...] = ("photos",)
    """The sets' names."""

    @classmethod
    def of(cls, embeddings: Embeddings, people: Sequence[str], sets: Sequence[str] | None = None) -> Self:
        """Examples from embeddings that are at hand, given each one's person and, if there are several, its set."""
        sets = ["photos"] * len(people) if sets is None else sets
        if not len(embeddings) == len(people) == len(sets):
            counts = f"{len(embeddings)} embeddings, {len(people)} people and {len(sets)} sets"
            raise ValueError(f"there are {counts}; expected one of each for every face")
        photo = torch.arange(len(people), device=embeddings.vector.device)
        person, source = (photo.new_tensor(numbered(labels)) for labels in (people, sets))
        return cls(embeddings, person, source, torch.zeros_like(photo), photo, tuple(dict.fromkeys(sets)))

    def __len__(self) -> int:
        return len(self.person)

    def __getitem__(self, index: Any) -> Self:
        labels = self.person, self.source, self.kind, self.photo
        return type(self)(self.embeddings[index], *(label[index] for label in labels), self.sets)  # type: ignore[call-arg, arg-type]

    @property
    def people(self) -> int:
        """How many people there are."""
        return len(self.person.unique())


class _Label(NamedTuple):
    photo: int
    kind: int


def describe(model: Model, photos: LabelledPhotos, *, sets: Sequence[str] | None = None, seed: int = 0) -> Examples:
    """Describe the central face of labelled photos, and of spoilt copies of them.

    The copies go through the model's finder as any photo would. A photo that is unreadable or faceless is left out.

    Args:
        model: Its finder and recognizer do the work.
        photos: A folder of people, or (person, photo) pairs. Of a large collection, a sample is taken.
        sets: For each photo, the name of the collection that it is from, if there are several.
        seed: With one seed and finder, any recognizer is given the same faces in the same order.

    Raises:
        DataError: No photo has a face.
    """
    pairs = as_pairs(photos)
    sets = ["photos"] * len(pairs) if sets is None else sets
    if len(sets) != len(pairs):
        raise ValueError(f"sets has {len(sets)} names; expected one for each of the {len(pairs)} photos")
    rng = np.random.default_rng(seed)
    chosen = sample([person for person, _ in pairs], rng)
    people = [pairs[place][0] for place in chosen]
    files = [pairs[place][1] for place in chosen]
    sets = [sets[place] for place in chosen]
    plan = _plan_copies(sets, rng)

    labels: list[_Label] = []
    embeddings: list[Embeddings] = []

    def keep(result: pipeline.Result, inputs: Sequence[_Label]) -> None:
        pages = [page for page in result.pages if page.faces and page.faces[0].frame[2] >= pipeline.MIN_SIZE]
        if pages and result.embeddings is not None:
            labels.extend(inputs[page.index] for page in pages)
            embeddings.append(result.embeddings[[page.faces[0].index for page in pages]])

    def run(inputs: Iterable[Photo]) -> Iterator[pipeline.Result]:
        return model.run(inputs, enrolled=True, colour=True, subject="central", pages=False)

    originals = [_Label(photo, 0) for photo in range(len(files))]
    for result in run(tqdm(files, "calibrating", unit="photo", disable=None, leave=False)):
        keep(result, originals)
        copies = dict(_copies(result, plan, seed))
        for spoilt in run(copies.values()):
            keep(spoilt, list(copies))

    missed = sorted(set(originals) - set(labels))
    if len(missed) == len(files):
        raise DataError(f"none of the {len(files)} photos has a face to calibrate on")
    if missed:
        first = name_of(files[missed[0].photo])
        log.warning(
            "%d photos are left out, as unreadable or with no face that is large enough: %s", len(missed), first
        )
    photo, kind = torch.tensor(labels, device=model.device).unbind(1)
    person, source = (photo.new_tensor(numbered(names))[photo] for names in (people, sets))
    return Examples(Embeddings.cat(embeddings), person, source, kind, photo, tuple(dict.fromkeys(sets)))


def as_pairs(photos: LabelledPhotos) -> Sequence[tuple[str, Photo]]:
    """Labelled photos as a list of (person, photo)."""
    if isinstance(photos, str | os.PathLike):
        if not Path(photos).is_dir():
            raise DataError(f"{os.fspath(photos)}: no such folder; expected one with a folder for each person")
        return list(find_photos([photos]))
    if isinstance(photos, list | tuple):
        return photos
    # An iterator may write its next picture over this one, so pixels are copied as they come.
    return [
        (person, photo if isinstance(photo, str | os.PathLike) else decode(photo, colour=True).image)
        for person, photo in photos
    ]


def numbered(labels: Sequence[str]) -> list[int]:
    """Each label as a number, counting in the order in which they first come."""
    numbers = {label: number for number, label in enumerate(dict.fromkeys(labels))}
    return [numbers[label] for label in labels]


def sample(people: Sequence[str], rng: np.random.Generator) -> list[int]:
    """The places of the photos to use. Everybody's first two come before anybody's third, and so on."""
    seen: Counter[str] = Counter()
    by_turn: defaultdict[int, list[int]] = defaultdict(list)
    everybody = rng.permutation(sorted(set(people))).tolist()
    richest = set(sorted(everybody, key=Counter(people).__getitem__)[-_RICH_PEOPLE:])
    kept = richest.union([person for person in everybody if person not in richest][:_OTHER_PEOPLE])
    arrival = {person: order for order, person in enumerate(everybody)}
    places = [place for place in rng.permutation(len(people)).tolist() if people[place] in kept]
    for place in sorted(places, key=lambda place: arrival[people[place]]):
        seen[people[place]] += 1
        by_turn[max(2, seen[people[place]])].append(place)
    ordered = [place for turn in range(2, _MOST_OF_A_PERSON + 1) for place in by_turn[turn]]
    return sorted(ordered[:_MOST_PHOTOS])


def _plan_copies(sets: Sequence[str], rng: np.random.Generator) -> defaultdict[int, list[int]]:
    """The kinds of copy to make of each photo."""
    plan: defaultdict[int, list[int]] = defaultdict(list)
    names = dict.fromkeys(sets)
    for name in names:
        photos = [photo for photo, its_set in enumerate(sets) if its_set == name]
        for kind in range(1, len(KINDS)):
            for photo in rng.permutation(photos)[: _COPIES // len(SPOILERS) // len(names)].tolist():
                plan[photo].append(kind)
    return plan


def _copies(
    result: pipeline.Result, plan: defaultdict[int, list[int]], seed: int
) -> Iterator[tuple[_Label, Image.Image]]:
    """The planned copies of a batch of photos."""
    landmarks = result.found.landmarks[..., :2].numpy(force=True)
    for page in result.pages:
        if page.faces and plan[page.index] and isinstance(page.picture, Picture):
            face = page.faces[0]
            original = cut_out(page.picture.image, landmarks[face.index].astype(float), face.frame[2])
            for kind in plan[page.index]:
                rng = np.random.default_rng([seed, page.index, kind])
                yield _Label(page.index, kind), SPOILERS[KINDS[kind]](*original, rng)
