"""Which photos a command line's paths stand for, and whose they are."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from vvtorch.data.images import looks_like_image

_SUFFIXES = {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".pgm", ".ppm"}
_SUFFIXES |= {".pbm", ".pnm", ".heic", ".heif", ".avif", ".jp2"}
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}


def find_photos(paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each photo's name and path. Folders are searched to any depth, in order, skipping what is no photo.

    A photo is named by its file's stem or, inside a subfolder of a given folder, by that subfolder.
    """
    for path in paths:
        if Path(path).is_dir():
            yield from _walk(path, None, frozenset())
        else:
            yield _stem(path), path


def _walk(folder: str, name: str | None, above: frozenset[Path]) -> Iterator[tuple[str, str]]:
    real = Path(folder).resolve()
    if real in above:  # A link back to a folder that is being searched.
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield name or real.name, folder  # Reading it as a photo fails too, and reports why.
        return
    for entry in entries:
        if entry.name.startswith(".") or entry.name in _SYSTEM_FOLDERS:
            continue
        if entry.is_dir():
            yield from _walk(entry.path, name or entry.name, above | {real})
        elif Path(entry.name).suffix.lower() in _SUFFIXES or (entry.is_file() and looks_like_image(entry.path)):
            yield name or _stem(entry.name), entry.path


def _stem(path: str) -> str:
    """The file's name without its extension. In "J. R. Smith", with none, the dots are part of the name."""
    file = Path(path)
    extension = file.suffix[1:]
    return file.stem if extension.isascii() and extension.isalnum() and len(extension) <= 4 else file.name
