"""The pages that open from disk. They have no script and fetch nothing, and the templates escape all users' text."""

import functools
import math
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from vvtorch.errors import OutputError
from vvtorch.files import replacing
from vvtorch.gallery.results import Identification, StoredPhoto

INDEX = "index.html"

_MARK = '<meta name="generator" content="vvtorch">'
"""Near the top of every page of ours. No other page is replaced."""
_CLOSE = 0.1
"""A face is doubtful if its `margin` is within this much of 0."""


class Tile(NamedTuple):
    """One crop on a page."""

    folder: str
    file: str
    photo: str
    """The absolute path of the photo that it came from."""
    answer: Identification


def margin(answer: Identification) -> float:
    """How far a score is past what it needed, as a share of the way from there to a perfect 1."""
    if answer.score is None or answer.threshold is None or not answer.threshold < 1:
        return -math.inf
    return (answer.score - answer.threshold) / (1 - answer.threshold) if answer.threshold > -math.inf else 1.0


def expect_replaceable(folder: Path) -> None:
    """Raise an `OutputError` if a folder has an `index.html` that we did not write."""
    page = folder / INDEX
    if page.is_file():
        with page.open("rb") as file:
            if _MARK.encode() in file.read(1000):
                return
    if os.path.lexists(page):
        raise OutputError(f"{page}: vvtorch did not make this file, and will not replace it; give another folder")


def write_sorted(
    folder: Path,
    gallery: Path,
    people: Mapping[str, Sequence[Tile]],
    groups: Mapping[str, Sequence[Tile]],
    photos: int,
    errors: Sequence[str],
) -> Path:
    """Write the page of a `sort`, and return its path."""
    named = [tile for tiles in people.values() for tile in tiles]
    unknown = [tile for tiles in groups.values() for tile in tiles]
    doubtful = [tile for tile in named if tile.answer.weaker or margin(tile.answer) < _CLOSE]
    nearly = [tile for tile in unknown if margin(tile.answer) > -_CLOSE]
    return _write(
        folder,
        "sorted.html",
        doubtful=sorted(doubtful, key=lambda tile: (not tile.answer.weaker, margin(tile.answer))),
        nearly=sorted(nearly, key=lambda tile: -margin(tile.answer)),
        people=people,
        groups={name: tiles for name, tiles in groups.items() if len(tiles) > 1},
        singles=[tiles[0] for tiles in groups.values() if len(tiles) == 1],
        faces=len(named) + len(unknown),
        photos=photos,
        errors=errors,
        command=shlex.join(["vvtorch", "enroll", str(gallery), str(folder / "unknown-001"), "--name", "Their Name"]),
    )


def write_stored(folder: Path, gallery: Path, photos: Sequence[tuple[StoredPhoto, str | None]]) -> Path:
    """Write the page of a gallery's photos, each given with its crop in base 64, and return its path."""
    people: dict[str, list[tuple[StoredPhoto, str | None]]] = {}
    for photo, crop in photos:
        people.setdefault(photo.name, []).append((photo, crop))
    by_id = {photo.id: (photo, crop) for photo, crop in photos}
    return _write(folder, "stored.html", gallery=gallery, people=people, by_id=by_id)


def _write(folder: Path, template: str, **values: Any) -> Path:
    expect_replaceable(folder)
    loader = jinja2.PackageLoader("vvtorch.archive")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"link": _Links(folder.resolve()), "quoted": _quoted, "basename": os.path.basename}
    text = environment.get_template(template).render(**values)
    with replacing(folder / INDEX, 0o600) as draft:
        draft.write_text(text, "utf-8", errors="replace")
    return folder / INDEX


class _Links:
    """Addresses of files. They are relative to the page's folder, so that it can be moved along with the photos."""

    def __init__(self, start: Path) -> None:
        self._start = start
        self._of_folder = functools.cache(self._address)

    def __call__(self, path: str | os.PathLike[str]) -> str:
        folder, name = os.path.split(path)
        return f"{self._of_folder(folder)}/{_quoted(name)}"

    def _address(self, folder: str) -> str:
        if Path(folder).anchor != self._start.anchor:  # Another drive.
            return Path(folder).absolute().as_uri()
        return "/".join(map(_quoted, Path(os.path.relpath(folder, self._start)).parts)) or "."


def _quoted(name: str) -> str:
    """A file's name as one step of an address."""
    return jinja2.utils.url_quote(os.fsencode(name))
