"""What configs refer to that is no plain class."""

import functools
from pathlib import Path

from torch import nn

from vvtorch.data.points import read_lines
from vvtorch.errors import UsageError
from vvtorch.frames import POINTS
from vvtorch.loading import load_model

load = functools.lru_cache(1)(load_model)
"""One run's rows share their model."""


def part_of(model: str | None, name: str) -> nn.Module:
    """A submodule of a model file's, or of the shipped model."""
    return load(model).get_submodule(name)


def placed_lines(faces: str, points: str | None) -> list[list[int]]:
    """The segments of a file of points. Its points follow the finder's landmarks in each face."""
    if not points:
        raise UsageError("correspondence=placed needs points=FILE, an .npz under `faces`")
    return [[POINTS + end for end in line] for line in read_lines(Path(faces, points))]
