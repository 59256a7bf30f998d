"""Opening a gallery's SQLite file, and transactions on it. docs/gallery.md describes the format."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path, PurePath

from vvtorch.errors import GalleryError
from vvtorch.gallery.locks import Lock

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"vvtg")
DAMAGED = "the gallery is damaged; restore it from a copy, or enrol again into a new one"

_PAGE = 1024
"""Every row carries a page of padding, so pages are small. A file keeps the size that it was made with."""

# SQLite zeroes the overflow pages that it frees, but can leave stale copies of a row's first bytes behind when it
# rebalances a table. A page of padding ahead of every personal column keeps those columns on overflow pages.
_PHOTOS = """CREATE TABLE photos (
    id INTEGER PRIMARY KEY AUTOINCREMENT, bucket INTEGER NOT NULL, padding BLOB NOT NULL,
    name TEXT NOT NULL, digest BLOB NOT NULL, source BLOB NOT NULL, frame TEXT NOT NULL,
    checksum INTEGER NOT NULL, crop BLOB NOT NULL)"""
_FEATURES = """CREATE TABLE features (
    photo INTEGER PRIMARY KEY REFERENCES photos ON DELETE CASCADE, model TEXT NOT NULL,
    padding BLOB NOT NULL, checksum INTEGER NOT NULL, vector BLOB NOT NULL)"""
_SETTINGS = "CREATE TABLE settings (key TEXT NOT NULL, value TEXT NOT NULL)"
_UPGRADES = {
    0: [_PHOTOS, _FEATURES, _SETTINGS, f"PRAGMA application_id = {APPLICATION_ID}"],
    1: ["DROP INDEX IF EXISTS photos_by_bucket", _SETTINGS],
}
"""What brings an empty file, or one of an earlier format, to this one. The first write does it."""

_PRAGMAS = (
    f"page_size = {_PAGE}",
    "secure_delete = ON",
    "foreign_keys = ON",
    "trusted_schema = OFF",
    "cell_size_check = ON",  # Reports a damaged page as it is read.
    "synchronous = EXTRA",  # With less, a power cut just after a commit can bring the journal back, and undo it.
    "fullfsync = ON",  # On macOS a plain fsync leaves the data in the drive's cache.
)

_WAIT = 120.0
"""How many seconds to wait for another process's lock."""
_ONE_TRY = 0.25
"""SQLite hears no Ctrl-C while it waits, so it waits only this many seconds at a time."""
_HEADER = 100
"""The bytes of an SQLite file's header."""

_inherited: list[sqlite3.Connection] = []
"""Connections that a fork caught in a transaction. To close one here would roll back the parent's work."""


