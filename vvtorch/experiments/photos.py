"""The faces in a protocol's photos, found once for all the rows of a run."""

import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch import frames
from vvtorch.data.images import Picture, decode
from vvtorch.data.protocols import Protocol
from vvtorch.data.sets import Record, Take
from vvtorch.errors import DataError
from vvtorch.experiments.conditions import CONDITIONS
from vvtorch.faces import Detections, Faces
from vvtorch.model import Model
from vvtorch.nn.pyramid import CROP, Pyramid


class Photos:
    """The largest face in each photo under `root`, as `finder` sees it once a `condition` has spoilt the photo.

    `points`, by file, are appended to each face's landmarks. Photos that have none get zeros.
    """

    def __init__(
        self,
        root: Path,
        model: Model,
        *,
        colour: bool = False,
        finder: nn.Module | None = None,
        condition: str = "clean",
        seed: int = 0,
        points: dict[str, Tensor] | None = None,
    ) -> None:
        self.root, self.model, self.finder, self.colour = root, model, finder or model.finder, colour
        self.condition, self.seed, self.points = condition, seed, points
        self._faces: dict[str, Faces] = {}

    def __call__(self, records: Sequence[Record]) -> tuple[Faces, Tensor]:
        """The faces that were found, and in which of the photos."""
        for record in records:
            if record.file not in self._faces:
                self._faces[record.file] = self._find(record.file)
        faces = [self._faces[record.file] for record in records]
        return Faces.cat(faces), faces[0].pose.new_tensor([len(face) for face in faces]).bool()

    def grid(self, protocol: Protocol, people: Sequence[str], takes: Sequence[Take]) -> tuple[Faces, list[str]]:
        """Faces (N, V), at their labelled poses, of the people who have one at every take; and who those are."""
        found = {}
        for person in people:
            records = [protocol.photos.get((person, take)) for take in takes]
            if all(records) and len(faces := self([record for record in records if record])[0]) == len(takes):
                found[person] = faces[None]
        if not found:
            raise DataError(
                f"{protocol.name}: no prototype has a face at each of the {len(takes)} views that are needed"
            )
        faces = Faces.cat(list(found.values()))
        return replace(faces, pose=faces.pose.new_tensor([take[:2] for take in takes]).expand_as(faces.pose)), list(
            found
        )

    def _find(self, file: str) -> Faces:
        picture = decode(self.root / file, colour=self.colour or self.condition != "clean")
        if self.condition != "clean" and len(found := self._look(picture, self.model.finder)[1]):
            # Seeded by the file, so that a photo is spoilt alike in any order and by any process.
            random.seed(f"{self.seed} {file}")
            picture = decode(CONDITIONS[self.condition](picture.image, found.box[0].tolist()), colour=self.colour)
        pyramid, found = self._look(picture, self.finder)
        faces = (Pyramid(picture.tensor()[None].to(found.landmarks)) if self.colour else pyramid).faces(found, *CROP)
        if not self.points:
            return faces
        placed = self.points.get(file, 0 * next(iter(self.points.values())))[:, :2].to(found.landmarks)
        placed = frames.place(F.pad(placed, (0, 1)), frames.invert(found.frame))
        placed = frames.landmarks_in_crop(placed, *CROP)
        return replace(faces, landmarks=torch.cat([faces.landmarks, placed], 1))

    def _look(self, picture: Picture, finder: nn.Module) -> tuple[Pyramid, Detections]:
        pyramid = Pyramid(picture.grey()[None].to(self.model.device))
        return pyramid, finder(pyramid)[:1]
