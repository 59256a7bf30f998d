"""What `sort` has done so far, in a hidden SQLite file in its folder. It can be deleted, at the cost of a whole run."""

import contextlib
import json
import os
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from vvtorch.errors import OutputError

FILE = ".vvtorch-sort.db"

_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA foreign_keys = ON;
PRAGMA secure_delete = ON;
PRAGMA trusted_schema = OFF;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS photos (path BLOB PRIMARY KEY, stamp TEXT, errors TEXT, too_small INTEGER);
CREATE TABLE IF NOT EXISTS faces (
    id INTEGER PRIMARY KEY AUTOINCREMENT, photo BLOB REFERENCES photos ON DELETE CASCADE,
    file BLOB, page INTEGER, number INTEGER, flaw TEXT, vector BLOB);
CREATE INDEX IF NOT EXISTS faces_by_photo ON faces (photo);
CREATE TABLE IF NOT EXISTS crops (face INTEGER PRIMARY KEY REFERENCES faces ON DELETE CASCADE, crc INTEGER, jpeg BLOB);
CREATE TABLE IF NOT EXISTS placed (folder BLOB, file BLOB, crc INTEGER, PRIMARY KEY (folder, file));
CREATE TABLE IF NOT EXISTS groups (key TEXT, faces TEXT);
COMMIT;
"""

Place = tuple[str, str]
"""A crop's folder and file name."""


class Crop(NamedTuple):
    """One face, cut out of its photo."""

    photo: str
    """The photo's absolute path."""
    file: str
    """The crop's file name, which no other has."""
    page: int
    number: int
    flaw: str | None
    """Why it cannot be judged, if it cannot."""
    vector: bytes


class Seen(NamedTuple):
    """One photo that has been looked at."""

    path: str
    stamp: str
    """Changes when the file or the model does."""
    errors: list[str]
    too_small: int
    """How many of its faces were too small to keep."""


class Ledger:
    """The photos that were looked at, their faces, and the files that were written. Each method is all or nothing."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def photos(self) -> dict[str, Seen]:
        """Every photo, by its path."""
        rows = self._db.execute("SELECT * FROM photos")
        seen = (Seen(os.fsdecode(path), stamp, json.loads(errors), small) for path, stamp, errors, small in rows)
        return {photo.path: photo for photo in seen}

    def crops(self) -> dict[int, Crop]:
        """Every face, by an id that is never used twice, in the order of the photos' paths."""
        rows = self._db.execute("SELECT * FROM faces").fetchall()
        rows.sort(key=lambda row: (row[1], row[0]))
        return {face: Crop(os.fsdecode(photo), os.fsdecode(file), *rest) for face, photo, file, *rest in rows}

    def jpeg(self, face: int) -> bytes:
        """A face's picture file."""
        return self._db.execute("SELECT jpeg FROM crops WHERE face = ?", (face,)).fetchone()[0]

    def add(self, photos: Iterable[tuple[Seen, list[tuple[Crop, bytes]]]]) -> None:
        """Note photos, each with its faces and their picture files."""
        with self._db as db:
            for seen, crops in photos:
                path = os.fsencode(seen.path)
                row = path, seen.stamp, json.dumps(seen.errors), seen.too_small
                db.execute("INSERT INTO photos VALUES (?, ?, ?, ?)", row)
                for (_, file, *rest), jpeg in crops:
                    face = db.execute(
                        "INSERT INTO faces VALUES (NULL, ?, ?, ?, ?, ?, ?)", (path, os.fsencode(file), *rest)
                    )
                    db.execute("INSERT INTO crops VALUES (?, ?, ?)", (face.lastrowid, zlib.crc32(jpeg), jpeg))

    def forget(self, paths: Iterable[str]) -> None:
        """Forget photos and their faces."""
        with self._db as db:
            db.executemany("DELETE FROM photos WHERE path = ?", ((os.fsencode(path),) for path in paths))

    def placed(self) -> dict[Place, int]:
        """Each crop that was written or was about to be, with the CRC-32 that shows whether it is still ours."""
        rows = self._db.execute("SELECT * FROM placed")
        return {(os.fsdecode(folder), os.fsdecode(file)): crc for folder, file, crc in rows}

    def move(self, removed: Iterable[Place], coming: Mapping[Place, int]) -> None:
        """Note the files that have been removed, and where faces are about to be written."""
        with self._db as db:
            db.executemany("DELETE FROM placed WHERE folder = ? AND file = ?", map(_encoded, removed))
            query = "INSERT INTO placed SELECT ?, ?, crc FROM crops WHERE face = ?"
            db.executemany(query, ((*_encoded(place), face) for place, face in coming.items()))

    def groups(self, key: str) -> list[list[int]] | None:
        """The groups that were last kept, if that was under this key."""
        row = self._db.execute("SELECT faces FROM groups WHERE key = ?", (key,)).fetchone()
        return row and json.loads(row[0])

    def keep_groups(self, key: str, groups: Sequence[Sequence[int]]) -> None:
        """Keep groups of faces' ids, under a key that stands for all that they depend on."""
        with self._db as db:
            db.execute("DELETE FROM groups")
            db.execute("INSERT INTO groups VALUES (?, ?)", (key, json.dumps(groups)))


@contextlib.contextmanager
def open_ledger(folder: Path) -> Iterator[Ledger]:
    """A folder's ledger, made if need be, and locked against other processes.

    Raises:
        OutputError: It is in use, damaged, or cannot be written.
    """
    path = folder / FILE
    if not path.exists():
        path.touch(0o600)
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=0)) as db:
            db.executescript(_SCHEMA)
            yield Ledger(db)
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise OutputError(f"{folder}: another `sort` is filling it") from None
        damaged = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
        raise OutputError(f"{path}: {error}{'; sort into a new folder' if damaged else ''}") from None


def _encoded(place: Place) -> tuple[Any, ...]:
    return tuple(map(os.fsencode, place))
