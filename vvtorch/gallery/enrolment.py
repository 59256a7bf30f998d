"""From a stream of names and photos to the faces that are meant, ready to be stored."""

import hashlib
import math
import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from vvtorch.data.folders import CROP_MAKER
from vvtorch.data.images import Photo, Picture, describe
from vvtorch.errors import FaceError, UnreadableError, VVTorchError
from vvtorch.faces import Embeddings
from vvtorch.gallery.cache import to_vectors
from vvtorch.gallery.portraits import stored_crop
from vvtorch.gallery.results import Enrolment, box_of
from vvtorch.gallery.store import Portrait, file_digest
from vvtorch.model import Model
from vvtorch.names import clean_name
from vvtorch.pipeline import MIN_SIZE, Face, Page

_ROOM = 12_000
"""The bytes for one photo's crop and vector. With the file's padding, a person then takes under 15 KB."""
_LEAST_ROOM = 6_000
"""The bytes that a crop may take however long the vector is."""
_BYSTANDER = 1 / 6
"""A face narrower than this share of the largest is no subject, even if the largest is on a poster."""
_LISTED = 8
"""How many faces a refusal lists."""


class Subject(NamedTuple):
    """Somebody to enrol, and where their face is."""

    name: str
    photo: Photo
    face: int | None = None
    """Which face, from 1, largest first. Needed only if several could be meant."""
    page: int | None = None
    """Which page, from 1. Needed only if the file has several."""


Named = Iterable[Subject | tuple[str, Photo]]


@dataclass
class Job:
    """One subject on its way into a gallery. It gets a `result` at once if it is refused."""

    subject: Subject
    result: Enrolment | None = None


class Taken(NamedTuple):
    """A face that is ready to be stored."""

    job: Job
    portrait: Portrait
    vector: bytes
    embedding: Embeddings
    draft: Enrolment
    """Its result, but for what the gallery has to say."""


class Intake:
    """Takes the faces of `named` from their photos, a batch at a time, and gives results in the order asked."""

    def __init__(self, model: Model, named: Named) -> None:
        self._model = model
        self._named = named
        self._in_order: deque[Job] = deque()
        self._by_photo: dict[int, list[Job]] = {}
        self._reached = -1
        """The place of the last photo that has been looked at."""

    def batches(self) -> Iterator[list[Taken]]:
        """The faces to store. The caller gives each one's job its result."""
        for batch in self._model.run(self._photos(), enrolled=True, colour=True):
            taken = []
            for page in batch.pages:
                for job in self._jobs_on(page):
                    try:
                        taken.append(self._take(job, page, batch.embeddings))
                    except VVTorchError as error:
                        job.result = Enrolment(job.subject.name, "refused", error=error)
            yield taken

    def finished(self) -> Iterator[Enrolment]:
        """The results that are next in turn."""
        while self._in_order and (result := self._in_order[0].result):
            self._in_order.popleft()
            yield result

    def _photos(self) -> Iterator[Photo]:
        """Each photo, one at a time as its buffer may be reused. Neighbours with one file share a look at it."""
        place, last_path = -1, None
        for item in self._named:
            job = Job(Subject(*item))
            self._in_order.append(job)
            path = os.fspath(job.subject.photo) if isinstance(job.subject.photo, str | os.PathLike) else None
            if path is not None and path == last_path and place > self._reached:
                self._by_photo[place].append(job)
                continue
            place, last_path = place + 1, path
            self._by_photo[place] = [job]
            yield job.subject.photo

    def _jobs_on(self, page: Page) -> list[Job]:
        """The jobs that a page settles. The first page also settles those that ask for a page that is not there."""
        self._reached = page.index
        jobs = self._by_photo.pop(page.index, [])
        later = range(page.picture.page + 1, page.picture.pages + 1)
        if waiting := [job for job in jobs if job.subject.page in later]:
            self._by_photo[page.index] = waiting
        return [job for job in jobs if job.subject.page not in later]

    def _take(self, job: Job, page: Page, embeddings: Embeddings | None) -> Taken:
        subject, picture = job.subject, page.picture
        name = clean_name(subject.name)
        if isinstance(picture, UnreadableError):
            raise picture
        _expect_page(subject, picture)
        face = choose_face(subject.photo, picture, page.faces, subject.face)
        if face.flaw:
            raise FaceError(f"{describe(subject.photo)}: {face.flaw}")
        assert embeddings is not None
        embedding = embeddings[face.index]
        (vector,) = to_vectors(embedding, self._model)
        frame, crop = stored_crop(picture.image, face.frame, max(_LEAST_ROOM, _ROOM - len(vector)))
        digest, source = _origin(subject.photo, picture)
        portrait = Portrait(name, digest, source, frame, crop, picture.page, chosen=subject.face is not None)
        number = page.faces.index(face) + 1
        draft = Enrolment(name, "enrolled", face=number, faces=len(page.faces), box=box_of(face, picture))
        return Taken(job, portrait, vector, embedding, draft)


def choose_face(photo: Photo, picture: Picture, faces: list[Face], number: int | None) -> Face:
    """The face with that number or, with none, the only one that can be the picture's subject.

    Raises:
        FaceError: There is no such face. The message lists those that there are.
    """
    if not faces:
        raise FaceError(f"{describe(photo)}: no face found")
    if number is not None:
        if not 1 <= number <= len(faces):
            raise FaceError(f"{describe(photo)}: there is no face {number}, only {_listed(faces, picture)}")
        return faces[number - 1]
    if picture.software == CROP_MAKER:  # `sort` cut it out around one face, whoever else is at its edge.
        middle = picture.image.width / 2, picture.image.height / 2
        return min(faces, key=lambda face: math.dist(face.frame[:2], middle))
    if len(faces) > 1 and faces[1].frame[2] >= max(MIN_SIZE, _BYSTANDER * faces[0].frame[2]):
        listed = _listed(faces, picture)
        raise FaceError(f"{describe(photo)}: {len(faces)} faces; pick one with --face N: {listed}")
    return faces[0]


def where(box: list[float]) -> str:
    """A box in words."""
    left, top, right, bottom = box
    return f"{right - left:.0f} px wide at ({(left + right) / 2:.0f}, {(top + bottom) / 2:.0f})"


def _listed(faces: list[Face], picture: Picture) -> str:
    listed = [f"face {number}, {where(box_of(face, picture))}" for number, face in enumerate(faces[:_LISTED], 1)]
    more = ["`identify --draw` numbers them all"] if len(faces) > _LISTED else []
    return "; ".join(listed + more)


def _expect_page(subject: Subject, picture: Picture) -> None:
    if subject.page is None and picture.pages > 1:
        raise FaceError(f"{describe(subject.photo)}: {picture.pages} pages; pick one with --page N")
    if subject.page not in (None, picture.page):
        raise FaceError(f"{describe(subject.photo)}: there is no page {subject.page}; it has {picture.pages}")


def _origin(photo: Photo, picture: Picture) -> tuple[bytes, bytes]:
    """A photo's digest, and its absolute path if it has one."""
    if not isinstance(photo, str | os.PathLike):
        return hashlib.sha256(picture.image.tobytes()).digest(), b""
    try:
        return file_digest(Path(photo)), bytes(Path(photo).resolve())
    except OSError as error:
        raise UnreadableError(f"{describe(photo)}: {error.strerror}") from None
