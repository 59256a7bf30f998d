"""What a gallery keeps, and the queries on it. Nothing here imports torch."""

import difflib
import hashlib
import json
import os
import sqlite3
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from vvtorch.errors import GalleryError
from vvtorch.gallery.database import PAGE, Database

MAX_NAME = 200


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


class Store(Database):
    """The photos in one gallery file, and their cached features."""

    def people(self) -> dict[str, int]:
        """Each name, in order, with its number of photos."""
        return dict(sorted(Counter(name for (name,) in self.read("SELECT name FROM photos")).items()))

    def ids(self) -> set[int]:
        """The id of every photo. An id is never used twice."""
        return {photo for (photo,) in self.read("SELECT id FROM photos")}

    def features(self, ids: Sequence[int], model: str) -> list[tuple[int, str, bytes | None]]:
        """Id, name and cached vector of those photos. The vector is None unless `model` made it and it is whole."""
        rows = self.read(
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
        rows = self.read(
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
        with self.transaction(write=True, create=True) as db:
            for portrait, vector in entries:
                digests = [digest for _, digest, _ in _photos_of(db, portrait.name)]
                counts.append(None if portrait.digest in digests else len(digests) + 1)
                if counts[-1]:
                    _cache(db, _insert(db, portrait), portrait.name, vector, model)
        return counts

    def cache(self, vectors: Iterable[tuple[int, str, bytes]], model: str) -> None:
        """Replace the vectors of photos, given as id, name and vector."""
        with self.transaction(write=True) as db:
            for photo, name, vector in vectors:
                _cache(db, photo, name, vector, model)

    def remove(self, name: str, photo: str | os.PathLike[str] | None = None) -> int:
        """Erase a person, or only the photo that was enrolled from that file. Returns how many photos went."""
        name, path = clean_name(name), None if photo is None else Path(photo)
        digest = file_digest(path) if path and path.is_file() else None
        with self.transaction(write=True) as db:
            rows = _photos_of(db, name)
            if not rows:
                alike = difflib.get_close_matches(name, [row[0] for row in db.execute("SELECT name FROM photos")], 1)
                hint = f"; did you mean {alike[0]!r}?" if alike else ""
                raise GalleryError(f"{self.path}: nobody is enrolled as {name!r}{hint}")
            if path:
                # By content where possible. By path, for a file that has since changed or gone.
                rows = [r for r in rows if r[1] == digest] or [r for r in rows if r[2] == bytes(path.resolve())]
            if not rows:
                raise GalleryError(f"{self.path}: {photo} is not one of the photos of {name!r}")
            db.executemany("DELETE FROM photos WHERE id = ?", [row[:1] for row in rows])
        return len(rows)


def _bucket(name: str) -> int:
    """Finds a name's rows quickly, with too few bits to tell from a stale index entry who was there."""
    return zlib.crc32(name.encode()) % 4096


def _photos_of(db: sqlite3.Connection, name: str) -> list[tuple[int, bytes, bytes]]:
    query = "SELECT id, digest, source FROM photos WHERE bucket = ? AND name = ?"
    return db.execute(query, (_bucket(name), name)).fetchall()


def _insert(db: sqlite3.Connection, portrait: Portrait) -> int | None:
    name, frame, crop = portrait.name, json.dumps(portrait.frame), portrait.crop
    row = _bucket(name), PAGE, name, portrait.digest, portrait.source, frame, _checksum(name, frame, crop), crop
    return db.execute("INSERT INTO photos VALUES (NULL, ?, zeroblob(?), ?, ?, ?, ?, ?, ?)", row).lastrowid


def _cache(db: sqlite3.Connection, photo: int | None, name: str, vector: bytes, model: str) -> None:
    db.execute(
        "INSERT OR REPLACE INTO features SELECT id, ?, zeroblob(?), ?, ? FROM photos WHERE id = ?",
        (model, PAGE, _checksum(photo, name, vector), vector, photo),
    )


def _checksum(*parts: object) -> int:
    total = 0
    for part in parts:
        total = zlib.crc32(part if isinstance(part, bytes) else str(part).encode(), total)
    return total
