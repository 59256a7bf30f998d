"""A user's own prototypes: a folder of photos, with a `prototypes.csv` of who is in each and at what pose."""

import csv
import io
import unicodedata
from pathlib import Path

import torch

from vvtorch.data.images import read_grey
from vvtorch.data.prototypes import Prototypes
from vvtorch.data.sets import Record
from vvtorch.errors import DataError
from vvtorch.nn.finder import Finder
from vvtorch.nn.pyramid import Pyramid

FEWEST_PEOPLE = 9
"""A third of them are held out to set the threshold on."""
_COLUMNS = "file", "person", "yaw", "pitch"


@torch.no_grad()
def read_own(root: Path, finder: Finder) -> Prototypes:
    """The photos that the table lists, with `finder`'s landmarks for the largest face in each."""
    table, records = root / "prototypes.csv", _records(root / "prototypes.csv")
    people = {record.person for record in records}
    if len(people) < FEWEST_PEOPLE:
        raise DataError(f"{table}: it lists {len(people)} people; expected at least {FEWEST_PEOPLE}")
    for frontal, need in ((True, "a neutral photo at yaw 0 and pitch 0"), (False, "a second view")):
        if lacking := people - {record.person for record in records if (record.take == (0, 0, "neutral")) == frontal}:
            raise DataError(f"{table}: {min(lacking)} lacks {need}")
    photos = (Pyramid(read_grey(root / record.file)[None].to(finder.landmarker.mean.device)) for record in records)
    found = [finder(photo).landmarks[:1].cpu() for photo in photos]
    if faceless := [record.file for record, landmarks in zip(records, found, strict=True) if not len(landmarks)]:
        raise DataError(f"{table}: no face found in {', '.join(faceless)}")
    return Prototypes(root, records, torch.cat(found))


def _records(table: Path) -> list[Record]:
    try:
        text = table.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise DataError(f"{table}: {getattr(error, 'strerror', 'not UTF-8; save it as CSV UTF-8')}") from None
    # Spreadsheets separate with semicolons where the decimal mark is a comma.
    reader = csv.DictReader(io.StringIO(text), delimiter=max(",;\t", key=text.partition("\n")[0].count), restval="")
    reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or ()]
    if lacking := [name for name in _COLUMNS if name not in reader.fieldnames]:
        raise DataError(f"{table}: its first line names no column {lacking[0]!r}; expected {', '.join(_COLUMNS)}")
    rows = ({key: value.strip() for key, value in cells.items() if key} for cells in reader)
    return [_record(row, f"{table}, line {reader.line_num}") for row in rows if any(row.values())]


def _record(row: dict[str, str], where: str) -> Record:
    def degrees(column: str) -> int:
        try:
            return round(float(row[column].replace(",", ".").replace("−", "-").removesuffix("°")))
        except (ValueError, OverflowError):
            raise DataError(f"{where}: {column} is {row[column]!r}; expected degrees, such as -30") from None

    if empty := [column for column in _COLUMNS if not row[column]]:
        raise DataError(f"{where}: it gives no {empty[0]}")
    person, expression = unicodedata.normalize("NFC", row["person"]), row.get("expression") or "neutral"
    return Record(row["file"], "own", person, True, 1, degrees("yaw"), degrees("pitch"), expression.lower())