class Database:
    """One gallery file. It is opened on first use, created by the first write, and safe to share between threads."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._absolute = self.path.absolute()
        self._connection: sqlite3.Connection | None = None
        self._lock = Lock()
        self._process = os.getpid()
        self._openings = 0
        self._last_seen: tuple[int, ...] = ()
        self._format = 0

    def close(self) -> None:
        """Release the file. Using it again reopens it."""
        with self._lock:
            connection = self._connection
            self._connection = None
            if connection and self._lock.torn:
                _inherited.append(connection)
            elif connection:
                connection.close()
            self._lock.torn = False

    def exists(self) -> bool:
        """Whether there is anything at the path yet."""
        return os.path.exists(self._absolute)  # noqa: PTH110 - Path.exists raises where it lacks permission.

    @contextlib.contextmanager
    def transaction(self, *, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
        """All or nothing.

        Args:
            write: Whether it will write. The file is then brought to the present format first.
            create: Whether to make a missing file.

        Raises:
            GalleryError: For whatever goes wrong with the file.
        """
        try:
            deadline = time.monotonic() + _WAIT
            while True:
                with self._lock:
                    db = self._begin(write, create, deadline)
                    if db is None:
                        continue
                    with db:
                        yield db
                    if write:
                        self._last_seen = self._file_state()
                    return
        except sqlite3.Error as error:
            raise GalleryError(f"{self.path}: {_explain(error)}") from None
        except UnicodeDecodeError:  # SQLite's message quotes a damaged schema.
            raise GalleryError(f"{self.path}: {DAMAGED}") from None
        except OSError as error:
            raise GalleryError(f"{self.path}: {error.strerror}") from None

    def _begin(self, write: bool, create: bool, deadline: float) -> sqlite3.Connection | None:
        """A connection in a new transaction, or None if it is to be tried again."""
        try:
            db = self._current_connection(create)
            # An exclusive lock is taken at once, so that no later statement has to wait.
            db.execute("BEGIN EXCLUSIVE" if write else "BEGIN")
            self._format = self._format_of(db)
            if not write or self._format == FORMAT:
                return db
            # In a transaction of its own, so that a file never holds photos before it holds its header.
            for statement in (*_UPGRADES[self._format], f"PRAGMA user_version = {FORMAT}"):
                db.execute(statement)
            db.commit()
        except BaseException as error:
            if self._connection:
                self._connection.rollback()
            if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        return None

    def _current_connection(self, create: bool) -> sqlite3.Connection:
        """A connection cannot cross a fork, and would not notice a restore or a sync that replaced the file."""
        state = self._file_state()
        if self._process != os.getpid() or state != self._last_seen:
            self.close()
            self._process = os.getpid()
            self._last_seen = state
        if self._connection is None:
            self._connection = self._connect(create)
            self._openings += 1
        return self._connection

    def _file_state(self) -> tuple[int, ...]:
        try:
            stat = self._absolute.stat()
        except (FileNotFoundError, NotADirectoryError):
            return ()
        return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns

    def _connect(self, create: bool) -> sqlite3.Connection:
        if create and not self.exists():
            self._absolute.touch(0o600)
        if not self._absolute.is_file():
            raise GalleryError(f"{self.path}: {'not a file, so not a' if self.exists() else 'no such'} gallery")
        uri = sqlite_uri(self._absolute)
        self._expect_ours(uri)
        db = sqlite3.connect(f"{uri}?mode=rw", _ONE_TRY, isolation_level=None, check_same_thread=False, uri=True)
        db.text_factory = lambda text: text.decode(errors="replace")
        try:
            for pragma in _PRAGMAS:
                db.execute(f"PRAGMA {pragma}")
        except BaseException:
            db.close()
            raise
        return db

    def _expect_ours(self, uri: str) -> None:
        """Look without touching, as an ordinary open could roll back or checkpoint another program's database."""
        try:
            with contextlib.closing(sqlite3.connect(f"{uri}?mode=ro&immutable=1", uri=True)) as db:
                db.execute("PRAGMA writable_schema = ON")  # Reads the header even while the file is being extended.
                self._format_of(db)
        except sqlite3.DatabaseError:
            if not self._is_unfinished():
                raise

    def _is_unfinished(self) -> bool:
        """Whether a first transaction was killed before it wrote the header. Its journal will empty the file."""
        if not Path(f"{self._absolute.resolve()}-journal").exists():
            return False
        with self._absolute.open("rb") as file:
            return file.read(_HEADER) == bytes(_HEADER)

    def _format_of(self, db: sqlite3.Connection) -> int:
        """The file's format, or 0 for an empty file. Raises for a foreign or a newer one."""
        marks = "application_id", "user_version", "schema_version"
        owner, version, schema = (db.execute(f"PRAGMA {mark}").fetchone()[0] for mark in marks)
        # SQLite takes any one-byte file for empty.
        if not (owner or version or schema) and self._absolute.stat().st_size != 1:
            return 0
        if owner != APPLICATION_ID:
            raise GalleryError(f"{self.path}: not a vvtorch gallery")
        if version > FORMAT:
            raise GalleryError(f"{self.path}: its format is {version}, which is newer than {FORMAT}; upgrade vvtorch")
        if version < 1:
            raise GalleryError(f"{self.path}: {DAMAGED}")
        return version


def sqlite_uri(path: PurePath) -> str:
    """An absolute path as SQLite wants it. It refuses a host, so a UNC path's server goes into the URI's path."""
    rest = path.as_uri().removeprefix("file://")
    return f"file://{rest}" if rest.startswith("/") else f"file:////{rest}"


def _code(error: BaseException) -> int:
    """SQLite's primary result code, or 0 for an error that is not SQLite's."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _explain(error: sqlite3.Error) -> str:
    return {
        sqlite3.SQLITE_NOTADB: "not a vvtorch gallery",
        sqlite3.SQLITE_CORRUPT: DAMAGED,
        sqlite3.SQLITE_ERROR: DAMAGED,  # The queries are fixed, so it is the schema that has changed.
        sqlite3.SQLITE_FULL: "the disk is full",
        sqlite3.SQLITE_IOERR: "the disk failed to read or write it, and may be full",
        sqlite3.SQLITE_READONLY: "the gallery or its folder is read-only",
        sqlite3.SQLITE_CANTOPEN: "no permission to open the gallery, or to write in its folder",
        sqlite3.SQLITE_BUSY: "another process has kept the gallery locked for two minutes",
    }.get(_code(error), f"the gallery cannot be used ({error})")
