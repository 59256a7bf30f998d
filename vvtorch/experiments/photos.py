"""The faces in a protocol's photos, found once for all the rows of a run."""

import random
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch import frames
from vvtorch.data.batches import Stack, of_one_size
from vvtorch.data.images import Picture, decode
from vvtorch.data.protocols import Protocol
from vvtorch.data.sets import Record, Take
from vvtorch.errors import DataError
from vvtorch.experiments.conditions import CONDITIONS
from vvtorch.faces import Detections, Faces
from vvtorch.model import Model
from vvtorch.nn.pyramid import CROP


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
        self.condition, self.seed, self.points = condition, seed, points or {}
        self._faces: dict[str, Faces] = {}

    def __call__(self, records: Sequence[Record]) -> tuple[Faces, Tensor]:
        """The faces that were found, and in which of the photos."""
        self._look_up(records)
        faces = [self._faces[record.file] for record in records]
        return Faces.cat(faces), faces[0].pose.new_tensor([len(face) for face in faces]).bool()

    def grid(self, protocol: Protocol, people: Sequence[str], takes: Sequence[Take]) -> tuple[Faces, list[str]]:
        """Faces (N, V), at their labelled poses, of the people who have one at every take; and who those are."""
        if not people:
            raise DataError(f"{protocol.name}: it has no prototypes, so a part that learns cannot run on it")
        records = {p: [protocol.photos[p, take] for take in takes if (p, take) in protocol.photos] for p in people}
        self._look_up([record for own in records.values() for record in own])
        found = {p: f[None] for p, own in records.items() if own and len(f := self(own)[0]) == len(takes)}
        if not found:
            needed = f"each of the {len(takes)} views that are needed"
            raise DataError(f"{protocol.name}: no prototype has a face at {needed}")
        faces = Faces.cat(list(found.values()))
        labels = faces.pose.new_tensor([take[:2] for take in takes]).expand_as(faces.pose)
        return replace(faces, pose=labels), list(found)

    def _look_up(self, records: Sequence[Record]) -> None:
        files = list(dict.fromkeys(record.file for record in records if record.file not in self._faces))
        self._faces.update(zip(files, self._find(files), strict=True))

    def _find(self, files: list[str]) -> Iterator[Faces]:
        """For each file, a batch of one face or of none."""
        pictures = (decode(self.root / file, colour=self.colour or self.condition != "clean") for file in files)
        done, shown = 0, pictures if self.condition == "clean" else self._spoilt(files, pictures)
        for stack, found in self._look(shown, self.finder):
            faces, places = stack.faces(found, colour=self.colour), found.photo.tolist()
            if self.points:
                placed = self._placed([files[done + place] for place in places], found)
                faces = replace(faces, landmarks=torch.cat([faces.landmarks, placed], 1))
            for place in range(len(stack.pictures)):
                yield faces[bisect_left(places, place) : bisect_right(places, place)]
            done += len(stack.pictures)

    def _spoilt(self, files: list[str], pictures: Iterable[Picture]) -> Iterator[Picture]:
        names = iter(files)
        for stack, found in self._look(pictures, self.model.finder):
            boxes = dict(zip(found.photo.tolist(), found.box.tolist(), strict=True))
            for place, picture in enumerate(stack.pictures):
                # Seeded by the file, so that a photo is spoilt alike in any order and by any process.
                random.seed(f"{self.seed} {next(names)}")
                image = CONDITIONS[self.condition](picture.image, boxes[place]) if place in boxes else picture.image
                yield decode(image, colour=self.colour)

    def _placed(self, files: list[str], found: Detections) -> Tensor:
        """(N, K, 3): those files' points, in the crops of their faces."""
        blank = 0 * next(iter(self.points.values()))
        placed = torch.stack([blank, *(self.points.get(file, blank) for file in files)])[1:, :, :2].to(found.landmarks)
        return frames.landmarks_in_crop(frames.place(F.pad(placed, (0, 1)), frames.invert(found.frame)), *CROP)

    def _look(self, pictures: Iterable[Picture], finder: nn.Module) -> Iterator[tuple[Stack, Detections]]:
        for group in of_one_size(pictures, lambda picture: picture.image.size, self.model.device):
            stack = Stack(group, self.model.device)
            yield stack, finder(stack.grey).largest()
