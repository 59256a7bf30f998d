"""The prototypes: the photos and landmarks that the prior is fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vvtorch import frames
from vvtorch.data.sets import Record
from vvtorch.errors import DataError


@dataclass(frozen=True)
class Prototypes:
    """N photos of prototype people, with landmarks (N, POINTS, 3) in each photo's pixels."""

    root: Path
    records: list[Record]
    landmarks: Tensor

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, keep: Tensor) -> "Prototypes":
        """The photos that a boolean mask or an index tensor picks."""
        index = torch.arange(len(self))[keep]
        return Prototypes(self.root, [self.records[i] for i in index.tolist()], self.landmarks[index])

    @property
    def person(self) -> Tensor:
        """(N,): a number for each photo's person, counting from 0."""
        names = [f"{record.set}/{record.person}" for record in self.records]
        return torch.from_numpy(np.unique(names, return_inverse=True)[1])

    @property
    def pose(self) -> Tensor:
        """(N, 2): the yaw and pitch that each photo is labelled with, in degrees."""
        return torch.tensor([(record.yaw, record.pitch) for record in self.records], dtype=torch.float32)

    def twin(self) -> Tensor:
        """(POINTS,): each landmark's twin on the other side of the face, read off the mean frontal shape."""
        front = self[(self.pose == 0).all(1)].landmarks
        return frames.twins(frames.place(front, frames.invert(frames.frame_of(front))).mean(0))


def prototypes_among(root: Path, records: Sequence[Record], landmarks: Mapping[str, Tensor]) -> Prototypes:
    """The photos among `records` whose pose is known, and which have `landmarks`."""
    posed = [record for record in records if record.yaw is not None and record.file in landmarks]
    if not posed:
        raise DataError(f"{root}: no prototype's photo has landmarks; `vvtorch landmarks` writes them")
    return Prototypes(root, posed, torch.stack([landmarks[record.file] for record in posed]))
