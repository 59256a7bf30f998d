"""Test people's pictures, each with the place where its subject should be found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from vvtorch import frames
from vvtorch.data.points import read_points
from vvtorch.data.protocols import read_protocol
from vvtorch.data.sets import Record, read_set
from vvtorch.experiments.conditions import spoil
from vvtorch.training.finder.train import kept_portraits

_CHEEKS = [50, 280, 117, 346]
_CROWD, _CELL, _FACE = (1632, 1224), 48, 20
"""In pixels: a crowd's picture, the square that each head gets, and its face."""


@dataclass(frozen=True)
class Case:
    """A face counts as found if a detection's centre is within `reach` pixels of `centre`."""

    picture: Image.Image
    centre: tuple[float, float]
    reach: float
    yaw: float = 0
    landmarks: Tensor | None = None

    def nearest(self, centres: np.ndarray) -> int | None:
        """Which of the detections (N, 2) is the subject, if any is."""
        distances = np.linalg.norm(centres - self.centre, axis=1)
        return int(distances.argmin()) if (distances < self.reach).any() else None

    def skin(self) -> float:
        """The grey level of the cheeks."""
        assert self.landmarks is not None
        x, y = self.landmarks[_CHEEKS, :2].round().long().T.numpy()
        return float(np.median(np.asarray(self.picture.convert("L"))[y, x]))


def cases(faces: Path) -> Iterator[tuple[str, list[Case]]]:
    """Each row's name and pictures. `landmarks.npz` must cover London."""
    labels = read_points(faces / "landmarks.npz")

    def central(records: Sequence[Record], reach: float) -> list[Case]:
        """These sets have their subject within that share of the picture from its middle."""
        pictures = [Image.open(faces / record.file).convert("RGB") for record in records]
        return [
            Case(
                picture,
                (picture.width / 2, picture.height / 2),
                reach * max(picture.size),
                record.yaw or 0,
                labels.get(record.file),
            )
            for picture, record in zip(pictures, records, strict=True)
        ]

    lfw = read_protocol(faces, "lfw-100").probes + read_protocol(faces, "lfw-pairs").enrolled
    london = read_protocol(faces, "london").probes
    yield "LFW", central(list(dict.fromkeys(lfw)), 0.15)
    yield "CFP frontal", central(read_protocol(faces, "cfp-frontal").probes, 0.3)
    yield "CFP profiles", central(read_protocol(faces, "cfp-profile").probes, 0.45)
    yield "London profiles", central(read_protocol(faces, "london-profile").probes, 0.4)
    yield "Portraits", central(kept_portraits(read_set(faces, "portraits")), 0.35)
    yield "ORL", central(read_protocol(faces, "orl").probes, 0.3)
    masked, turned = [], []
    for number, case in enumerate(central(london, 0.25)):
        assert case.landmarks is not None
        masked.append(Case(spoil(case.picture, case.landmarks.numpy(), "masked", str(number)), case.centre, case.reach))
        turned.append(Case(case.picture.rotate(90 * (1 + number % 3)), case.centre, case.reach))
    yield "London, masked", masked
    yield "London, turned by quarters", turned


def crowd(sources: Sequence[Case]) -> tuple[Image.Image, list[Case]]:
    """One picture of many small heads, and the place of each."""
    picture = Image.new("RGB", _CROWD, "grey")
    corners = [(x, y) for y in range(0, _CROWD[1] - _CELL + 1, _CELL) for x in range(0, _CROWD[0] - _CELL + 1, _CELL)]
    labelled = [(case.picture, frames.frame_of(case.landmarks)) for case in sources if case.landmarks is not None]
    places = []
    for (left, top), (source, frame) in zip(corners, labelled, strict=False):
        x, y, size, _ = frame.tolist()
        half = size * _CELL / _FACE / 2
        picture.paste(source.crop((x - half, y - half, x + half, y + half)).resize((_CELL, _CELL)), (left, top))
        places.append(Case(picture, (left + _CELL / 2, top + _CELL / 2), _FACE / 2))
    return picture, places
