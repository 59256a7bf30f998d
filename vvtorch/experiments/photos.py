"""The faces in a protocol's photos, found by `vvtorch.pipeline` and kept for the other rows of a run."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import frames, pipeline
from vvtorch.data.images import Photo, Picture
from vvtorch.data.protocols import Protocol
from vvtorch.data.sets import Record, Take
from vvtorch.errors import DataError
from vvtorch.experiments.conditions import CLEAN, spoil
from vvtorch.faces import Embeddings, Faces
from vvtorch.model import Model
from vvtorch.nn.finding.base import FaceFinder
from vvtorch.nn.pyramid import CROP
from vvtorch.recognition import Recognizer

log = logging.getLogger(__name__)

_MOST_KEPT = 3000
"""Crops. That holds any public protocol's; a larger collection's others are found again if they are needed again."""
_AT_ONCE = 256
"""Photos are described this many at a time."""


@dataclass(frozen=True)
class Described:
    """What a recognizer made of P photos, N of which have a face."""

    embeddings: Embeddings | None
    """(N,), or None if no photo has a face."""
    found: Tensor
    """(P,): which photos have one."""
    flawed: Tensor
    """(P,): which have one that a gallery would not judge, as it is too small or turned too far."""


class Photos:
    """One face in each photo under `root`.

    Args:
        root: The folder that records' files are relative to.
        model: Its finder finds the faces, and its threshold says which can be judged.
        colour: Whether crops are in RGB.
        crop: The crops' pixels and span.
        subject: Which face counts, in a photo of several.
        finder: Another finder to use. A condition is still placed by the model's.
        condition: What is done to each photo first; see `vvtorch.experiments.conditions`.
        seed: For the condition.
        points: Placed points (K, 2) by file, to append to each face's landmarks. Other files get zeros.
    """

    def __init__(
        self,
        root: Path,
        model: Model,
        *,
        colour: bool = False,
        crop: tuple[int, float] = CROP,
        subject: pipeline.Subject = "largest",
        finder: FaceFinder | None = None,
        condition: str = CLEAN,
        seed: int = 0,
        points: dict[str, Tensor] | None = None,
    ) -> None:
        self.root = root
        self.model = model
        self.colour = colour
        self.crop = crop
        self.subject = subject
        self.finder = finder or model.finder
        self.condition = condition
        self.seed = seed
        self.points = points or {}
        self._kept: dict[str, Faces] = {}
        self._flawed: set[str] = set()

    def __call__(self, records: Sequence[Record]) -> tuple[Faces, Tensor]:
        """The faces (N,) in P photos, and which photos (P,) have one."""
        files = [record.file for record in records]
        new = dict(self._find([file for file in dict.fromkeys(files) if file not in self._kept]))
        faces = [new[file] if file in new else self._kept[file] for file in files]
        self._kept.update(itertools.islice(new.items(), _MOST_KEPT - len(self._kept)))
        return Faces.cat(faces), torch.tensor([len(face) > 0 for face in faces], device=self.model.device)

    def describe(self, recognizer: Recognizer, records: Sequence[Record], *, enrolled: bool = False) -> Described:
        """Describe the photos' faces, as probes or for storing."""
        embeddings = []
        found = [torch.zeros(0, dtype=torch.bool, device=self.model.device)]
        for start in range(0, len(records), _AT_ONCE):
            faces, has_face = self(records[start : start + _AT_ONCE])
            found.append(has_face)
            if len(faces):
                embeddings.append(recognizer.embed(faces, enrolled))
        flawed = found[0].new_tensor([record.file in self._flawed for record in records])
        return Described(Embeddings.cat(embeddings) if embeddings else None, torch.cat(found), flawed)

    def grid(self, protocol: Protocol, people: Sequence[str], takes: Sequence[Take]) -> tuple[Faces, list[str]]:
        """Several people's faces at several takes.

        Returns:
            Faces (N, V) with their labelled poses, of the people who have a face at every take; and those people.
        """
        people = [person for person in people if all((person, take) in protocol.photos for take in takes)]
        missing = DataError(f"{protocol.name}: nobody has a face at each of the {len(takes)} views that are needed")
        if not people:
            raise missing
        faces, found = self([protocol.photos[person, take] for person in people for take in takes])
        complete = found.view(len(people), len(takes)).all(1)
        if not complete.any():
            raise missing
        faces = faces[complete.repeat_interleave(len(takes))[found]]
        faces = faces.map(lambda field: field.unflatten(0, (-1, len(takes))))
        labels = faces.pose.new_tensor([take[:2] for take in takes]).expand_as(faces.pose)
        return replace(faces, pose=labels), list(itertools.compress(people, complete.tolist()))

    def _find(self, files: list[str]) -> Iterator[tuple[str, Faces]]:
        """Each file, with a batch of one face or of none."""
        paths = [self.root / file for file in files]
        photos = paths if self.condition == CLEAN else self._spoilt(files, paths)
        for result in self._run(self.finder, photos, self.colour):
            for page in result.pages:
                file = files[page.index]
                index = [face.index for face in page.faces]
                faces = result.faces[index]
                if not isinstance(page.picture, Picture):
                    log.warning("%s; it counts as a photo with no face", page.picture)
                if any(face.flaw for face in page.faces):
                    self._flawed.add(file)
                if self.points:
                    placed = self._placed(file, result.found.frame[index])
                    faces = replace(faces, landmarks=torch.cat([faces.landmarks, placed], 1))
                yield file, faces

    def _spoilt(self, files: list[str], paths: list[Path]) -> Iterator[Photo]:
        """Each photo under the condition, or as it is if the model finds no face to put that on."""
        for result in self._run(self.model.finder, paths, colour=True):
            for page in result.pages:
                if not page.faces or not isinstance(page.picture, Picture):
                    yield page.photo
                    continue
                landmarks = result.found.landmarks[page.faces[0].index].numpy(force=True)
                yield spoil(page.picture.image, landmarks, self.condition, f"{self.seed} {files[page.index]}")

    def _placed(self, file: str, frame: Tensor) -> Tensor:
        """(N, K, 3): a file's placed points, in the crops at frames (N, 4)."""
        blank = torch.zeros_like(next(iter(self.points.values())))
        points = F.pad(self.points.get(file, blank)[:, :2], (0, 1)).to(frame)
        return frames.landmarks_in_crop(frames.place(points, frames.invert(frame)), *self.crop)

    def _run(self, finder: FaceFinder, photos: Iterable[Photo], colour: bool) -> Iterator[pipeline.Result]:
        return pipeline.run(
            finder,
            None,
            photos,
            colour=colour,
            subject=self.subject,
            crop=self.crop,
            pages=False,
            widest_pose=self.model.threshold.widest_pose,
        )
