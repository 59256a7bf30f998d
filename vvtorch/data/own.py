"""A user's own prototypes: a folder of photos, with a `prototypes.csv` of who is in each and at what pose."""

import os
import re
from pathlib import Path

import torch

from vvtorch.data.images import read_grey
from vvtorch.data.prototypes import Prototypes
from vvtorch.data.sets import Record
from vvtorch.data.tables import Row, locate, read_table
from vvtorch.errors import DataError
from vvtorch.names import name_key
from vvtorch.nn.finding.base import FaceFinder
from vvtorch.nn.pyramid import Pyramid

FEWEST_PEOPLE = 9
"""A third of them are held out to set the threshold on."""

_REQUIRED = "file", "person", "yaw", "pitch"
_COLUMNS = {key: [key] for key in (*_REQUIRED, "expression")}
_STANDARD = 0, 0, "neutral"
"""The yaw, pitch and expression of the view that every prototype needs."""
_MOST_DEGREES = 90


@torch.no_grad()
def read_own(root: Path, finder: FaceFinder) -> Prototypes:
    """Read the photos that `root`'s table lists.

    Args:
        root: The folder that holds `prototypes.csv`.
        finder: It gives the landmarks of the largest face in each photo.

    Raises:
        DataError: The table is unreadable or incomplete, or a photo has no face.
    """
    table = root / "prototypes.csv"
    records = read_records(table)
    _expect_enough(records, table)
    device = next(finder.buffers()).device
    landmarks, faceless = [], []
    for record in records:
        found = finder(Pyramid(read_grey(root / record.file)[None].to(device)))
        landmarks.append(found.landmarks[:1].cpu())
        if not len(found):
            faceless.append(record.file)
    if faceless:
        raise DataError(f"{table}: no face found in {', '.join(faceless)}")
    return Prototypes(root, records, torch.cat(landmarks))


def read_records(table: Path) -> list[Record]:
    """The lines of a `prototypes.csv`. Each person keeps the first spelling of their name."""
    spellings: dict[str, str] = {}
    records = []
    for row in read_table(table, _COLUMNS, _REQUIRED):
        cells = row.cells
        if empty := [column for column in _REQUIRED if not cells[column]]:
            raise DataError(f"{row.where}: it gives no {empty[0]}")
        file = os.path.relpath(locate(cells["file"], table.parent), table.parent)
        person = spellings.setdefault(name_key(cells["person"]), " ".join(cells["person"].split()))
        yaw, pitch = _degrees(row, "yaw"), _degrees(row, "pitch")
        expression = name_key(cells["expression"]).rstrip(".") or "neutral"
        records.append(Record(file, "own", person, True, 1, yaw, pitch, expression))
    return records


def _degrees(row: Row, column: str) -> int:
    text = re.sub("[−–]", "-", row.cells[column]).replace(",", ".").removesuffix("°")
    try:
        if abs(float(text)) <= _MOST_DEGREES:
            return round(float(text))
    except ValueError:
        pass
    raise DataError(f"{row.where}: {column} is {row.cells[column]!r}; expected degrees from -90 to 90, such as -30")


def _expect_enough(records: list[Record], table: Path) -> None:
    people = {record.person for record in records}
    if len(people) < FEWEST_PEOPLE:
        raise DataError(f"{table}: it lists {len(people)} people; expected at least {FEWEST_PEOPLE}")
    if lacking := people - {record.person for record in records if record.take == _STANDARD}:
        raise DataError(f"{table}: {min(lacking)} lacks a neutral photo at yaw 0 and pitch 0")
    if lacking := people - {record.person for record in records if record.take != _STANDARD}:
        raise DataError(f"{table}: {min(lacking)} lacks a second view")
