"""Enrol people from one photo each, and name the faces in other photos."""

import functools
import math
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

import torch
from torch import Tensor

from vvtorch.data.images import Photo, Picture
from vvtorch.devices import pick_device
from vvtorch.errors import VVTorchError
from vvtorch.gallery.cache import Cache, to_vectors
from vvtorch.gallery.index import Candidate
from vvtorch.gallery.portraits import take_portrait
from vvtorch.gallery.store import Portrait, Store
from vvtorch.gallery.survey import Face, Sighting, survey
from vvtorch.model import Model, pretrained


@dataclass(frozen=True)
class Enrolment:
    """What became of one photo. `added` is a further photo of a known name; `unchanged`, the same one again."""

    name: str
    status: Literal["enrolled", "added", "unchanged", "refused"]
    resembles: Candidate | None = None
    """Somebody else whom the photo would have been named as."""
    error: VVTorchError | None = None


@dataclass(frozen=True)
class Identification:
    """One face, or one photo that has none."""

    status: Literal["match", "unknown", "no_face", "unreadable"]
    name: str | None = None
    score: float | None = None
    """The best candidate's: a cosine, near 0 for unrelated faces and 1 for the same photo."""
    threshold: float | None = None
    """The score that it needed. Infinite for a face too small or too far turned to judge."""
    candidates: list[Candidate] = field(default_factory=list)
    yaw: float | None = None
    pitch: float | None = None
    box: list[float] | None = None
    """x0, y0, x1, y1, in the upright photo."""
    frame: list[float] | None = field(default=None, repr=False)
    """Centre, size and roll, in the same pixels."""
    error: VVTorchError | None = None


