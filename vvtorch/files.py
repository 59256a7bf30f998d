"""Writing files: whole or not at all, and under names that users' text cannot lead astray."""

import contextlib
import itertools
import os
import secrets
import shutil
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import pathvalidate

_LONGEST_NAME = 120
"""In bytes. File systems allow 255, and Windows little more for a whole path."""


@contextlib.contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """Give a hidden file to write, which takes the place of `path` if the block ends well.

    Args:
        path: The file to make or replace. One that is there keeps its permissions.
        mode: The permissions of a new file, before the umask.
    """
    draft = path.with_name(f".draft-{secrets.token_hex(6)}{path.suffix}")
    try:
        draft.touch(mode, exist_ok=False)
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def safe_name(text: str) -> str:
    """Users' text as one visible file name that Linux, macOS and Windows all accept."""
    text = text.encode(errors="replace").decode()
    name = pathvalidate.sanitize_filename(text, "_", "universal", _LONGEST_NAME, fs_encoding="utf-8")
    name = name.rstrip(". ")  # Cutting a name short can leave these at its end, where Windows drops them.
    return "_" + name[1:] if name.startswith(".") or not name else name


def folded(name: str) -> str:
    """What two file names share if macOS or Windows takes them for one."""
    return unicodedata.normalize("NFC", name).casefold()


class DistinctNames:
    """Hands out file names that no file system takes for each other, or for one that is `taken`."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(map(folded, taken))
        self._next_number: dict[str, int] = {}

    def claim(self, stem: str, suffix: str = "") -> str:
        """`stem` and `suffix` if that is free, or else with the first free number between them, as in `ada (2).jpg`."""
        wanted = folded(stem + suffix)
        for number in itertools.count(self._next_number.get(wanted, 1)):
            name = stem + suffix if number == 1 else f"{stem} ({number}){suffix}"
            if folded(name) not in self._taken:
                break
        self._taken.add(folded(name))
        self._next_number[wanted] = number + 1
        return name
