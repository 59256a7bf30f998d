"""What every synthesizer offers."""

from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from vvtorch.faces import Faces
from vvtorch.parts import Part


class Synthesizer(Part):
    """One view of each person in, virtual views out."""

    def fit(self, examples: Faces) -> Self:
        """Learn from N prototypes in V views each, of which the first is at the standard pose."""
        return self

    def forward(self, faces: Faces) -> Faces:
        """The views of N faces at the standard pose, cropped as the examples were. Fields lead with (N, V)."""
        raise NotImplementedError

    def held_out(self, prototypes: Faces) -> Faces:
        """The views of the prototypes themselves. A method that would just recall their photos leaves each one out."""
        return self(prototypes)


class RealView(Synthesizer):
    """The one view as it is. Once fitted, it carries the standard pose's label in place of its estimated pose."""

    standard: Tensor | None

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("standard", None)

    def fit(self, examples: Faces) -> Self:
        self.standard = examples.pose[0, 0]
        return self

    def forward(self, faces: Faces) -> Faces:
        return (faces if self.standard is None else replace(faces, pose=self.standard.expand_as(faces.pose)))[:, None]


def pose_grid(yaw: float = 30.0, pitch: float = 15.0, columns: int = 5, rows: int = 3) -> Tensor:
    """(rows × columns, 2): poses as a sheet shows them, each looking away from its middle."""
    return torch.cartesian_prod(torch.linspace(pitch, -pitch, rows), torch.linspace(yaw, -yaw, columns)).flip(1)
