"""Who is in which row of a gallery, held in memory.

The file has no index of names. An index would leave erased names behind, and damage to it would hide people.
"""

import zlib
from collections.abc import Iterable
from typing import NamedTuple

from vvtorch.names import is_control, name_key

_BUCKETS = 4096
"""Enough to tell a damaged name, and too few to tell from a stale copy of the number who was there."""


class Entry(NamedTuple):
    """What the directory knows of one photo."""

    name: str
    """Its person's name, in the spelling that was enrolled first."""
    stored_name: str
    """The name as this row has it."""
    bucket: int
    checksum: int


def bucket_of(name: str) -> int:
    """A short check on a name."""
    return zlib.crc32(name.encode()) % _BUCKETS


class Directory:
    """The photos by id and by person.

    Args:
        rows: Each photo's id, stored name, bucket and checksum, oldest first.
    """

    def __init__(self, rows: Iterable[tuple[int, str, int, int]] = ()) -> None:
        self.entries: dict[int, Entry] = {}
        self._people: dict[str, list[int]] = {}
        for row in rows:
            self.add(*row)

    def add(self, photo: int, stored_name: str, bucket: int, checksum: int) -> None:
        """Note a row."""
        shown = _typeable(stored_name)
        self.entries[photo] = Entry(self.spelling(shown), stored_name, bucket, checksum)
        self._people.setdefault(name_key(shown), []).append(photo)

    def drop(self, photo: int) -> None:
        """Forget a row."""
        self._people[name_key(self.entries.pop(photo).name)].remove(photo)

    def photos_of(self, name: str) -> list[int]:
        """The ids of a person's photos, by any spelling of their name."""
        return list(self._people.get(name_key(name), ()))

    def once_called(self, name: str) -> list[int]:
        """The ids of the photos whose name is damaged, and was this one."""
        bucket = bucket_of(name)
        entries = self.entries.items()
        return [photo for photo, entry in entries if entry.bucket == bucket != bucket_of(entry.stored_name)]

    def spelling(self, name: str) -> str:
        """The spelling of a name that is in use, or else the name itself."""
        photos = self._people.get(name_key(name))
        return self.entries[photos[0]].name if photos else name


def _typeable(name: str) -> str:
    """Damage can leave a name that nobody could type to remove it."""
    if not name.isprintable():
        name = "".join("?" if is_control(letter) else letter for letter in name)
    return name.replace("\ufffd", "?") if name_key(name) else "?"
