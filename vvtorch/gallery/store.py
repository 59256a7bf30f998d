"""The gallery's SQLite file. Nothing here imports torch. docs/gallery.md describes the format."""

import contextlib
import hashlib
import json
import os
import sqlite3
import threading
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from vvtorch.errors import GalleryError

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"vvtg")
MAX_NAME = 200

_PAGE = 2048
# SQLite zeroes the overflow pages that it frees, but can leave stale copies of a row's first bytes behind when it
# rebalances a table. A page of padding ahead of every personal column keeps those columns on overflow pages.
_SCHEMA = (
    """CREATE TABLE photos (
        id INTEGER PRIMARY KEY AUTOINCREMENT, bucket INTEGER NOT NULL, padding BLOB NOT NULL,
        name TEXT NOT NULL, digest BLOB NOT NULL, source BLOB NOT NULL, frame TEXT NOT NULL,
        checksum INTEGER NOT NULL, crop BLOB NOT NULL)""",
    "CREATE INDEX photos_by_bucket ON photos (bucket)",
    """CREATE TABLE features (
        photo INTEGER PRIMARY KEY REFERENCES photos ON DELETE CASCADE, model TEXT NOT NULL,
        padding BLOB NOT NULL, checksum INTEGER NOT NULL, vector BLOB NOT NULL)""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)


@dataclass(frozen=True)
class Portrait:
    """What is kept of one enrolled photo: enough for any model to start again."""

    name: str
    digest: bytes
    """SHA-256 of the photo's file, or of its pixels."""
    source: bytes
    """The file's absolute path, if it had one."""
    frame: list[float]
    """Where the face is in `crop`."""
    crop: bytes
    """A JPEG of the head and what is around it."""


def clean_name(name: str) -> str:
    """A person's name as it is stored: trimmed, with accents composed."""
    if not isinstance(name, str):
        raise TypeError(f"name is a {type(name).__name__}; expected a string")
    cleaned = unicodedata.normalize("NFC", name).strip()
    if not 0 < len(cleaned) <= MAX_NAME or any(unicodedata.category(c) in ("Cc", "Cs") for c in cleaned):
        raise GalleryError(f"{name[:MAX_NAME]!r} is not a name: expected 1 to {MAX_NAME} characters of printable text")
    return cleaned


def file_digest(path: Path) -> bytes:
    """What tells one enrolled file from another."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


class Store:
    """One gallery file. It is opened on first use, created by the first write, and safe to share between threads."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._absolute = self.path.absolute()
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._openings = 0

    def close(self) -> None:
        """Release the file. Using the store again reopens it."""
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def exists(self) -> bool:
        """Whether there is anything at the path yet."""
        return self._absolute.exists()

    def version(self) -> tuple[int, ...]:
        """A value that changes whenever any process changes the gallery. It starts with a count of openings."""
        with self._transaction() as db:
            return self._openings, db.execute("PRAGMA data_version").fetchone()[0], db.total_changes

    def people(self) -> dict[str, int]:
        """Each name, in order, with its number of photos."""
        return dict(sorted(Counter(name for (name,) in self._read("SELECT name FROM photos")).items()))

    def ids(self) -> set[int]:
        """The id of every photo. An id is never used twice."""
        return {photo for (photo,) in self._read("SELECT id FROM photos")}

    def features(self, ids: Sequence[int], model: str) -> list[tuple[int, str, bytes | None]]:
        """Id, name and cached vector of those photos. The vector is None unless `model` made it and it is whole."""
        rows = self._read(
            "SELECT id, name, features.checksum, vector FROM photos LEFT JOIN features ON photo = id AND model = ? "
            "WHERE id IN (SELECT value FROM json_each(?))",
            model,
            json.dumps(ids),
        )
        return [
            (photo, name, vector if check == _checksum(photo, name, vector) else None)
            for photo, name, check, vector in rows
        ]

    def portraits(self, ids: Sequence[int]) -> dict[int, Portrait | None]:
        """What was enrolled as those photos, or None where that is damaged."""
        rows = self._read(
            "SELECT id, name, digest, source, frame, crop, checksum FROM photos "
            "WHERE id IN (SELECT value FROM json_each(?))",
            json.dumps(ids),
        )
        return {
            photo: Portrait(name, digest, source, json.loads(frame), crop)
            if check == _checksum(name, frame, crop)
            else None
            for photo, name, digest, source, frame, crop, check in rows
        }

    def add(self, entries: Iterable[tuple[Portrait, bytes]], model: str) -> list[int | None]:
        """Store portraits and their vectors, all or none. Gives each name's photo count, or None for a repeat."""
        counts: list[int | None] = []
        with self._transaction(write=True, create=True) as db:
            for portrait, vector in entries:
                name, frame = portrait.name, json.dumps(portrait.frame)
                digests = [digest for _, digest, _ in _photos_of(db, name)]
                counts.append(None if portrait.digest in digests else len(digests) + 1)
                if counts[-1]:
                    row = (
                        name,
                        portrait.digest,
                        portrait.source,
                        frame,
                        _checksum(name, frame, portrait.crop),
                        portrait.crop,
                    )
                    cursor = db.execute(
                        "INSERT INTO photos VALUES (NULL, ?, zeroblob(?), ?, ?, ?, ?, ?, ?)",
                        (_bucket(name), _PAGE, *row),
                    )
                    _cache(db, cursor.lastrowid, name, vector, model)
        return counts

    def cache(self, vectors: Iterable[tuple[int, str, bytes]], model: str) -> None:
        """Replace the vectors of photos, given as id, name and vector."""
        with self._transaction(write=True) as db:
            for photo, name, vector in vectors:
                _cache(db, photo, name, vector, model)

    def remove(self, name: str, photo: str | os.PathLike[str] | None = None) -> int:
        """Erase a person, or only the photo that was enrolled from that file. Returns how many photos went."""
        name, path = clean_name(name), None if photo is None else Path(photo)
        digest = file_digest(path) if path and path.is_file() else None
        with self._transaction(write=True) as db:
            rows = _photos_of(db, name)
            if not rows:
                raise GalleryError(f"{self.path}: nobody is enrolled as {name!r}")
            if path:
                # By content where possible. By path, for a file that has since changed or gone.
                rows = [r for r in rows if r[1] == digest] or [r for r in rows if r[2] == bytes(path.resolve())]
            if not rows:
                raise GalleryError(f"{self.path}: {photo} is not one of the photos of {name!r}")
            db.executemany("DELETE FROM photos WHERE id = ?", [row[:1] for row in rows])
        return len(rows)

    def _read(self, query: str, *values: object) -> list[tuple]:
        with self._transaction() as db:
            return db.execute(query, values).fetchall() if self._is_set_up(db) else []

    @contextlib.contextmanager
    def _transaction(self, *, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                db = self._connection = self._connection or self._connect(create)
                with db:
                    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                    for statement in () if self._is_set_up(db) or not write else _SCHEMA:
                        db.execute(statement)
                    yield db
        except sqlite3.Error as error:
            raise GalleryError(f"{self.path}: {_explain(error)}") from None
        except OSError as error:
            raise GalleryError(f"{self.path}: {error.strerror}") from None

    def _connect(self, create: bool) -> sqlite3.Connection:
        if create and not self.exists():
            self._absolute.touch(0o600)
        if not self._absolute.is_file():
            raise GalleryError(f"{self.path}: {'not a file, so not a' if self.exists() else 'no such'} gallery")
        uri = self._absolute.as_uri()
        # An ordinary open could roll back or checkpoint another program's database, so first look without touching.
        with contextlib.closing(sqlite3.connect(f"{uri}?mode=ro&immutable=1", uri=True)) as db:
            db.execute("PRAGMA writable_schema = ON")  # Reads the header even while the file is being extended.
            self._is_set_up(db)
        db = sqlite3.connect(f"{uri}?mode=rw", uri=True, timeout=120, isolation_level=None, check_same_thread=False)
        db.text_factory = lambda text: text.decode(errors="replace")
        for setting in (
            f"page_size = {_PAGE}",
            "secure_delete = ON",
            "foreign_keys = ON",
            "synchronous = FULL",
            "trusted_schema = OFF",
        ):
            db.execute(f"PRAGMA {setting}")
        self._openings += 1
        return db

    def _is_set_up(self, db: sqlite3.Connection) -> bool:
        """False for an empty file, which an interrupted first enrolment can leave. Raises for a foreign one."""
        marks = [
            db.execute(f"PRAGMA {mark}").fetchone()[0] for mark in ("application_id", "user_version", "schema_version")
        ]
        if not any(marks) and self._absolute.stat().st_size != 1:  # SQLite takes any one-byte file for empty.
            return False
        if marks[0] != APPLICATION_ID:
            raise GalleryError(f"{self.path}: not a vvtorch gallery")
        if marks[1] > FORMAT:
            raise GalleryError(
                f"{self.path}: its format is {marks[1]}, and this vvtorch reads up to {FORMAT}; upgrade vvtorch"
            )
        return True


def _bucket(name: str) -> int:
    """Finds a name's rows quickly, with too few bits to tell from a stale index entry who was there."""
    return zlib.crc32(name.encode()) % 4096


def _photos_of(db: sqlite3.Connection, name: str) -> list[tuple[int, bytes, bytes]]:
    return db.execute(
        "SELECT id, digest, source FROM photos WHERE bucket = ? AND name = ?", (_bucket(name), name)
    ).fetchall()


def _cache(db: sqlite3.Connection, photo: int | None, name: str, vector: bytes, model: str) -> None:
    db.execute(
        "INSERT OR REPLACE INTO features SELECT id, ?, zeroblob(?), ?, ? FROM photos WHERE id = ?",
        (model, _PAGE, _checksum(photo, name, vector), vector, photo),
    )


def _checksum(*parts: object) -> int:
    total = 0
    for part in parts:
        total = zlib.crc32(part if isinstance(part, bytes) else str(part).encode(), total)
    return total


def _explain(error: sqlite3.Error) -> str:
    return {
        sqlite3.SQLITE_NOTADB: "not a vvtorch gallery",
        sqlite3.SQLITE_CORRUPT: "the gallery is damaged; restore it from a copy, or enrol again into a new one",
        sqlite3.SQLITE_FULL: "the disk is full",
        sqlite3.SQLITE_IOERR: "the disk failed to read or write it, and may be full",
        sqlite3.SQLITE_READONLY: "the gallery or its folder is read-only",
        sqlite3.SQLITE_CANTOPEN: "no permission to open the gallery, or to write in its folder",
        sqlite3.SQLITE_BUSY: "another process has kept the gallery locked for two minutes",
    }.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, f"the gallery cannot be used ({error})")
