"""Tables of photos, as spreadsheets save them."""

import csv
import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from vvtorch.errors import DataError
from vvtorch.files import folded
from vvtorch.names import name_key

_DELIMITERS = ",;\t|"
"""Spreadsheets separate with semicolons where the decimal mark is a comma, and with tabs in "Unicode text"."""
_UTF_16_MARKS = b"\xff\xfe", b"\xfe\xff"


@dataclass(frozen=True)
class Row:
    """One line of a table."""

    cells: dict[str, str]
    """Each column's trimmed text. That of an optional column which the table lacks is empty."""
    where: str
    """How a message refers to the line."""


def read_table(path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str]) -> list[Row]:
    """Read a CSV file. Titles above the heading, empty lines and other columns are passed over.

    Args:
        path: The file, in UTF-8 or, with a byte-order mark, UTF-16.
        columns: Each column's key, and the headings that it may have, best first. Case does not count.
        required: The keys of the columns that the table must have.

    Raises:
        DataError: It names the file, and the line if one is at fault.
    """
    text = _read_text(path)
    lacking = list(required)
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error as error:
            raise DataError(f"{path}, line {reader.line_num}: {error}") from None
        for start, (_, heading) in enumerate(lines):
            places = _places(path, heading, columns)
            lacking = min(lacking, [key for key in required if key not in places], key=len)
            if not lacking:
                body = [(number, cells) for number, cells in lines[start + 1 :] if any(cells) and cells != heading]
                return [_row(f"{path}, line {number}", cells, heading, places, columns) for number, cells in body]
    raise DataError(f"{path}: its first line names no column {lacking[0]!r}; expected {', '.join(required)}")


def locate(cell: str, folder: Path) -> Path:
    """The file that a table in `folder` means, even if the table was typed on Windows or a Mac.

    Those ignore case and the composition of accents, and Windows separates with backslashes and hides extensions.
    """
    exact = folder / cell
    if os.path.lexists(exact):
        return exact
    path = folder
    for part in Path(cell.strip('"').replace("\\", "/")).parts:
        if not os.path.lexists(path / part) and os.path.isdir(path):  # noqa: PTH112 - Path's raises on a long name.
            names = os.listdir(path)  # noqa: PTH208 - only the names are wanted
            alike = [name for name in names if folded(name) == folded(part)]
            alike = alike or [name for name in names if folded(Path(name).stem) == folded(part)]
            part = alike[0] if len(alike) == 1 else part
        path = path / part
    return path


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        return data.decode("utf-16" if data.startswith(_UTF_16_MARKS) else "utf-8-sig")
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:  # A guess at the code page would misspell names without a word.
        raise DataError(f"{path}: not text in UTF-8; save it from the spreadsheet as 'CSV UTF-8'") from None


def _places(path: Path, heading: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """Where in a line each column is, if that line is the heading."""
    titles = [name_key(cell.replace("_", " ")).rstrip(":") for cell in heading]
    places = {}
    for key, accepted in columns.items():
        if title := next((title for title in accepted if title in titles), None):
            if titles.count(title) > 1:
                raise DataError(f"{path}: two columns are called {title!r}")
            places[key] = titles.index(title)
    return places


def _row(
    where: str, cells: list[str], heading: list[str], places: dict[str, int], columns: Mapping[str, Sequence[str]]
) -> Row:
    if any(cells[len(heading) :]):
        raise DataError(f"{where}: it has more cells than the heading; put quotes around text that holds a separator")
    cells = cells + [""] * len(heading)
    return Row({key: cells[places[key]] if key in places else "" for key in columns}, where)
