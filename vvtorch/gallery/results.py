"""What a gallery answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from vvtorch.data.images import Picture
from vvtorch.errors import UnreadableError, VVTorchError
from vvtorch.gallery.index import Candidate
from vvtorch.pipeline import Face, Page


@dataclass(frozen=True)
class Enrolment:
    """What became of one photo."""

    name: str
    """In the spelling that the gallery uses."""
    status: Literal["enrolled", "added", "replaced", "unchanged", "refused"]
    """`added` is a further photo of a known name. `replaced` took the place of what the same file gave before."""
    resembles: Candidate | None = None
    """Somebody else whom the photo would have been named as."""
    error: VVTorchError | None = None
    face: int | None = None
    """Which face was taken, from 1, largest first."""
    faces: int = 0
    """How many the picture has."""
    box: list[float] | None = None
    """Where that face is: x0, y0, x1, y1, in the upright photo."""
    poor: bool = False
    """Whether the face is so blurred or covered that it will seldom get its owner named."""


@dataclass(frozen=True)
class Identification:
    """One face, or one page that has none."""

    status: Literal["match", "unknown", "no_face", "unreadable"]
    name: str | None = None
    score: float | None = None
    """The best candidate's: a cosine, near 0 for unrelated faces and 1 for the same photo."""
    threshold: float | None = None
    """The score that it needed. Infinite for a face that cannot be judged."""
    candidates: list[Candidate] = field(default_factory=list)
    yaw: float | None = None
    pitch: float | None = None
    box: list[float] | None = None
    """x0, y0, x1, y1, in the upright photo."""
    frame: list[float] | None = field(default=None, repr=False)
    """Centre, size and roll, in the same pixels."""
    error: VVTorchError | None = None
    face: int | None = None
    """Its number on its page, from 1, largest first. `enroll` takes the same number."""
    page: int = 1
    reason: str | None = None
    """Why it has no name."""
    weaker: bool = False
    """Whether another face on its page got the same name with a higher score."""
    size: tuple[int, int] | None = field(default=None, repr=False)
    """The width and height of the upright photo."""
    orientation: int = field(default=1, repr=False)
    """The EXIF orientation that made it upright."""


@dataclass(frozen=True)
class StoredPhoto:
    """One photo in a gallery."""

    id: int
    name: str
    source: Path | None
    """The file that it was enrolled from, if it had one."""
    page: int
    resembles: Candidate | None
    """Somebody else whom it would be named as."""
    poor: bool
    damaged: bool


def unnamed(page: Page) -> list[Identification]:
    """A page's faces before any search, or the one result of a page that has none. A `reason` marks a flaw."""
    picture = page.picture
    if isinstance(picture, UnreadableError):
        return [Identification("unreadable", error=picture, page=picture.page, reason=str(picture))]
    blank = Identification("no_face", page=picture.page, size=picture.size, orientation=picture.orientation)
    faces = [
        replace(
            blank,
            status="unknown",
            yaw=face.yaw,
            pitch=face.pitch,
            box=box_of(face, picture),
            frame=[value * picture.scale for value in face.frame[:3]] + face.frame[3:],
            face=number,
            reason=face.flaw,
        )
        for number, face in enumerate(page.faces, 1)
    ]
    return faces or [replace(blank, reason="no face found")]


def box_of(face: Face, picture: Picture) -> list[float]:
    """A face's box in the pixels of the original, cut off at its edges."""
    edges = zip(face.box, picture.size * 2, strict=True)
    return [min(max((edge + 0.5) * picture.scale, 0), limit) for edge, limit in edges]


def decided(face: Identification, candidates: list[Candidate], needed: float, advice: str | None) -> Identification:
    """One of `unnamed`, with its name or the reason why it has none. `advice` explains an infinite `needed`."""
    score = candidates[0].score if candidates else None
    if face.reason:
        reason, needed = face.reason, math.inf
    elif score is None:
        reason = "nobody is enrolled"
    elif needed == math.inf:
        reason = advice or "the face is too blurred, covered or turned to be judged"
    elif score >= needed:
        name = candidates[0].name
        return replace(face, status="match", name=name, score=score, threshold=needed, candidates=candidates)
    else:
        reason = "its best score is below what is needed"
    return replace(face, score=score, threshold=needed, candidates=candidates, reason=reason)


def with_weaker_marked(faces: Sequence[Identification]) -> list[Identification]:
    """One photo's faces. A name that is given twice on a page is not withheld, as mirrors and collages do that."""
    best: dict[tuple[int, str | None], Identification] = {}
    for face in sorted(faces, key=lambda face: -(face.score or 0)):
        best.setdefault((face.page, face.name), face)
    return [
        replace(face, weaker=True) if face.name and best[face.page, face.name] is not face else face for face in faces
    ]
