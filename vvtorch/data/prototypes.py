"""The prototypes: the photos and landmarks that everything in a model is fitted on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vvtorch import frames
from vvtorch.data.points import read_points
from vvtorch.data.sets import Record, read_set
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
    def studio(self) -> Tensor:
        """(N,): a number for each photo's set, counting from 0."""
        return torch.from_numpy(np.unique([record.set for record in self.records], return_inverse=True)[1])

    @property
    def usual(self) -> Tensor:
        """(N,): which photos are within ±45° of yaw and ±30° of pitch."""
        return (self.pose.abs() <= torch.tensor([45, 30])).all(1)

    @property
    def pose(self) -> Tensor:
        """(N, 2): the yaw and pitch that each photo is labelled with, in degrees."""
        return torch.tensor([(record.yaw, record.pitch) for record in self.records], dtype=torch.float32)

    def twin(self) -> Tensor:
        """(POINTS,): each landmark's twin on the other side of the face, read off the mean frontal shape."""
        front = self[(self.pose == 0).all(1)].landmarks
        shape = frames.place(front, frames.invert(frames.frame_of(front))).mean(0)
        distance = torch.cdist(shape, shape * torch.tensor([-1.0, 1, 1]))
        twin = [-1] * len(shape)
        for pair in distance.flatten().argsort().tolist():
            one, other = divmod(pair, len(shape))
            if twin[one] < 0 and twin[other] < 0:
                twin[one], twin[other] = other, one
        return torch.tensor(twin)


def read_prototypes(root: Path, sets: tuple[str, ...] = ("london", "pointing04")) -> Prototypes:
    """Every prototype photo of the given sets that has landmarks."""
    records = [record for name in sets for record in read_set(root, name) if record.prototype]
    landmarks = read_points(root / "landmarks.npz")
    records = [record for record in records if record.file in landmarks]
    if not records:
        raise DataError(f"{root / 'landmarks.npz'}: it covers none of the prototypes' photos")
    return Prototypes(root, records, torch.stack([landmarks[record.file] for record in records]))
