"""Enrol people from one photo each, and name the faces in other photos."""

import functools
import itertools
import logging
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import torch

from vvtorch.data.images import Photo
from vvtorch.devices import pick_device
from vvtorch.errors import GalleryError
from vvtorch.faces import Embeddings
from vvtorch.gallery.cache import Cache
from vvtorch.gallery.enrolment import Intake, Named, Subject, Taken
from vvtorch.gallery.index import Candidate
from vvtorch.gallery.locks import Lock
from vvtorch.gallery.packing import from_bytes
from vvtorch.gallery.remembering import Note, load_for, remember
from vvtorch.gallery.results import Enrolment, Identification, StoredPhoto, decided, unnamed, with_weaker_marked
from vvtorch.gallery.store import Store
from vvtorch.model import Model
from vvtorch.ops.chunking import chunks

log = logging.getLogger(__name__)

_SEARCHED = 256
"""How many stored faces are searched for at a time."""


class Gallery:
    """The people in one SQLite file, which the first enrolment creates.

    A photo is a path, a PIL image, or a uint8 or float array or tensor. Threads can share a gallery, and it sees what
    other processes do to the file.

    Args:
        path: The file.
        model: Whatever `vvtorch.load_model` takes, or "default"; the gallery remembers it. With none, the one that it
            was last given, or else the one that ships. A `Model` is used as it is, and is not remembered.
        device: Where to compute. By default a `Model` stays where it is, and any other goes on CUDA if there is one.
        input: How an `.onnx` wants its pixels.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        model: Model | str | os.PathLike[str] | None = None,
        device: torch.device | str | None = None,
        *,
        input: str | None = None,
    ) -> None:
        self.store = Store(path)
        self._given = model
        self._device = device
        self._input = input
        self._lock = Lock()
        self._to_remember: list[Note | None] = []
        if self.store.exists():
            self.store.version()  # Refuses a foreign file at once.

    @functools.cached_property
    def model(self) -> Model:
        """The model, loaded on first use."""
        if isinstance(self._given, Model):
            return self._given.to(self._device) if self._device else self._given
        model, note = load_for(self.store, self._given, self._input)
        if self._given is not None or self._input is not None:
            self._to_remember.append(note)
        return model.to(self._device or pick_device(None))

    @functools.cached_property
    def _cache(self) -> Cache:
        return Cache(self.store, self.model)

    def people(self) -> dict[str, int]:
        """Each enrolled name, in order, with its number of photos."""
        return self.store.people() if self.store.exists() else {}

    def photos(self) -> Iterator[StoredPhoto]:
        """Every stored photo, by name, with whom else it looks like. That finds wrong and double enrolments."""
        by_name = sorted(self.store.names().items(), key=lambda entry: entry[1])
        origins = {origin.photo: origin for name in self.people() for origin in self.store.origins(name)}
        for span in chunks(len(by_name), _SEARCHED):
            names = dict(by_name[span])
            with self._lock:
                vectors = self._cache.vectors(list(names))
            reviews = {}
            if vectors:
                embeddings = from_bytes(list(vectors.values())).to(self.model.device).unpack(self.model.dtype)
                reviews = dict(zip(vectors, self._review(embeddings, [names[photo] for photo in vectors]), strict=True))
            for photo, name in names.items():
                if origin := origins.get(photo):
                    source = Path(os.fsdecode(origin.source)) if origin.source else None
                    resembles, poor = reviews.get(photo, (None, False))
                    yield StoredPhoto(photo, name, source, origin.page, resembles, poor, photo not in reviews)

    def damaged(self) -> list[str]:
        """The names whose photos a search has found damaged, and leaves out."""
        return sorted(set(self._cache.damaged.values()))

    def remove(self, name: str, photo: str | os.PathLike[str] | int | None = None) -> int:
        """Erase a person, or only their photo that has this id or came from this file. Returns how many photos went."""
        return self.store.remove(name, photo)

    def rename(self, old: str, new: str, *, merge: bool = False) -> int:
        """Give a person another name. If it is taken, `merge` makes the two one. Returns how many photos it has."""
        return self.store.rename(old, new, merge=merge)

    def enroll(self, name: str, photo: Photo, *, face: int | None = None, page: int | None = None) -> Enrolment:
        """Enrol one face.

        Args:
            name: Whose it is.
            photo: The photo.
            face: Which face, from 1, largest first. Needed only if several could be meant.
            page: Which page, from 1. Needed only if the file has several.

        Raises:
            VVTorchError: It cannot be enrolled.
        """
        (result,) = self.enroll_many([Subject(name, photo, face, page)])
        if result.error:
            raise result.error
        return result

    def enroll_many(self, named: Named) -> list[Enrolment]:
        """Enrol (name, photo) pairs or `Subject`s in batches. A bad photo is `refused`, and the rest are still done."""
        return list(self.enrolling(named))

    def enrolling(self, named: Named) -> Iterator[Enrolment]:
        """`enroll_many`, one result at a time. Each is on disk before it is given."""
        intake = Intake(self.model, named)
        for taken in intake.batches():
            if taken:
                self._keep(taken)
            yield from intake.finished()

    def identify(
        self,
        photo: Photo,
        *,
        top: int = 3,
        rate: float | None = None,
        threshold: float | None = None,
        exhaustive: bool = False,
    ) -> list[Identification]:
        """Name the faces in a photo.

        Args:
            photo: The photo.
            top: How many candidates to list.
            rate: The share of strangers that may be given a name, 0.02 unless given.
            threshold: A fixed score that a match needs, in place of a rate.
            exhaustive: Compare in full with everybody, even in a large gallery.

        Returns:
            Every face, page by page and largest first. The list is empty if there is none.

        Raises:
            UnreadableError: The photo, or one of its pages, cannot be read.
        """
        (faces,) = self.identify_many([photo], top=top, rate=rate, threshold=threshold, exhaustive=exhaustive)
        for face in faces:
            if face.error:
                raise face.error
        return [face for face in faces if face.status != "no_face"]

    def identify_many(
        self,
        photos: Iterable[Photo],
        *,
        top: int = 3,
        rate: float | None = None,
        threshold: float | None = None,
        exhaustive: bool = False,
    ) -> Iterator[list[Identification]]:
        """`identify` in batches, for each photo in turn. A page with no face or that is unreadable gets one result."""
        if isinstance(photos, str | os.PathLike):
            raise TypeError("photos is one path; expected a list of photos")
        if top < 1:
            raise ValueError(f"top is {top}; expected at least 1")
        expect_one_rule(rate, threshold)
        self.store.version()  # Refuses a missing gallery before any photo is read.
        results: list[Identification] = []
        for batch in self.model.run(photos):
            pages = [unnamed(page) for page in batch.pages]
            faces = [face for page in pages for face in page if face.face]
            if batch.embeddings:
                faces = self.decide(faces, batch.embeddings, top, rate, threshold, exhaustive=exhaustive)
            in_turn = iter(faces)
            for page, found in zip(batch.pages, pages, strict=True):
                results += itertools.islice(in_turn, len(found)) if page.faces else found
                if page.picture.page == page.picture.pages:
                    yield with_weaker_marked(results)
                    results = []

    def decide(
        self,
        faces: Sequence[Identification],
        embeddings: Embeddings,
        top: int = 3,
        rate: float | None = None,
        threshold: float | None = None,
        *,
        exhaustive: bool = False,
    ) -> list[Identification]:
        """The last step of `identify`: name N faces that have been found, given their embeddings (N,)."""
        found = self._search(embeddings, top, rate=rate, exhaustive=exhaustive)
        advice = self.model.threshold.advice
        return [
            decided(face, candidates, needed if threshold is None else threshold, advice)
            for face, (candidates, needed) in zip(faces, found, strict=True)
        ]

    def close(self) -> None:
        """Release the file."""
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _keep(self, taken: list[Taken]) -> None:
        """Store faces in one transaction, and give each one's job its result."""
        self._remember_model()  # First, so that no kill leaves photos without the note of their model.
        added = self.store.add([(one.portrait, one.vector) for one in taken], self._cache.fingerprint)
        reviews = self._review(Embeddings.cat([one.embedding for one in taken]), [one.name for one in added])
        for one, (name, status, _), (resembles, poor) in zip(taken, added, reviews, strict=True):
            one.job.result = replace(one.draft, name=name, status=status, resembles=resembles, poor=poor)

    def _remember_model(self) -> None:
        """Note the model that was given, once it is first used. A mistaken command leaves the gallery as it was."""
        with self._lock:
            if self._to_remember:
                remember(self.store, self._to_remember.pop())

    @torch.inference_mode()
    def _review(self, embeddings: Embeddings, names: list[str]) -> list[tuple[Candidate | None, bool]]:
        """For each enrolled face, whom else it would be named as, and whether it is too poor to be of use."""
        found = self._search(embeddings, 1, besides=names)
        rivals = [best[0] if best and best[0].score >= needed else None for best, needed in found]
        return list(zip(rivals, self.model.too_poor(embeddings).tolist(), strict=True))

    def _search(
        self,
        embeddings: Embeddings,
        top: int,
        *,
        rate: float | None = None,
        exhaustive: bool = False,
        besides: Sequence[str] | None = None,
    ) -> list[tuple[list[Candidate], float]]:
        with self._lock, torch.inference_mode():
            if self._lock.torn:  # A fork caught another thread changing the index.
                vars(self).pop("_cache", None)
                self._lock.torn = False
            cache = self._cache
            try:
                self._remember_model()
            except GalleryError as error:
                log.warning("%s, so the model is not remembered", error)
            return cache.index().search(embeddings, top, exhaustive=exhaustive, besides=besides, rate=rate)


def expect_one_rule(rate: float | None, threshold: float | None) -> None:
    """Raise unless at most one of the two is given, as a number."""
    if threshold is not None and (rate is not None or math.isnan(threshold)):
        raise ValueError(f"rate is {rate} and threshold is {threshold}; expected a number for at most one of them")
