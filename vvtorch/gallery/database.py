"""Opening a gallery's SQLite file, and transactions on it. docs/gallery.md describes the format."""

import contextlib
import os
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path

from vvtorch.errors import GalleryError

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"vvtg")

PAGE = 2048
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
_SETTINGS = f"page_size={PAGE}", "secure_delete=ON", "foreign_keys=ON", "synchronous=EXTRA", "trusted_schema=OFF"
"""With less than EXTRA, a power cut just after a commit can bring the journal back, and undo the commit."""


class Database:
    """One gallery file. It is opened on first use, created by the first write, and safe to share between threads."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._absolute = self.path.absolute()
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.RLock()
        self._openings, self._process = 0, os.getpid()

    def close(self) -> None:
        """Release the file. Using it again reopens it."""
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def exists(self) -> bool:
        """Whether there is anything at the path yet."""
        return self._absolute.exists()

    def version(self) -> tuple[int, ...]:
        """A value that changes whenever any process changes the gallery. It starts with a count of openings."""
        with self.transaction() as db:
            return self._openings, db.execute("PRAGMA data_version").fetchone()[0], db.total_changes

    def read(self, query: str, *values: object) -> list[tuple]:
        """The rows of one query."""
        with self.transaction() as db:
            return db.execute(query, values).fetchall() if self._is_set_up(db) else []

    @contextlib.contextmanager
    def transaction(self, *, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
        """All or nothing. With `create`, a missing file is made. Raises `GalleryError` for whatever goes wrong."""
        try:
            with self._lock:
                if self._process != os.getpid():  # SQLite does not let a connection cross a fork.
                    self._connection, self._process = None, os.getpid()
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
        for setting in _SETTINGS:
            db.execute(f"PRAGMA {setting}")
        self._openings += 1
        return db

    def _is_set_up(self, db: sqlite3.Connection) -> bool:
        """False for an empty file, which an interrupted first enrolment can leave. Raises for a foreign one."""
        marks = "application_id", "user_version", "schema_version"
        owner, version, schema = (db.execute(f"PRAGMA {mark}").fetchone()[0] for mark in marks)
        # SQLite takes any one-byte file for empty.
        if not (owner or version or schema) and self._absolute.stat().st_size != 1:
            return False
        if owner != APPLICATION_ID:
            raise GalleryError(f"{self.path}: not a vvtorch gallery")
        if version > FORMAT:
            raise GalleryError(f"{self.path}: its format is {version}, which is newer than {FORMAT}; upgrade vvtorch")
        return True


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
