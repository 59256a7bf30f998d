"""Readers of the three public face sets, in their publishers' folder layouts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vvtorch.errors import DataError

Take = tuple[int, int, str]

LONDON_PROTOTYPES = 40
_LONDON_YAW = {"front": 0, "left_3quarter": 40, "right_3quarter": -40, "left_profile": 90, "right_profile": -90}
_POINTING_NAME = re.compile(r"person(\d\d)(\d)\d\d([+-]\d+)([+-]\d+)\.jpg")


@dataclass(frozen=True)
class Record:
    """One photo of a set. Positive yaw turns the nose to the picture's left; positive pitch looks up."""

    file: str
    """Relative to the folder that holds the sets."""
    set: str
    person: str
    prototype: bool
    series: int | None = None
    yaw: int | None = None
    pitch: int | None = None
    expression: str | None = None

    @property
    def take(self) -> Take:
        """Yaw, pitch and expression. An unlabelled photo counts as frontal and neutral."""
        return self.yaw or 0, self.pitch or 0, self.expression or "neutral"


def _london(root: Path) -> Iterator[Record]:
    people = sorted(path.name[:3] for path in root.glob("london/neutral_front/[0-9]*.jpg"))
    order = np.random.default_rng(0).permutation(len(people))
    prototypes = {people[index] for index in order[:LONDON_PROTOTYPES]}
    for path in sorted(root.glob("london/*_*/[0-9]*.jpg")):
        expression, view = path.parent.name.split("_", 1)
        person, file = path.name[:3], path.relative_to(root).as_posix()
        yield Record(file, "london", person, person in prototypes, 1, _LONDON_YAW[view], 0, expression)


def _pointing(root: Path) -> Iterator[Record]:
    for path in sorted(root.glob("pointing04/Person*/*.jpg")):
        if match := _POINTING_NAME.fullmatch(path.name):
            person, series, tilt, pan = match.groups()
            file, odd = path.relative_to(root).as_posix(), int(person) % 2 == 1
            yield Record(file, "pointing04", person, odd, int(series), int(pan), int(tilt), "neutral")


def _orl(root: Path) -> Iterator[Record]:
    for path in sorted(root.glob("orl/s*/[0-9]*.pgm")):
        yield Record(path.relative_to(root).as_posix(), "orl", path.parent.name, prototype=False)


def read_set(root: Path, name: str) -> list[Record]:
    """Every photo of `london`, `pointing04` or `orl`, which is a folder of that name under `root`."""
    records = list({"london": _london, "pointing04": _pointing, "orl": _orl}[name](root))
    if not records:
        raise DataError(f"{root / name}: no photos in the layout of the {name} set")
    return records