class Gallery:
    """The people in one SQLite file, which the first enrolment creates.

    A photo is a path, a PIL image, or a uint8 or float array or tensor. `model` is a `Model`, which stays
    where it is unless `device` is given, or a model file. Those and the shipped one go on CUDA if there is one.
    Threads can share a gallery, and it sees what other processes do to the file.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        model: Model | str | os.PathLike[str] | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        self.store, self._given, self._device = Store(path), model, device
        self._lock = threading.RLock()
        if self.store.exists():
            self.store.version()  # Refuses a foreign file at once.

    @functools.cached_property
    def model(self) -> Model:
        """The model, loaded on first use."""
        if isinstance(self._given, Model):
            return self._given.to(self._device) if self._device else self._given
        return pretrained(self._given).to(self._device or pick_device(None))

    @functools.cached_property
    def _cache(self) -> Cache:
        return Cache(self.store, self.model)

    def people(self) -> dict[str, int]:
        """Each enrolled name, in order, with its number of photos."""
        return self.store.people() if self.store.exists() else {}

    def damaged(self) -> list[str]:
        """The names whose photos a search has found damaged, and leaves out."""
        return sorted(set(self._cache.damaged.values()))

    def remove(self, name: str, photo: str | os.PathLike[str] | None = None) -> int:
        """Erase a person, or only the photo that was enrolled from that file. Returns how many photos went."""
        return self.store.remove(name, photo)

    def enroll(self, name: str, photo: Photo) -> Enrolment:
        """Enrol the one clear face in a photo. Raises a `VVTorchError` if it cannot."""
        (result,) = self.enroll_many([(name, photo)])
        if result.error:
            raise result.error
        return result

    def enroll_many(self, named: Iterable[tuple[str, Photo]]) -> list[Enrolment]:
        """Enrol (name, photo) pairs in batches. A bad photo is `refused`, and the others are still done."""
        return list(self.enrolling(named))

    def enrolling(self, named: Iterable[tuple[str, Photo]]) -> Iterator[Enrolment]:
        """`enroll_many`, one result at a time. Each is on disk before it is given."""
        pairs = list(named)
        names = (name for name, _ in pairs)
        for sightings, rows in survey(self.model, [photo for _, photo in pairs], enrolling=True):
            yield from self._enroll([next(names) for _ in sightings], sightings, rows)

    def identify(
        self, photo: Photo, *, top: int = 3, threshold: float | None = None, exhaustive: bool = False
    ) -> list[Identification]:
        """Every face in a photo, largest first; none if it has none. Raises if the photo cannot be read.

        top: how many candidates to list. threshold: a fixed score to need, in place of the default that suits
        the gallery. exhaustive: compare in full with everybody, even in a large gallery.
        """
        (faces,) = self.identify_many([photo], top=top, threshold=threshold, exhaustive=exhaustive)
        if faces[0].error:
            raise faces[0].error
        return [face for face in faces if face.status != "no_face"]

    def identify_many(
        self, photos: Iterable[Photo], *, top: int = 3, threshold: float | None = None, exhaustive: bool = False
    ) -> Iterator[list[Identification]]:
        """`identify` in batches, for each photo in turn. One with no face or that is unreadable gets one result."""
        if isinstance(photos, str | os.PathLike):
            raise TypeError("photos is one path; expected a list of photos")
        if top < 1 or (threshold is not None and math.isnan(threshold)):
            raise ValueError(f"top is {top} and threshold is {threshold}; expected at least 1, and a number")
        self.store.version()  # Refuses a missing gallery before any photo is read.
        for sightings, rows in survey(self.model, list(photos)):
            found = self._search(rows, top, exhaustive=exhaustive)
            for sighting in sightings:
                if not isinstance(sighting.picture, Picture):
                    yield [Identification("unreadable", error=sighting.picture)]
                    continue
                faces = [_judge(face, sighting.picture, *found[face.row], threshold) for face in sighting.faces]
                yield faces or [Identification("no_face")]

    def close(self) -> None:
        """Release the file."""
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _search(
        self, rows: Tensor, top: int, *, exhaustive: bool = False, besides: Sequence[str] | None = None
    ) -> list[tuple[list[Candidate], float]]:
        with self._lock, torch.inference_mode():
            return self._cache.index().search(rows, top, exhaustive=exhaustive, besides=besides)

    def _enroll(self, names: list[str], sightings: list[Sighting], rows: Tensor) -> list[Enrolment]:
        results: dict[int, Enrolment] = {}
        taken: dict[int, tuple[Portrait, Face]] = {}
        for place, (name, sighting) in enumerate(zip(names, sightings, strict=True)):
            try:
                taken[place] = take_portrait(name, sighting)
            except VVTorchError as error:
                results[place] = Enrolment(name, "refused", error=error)
        if taken:
            portraits, rows = [p for p, _ in taken.values()], rows[[face.row for _, face in taken.values()]]
            counts = self.store.add(zip(portraits, to_vectors(rows), strict=True), self._cache.fingerprint)
            rivals = self._search(rows, 1, besides=[portrait.name for portrait in portraits])
            for place, portrait, count, (best, bar) in zip(taken, portraits, counts, rivals, strict=True):
                alike = best[0] if best and best[0].score >= bar else None
                status: Literal["enrolled", "added"] = "enrolled" if count == 1 else "added"
                results[place] = Enrolment(portrait.name, status if count else "unchanged", alike)
        return [results[place] for place in range(len(names))]


def _judge(
    face: Face, picture: Picture, candidates: list[Candidate], default: float, threshold: float | None
) -> Identification:
    bar = math.inf if face.flaw else default if threshold is None else threshold
    score = candidates[0].score if candidates else None
    name = candidates[0].name if score is not None and score >= bar else None
    edges = zip(face.box, picture.image.size * 2, strict=True)
    box = [min(max(edge + 0.5, 0), limit) * picture.scale for edge, limit in edges]
    frame = [value * picture.scale for value in face.frame[:3]] + face.frame[3:]
    status: Literal["match", "unknown"] = "unknown" if name is None else "match"
    return Identification(status, name, score, bar, candidates, face.yaw, face.pitch, box, frame)
