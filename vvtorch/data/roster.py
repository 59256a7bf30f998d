"""A roster: a spreadsheet of who is in which photo."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from vvtorch.data.tables import Row, locate, read_table
from vvtorch.errors import DataError, VVTorchError
from vvtorch.names import clean_name, name_key

_COLUMNS = {
    "name": ["full name", "name", "person", "first name", "given name", "forename"],
    "surname": ["last name", "surname", "family name"],
    "file": ["file", "filename", "file name", "photo", "image", "picture", "path"],
    "face": ["face", "face number", "face no", "face no.", "face #"],
    "page": ["page", "page number", "page no", "page no.", "page #"],
}
_WHOLE_NUMBER = re.compile(r"'?\+?0*([1-9]\d{0,8})([.,]0+)?")
"""As spreadsheets write them: 2, 02, 2.0 or 2,00."""


class Entry(NamedTuple):
    """One line of a roster, as `Gallery.enroll_many` takes it."""

    name: str
    photo: Path
    face: int | None
    page: int | None


def read_roster(path: str | Path, folder: str | Path | None = None) -> tuple[list[Entry], list[DataError]]:
    """Read a CSV file with the columns `name` and `file`, and maybe `face` and `page`.

    Args:
        path: The file. `first name` and `last name` can stand for `name`, and `photo` for `file`.
        folder: Where its photos' paths start from. By default, the file's own folder.

    Returns:
        The lines that can be used, and an error for each of the others.

    Raises:
        DataError: The file as a whole cannot be read, or lists nobody.
    """
    path = Path(path)
    rows = read_table(path, _COLUMNS, ("name", "file"))
    if not rows:
        raise DataError(f"{path}: it lists nobody")
    entries, errors = {}, []
    for row in rows:
        try:
            entries[row.where] = _entry(row, Path(folder or path.parent))
        except VVTorchError as error:
            errors.append(DataError(f"{row.where}: {error}"))

    names_of: dict[tuple[Path, int, int], set[str]] = defaultdict(set)
    for entry in entries.values():
        names_of[_face_of(entry)].add(name_key(entry.name))
    usable = []
    for where, entry in entries.items():
        if len(names_of[_face_of(entry)]) == 1:
            usable.append(entry)
        else:
            cause = f"another line gives the same face of {entry.photo} another name; number each in a column 'face'"
            errors.append(DataError(f"{where}: {cause}"))
    return usable, errors


def _entry(row: Row, folder: Path) -> Entry:
    name, surname = row.cells["name"], row.cells["surname"]
    if not f" {name_key(name)} ".replace(",", " ").count(f" {name_key(surname)} "):
        name = f"{name} {surname}"
    if not name.strip() or not row.cells["file"]:
        raise DataError(f"it gives no {'file' if name.strip() else 'name'}")
    name = clean_name(" ".join(name.split()))  # A cell can be wrapped over several lines.
    return Entry(name, locate(row.cells["file"], folder), _number(row, "face"), _number(row, "page"))


def _number(row: Row, column: str) -> int | None:
    text = row.cells[column]
    if not text:
        return None
    if match := _WHOLE_NUMBER.fullmatch(text):
        return int(match[1])
    raise DataError(f"{column} is {text!r}; expected a whole number from 1, or an empty cell")


def _face_of(entry: Entry) -> tuple[Path, int, int]:
    return entry.photo, entry.page or 1, entry.face or 1
