"""Text for people and for programs. Names and paths are users' text, and must stay text."""

import csv
import io
import json
import math
import sys
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

Line = dict[str, Any]
"""One result, with the keys that `identify --json` prints."""


def printable(text: str) -> str:
    """Escape what would drive a terminal, break a line, or fail to encode."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def say(message: str) -> None:
    """Print a one-line message on stderr."""
    print(printable(message), file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    """Such as "1 photo" and "2 photos"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def padded(text: str, width: int) -> str:
    """Printable text, padded to `width` terminal columns."""
    text = printable(text)
    columns = sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
    return text + " " * (width - columns)


def as_json(line: Line) -> str:
    """One line of JSON Lines. JSON has no infinity, so a score that nothing could reach is null."""
    return json.dumps({key: _finite(value) for key, value in line.items()})


def _finite(value: object) -> object:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def table(file_width: int, name_width: int) -> tuple[str, Callable[[Line], str]]:
    """A heading, and the function that formats each line beneath it."""
    digits = {"score": 2, "needed": 2, "yaw": 0, "pitch": 0}

    def row(file: str, name: str, numbers: Iterable[str], others: str) -> str:
        cells = padded(file, file_width), padded(name, name_width), *(f"{number:>6}" for number in numbers)
        return "  ".join([*cells, printable(others)]).rstrip()

    def format_line(line: Line) -> str:
        name = line["name"] or f"({line['status'].replace('_', ' ')})"
        name += " (weaker)" * line["weaker"]
        file = line["file"] + (f", page {line['page']}" if line["page"] > 1 else "")
        numbers = ("" if line[key] is None else f"{line[key]:z.{places}f}" for key, places in digits.items())
        others = ", ".join(f"{c['name']} {c['score']:z.2f}" for c in line["candidates"] if c["name"] != line["name"])
        return row(file, name, numbers, others)

    return row("file", "name", digits, "other candidates"), format_line


def spreadsheet() -> tuple[str, Callable[[Line], str]]:
    """The same for CSV. The byte-order mark makes Excel read it as UTF-8."""

    def row(*cells: object) -> str:
        text = io.StringIO()
        csv.writer(text, lineterminator="").writerow([_inert(c) if isinstance(c, str) else c for c in cells])
        return text.getvalue()

    def format_line(line: Line) -> str:
        best = line["candidates"][0]["name"] if line["candidates"] else None
        cells = [line[key] for key in ("file", "status", "name", "score")]
        box = line["box"] or [None] * 4
        return row(*cells, best, line["yaw"], line["pitch"], *box, *(_finite(line[key]) for key in last))

    last = "needed", "face", "page", "weaker", "reason"
    heading = row("file", "status", "name", "score", "closest", "yaw", "pitch", "x0", "y0", "x1", "y1", *last)
    return "\ufeff" + heading, format_line


def _inert(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
