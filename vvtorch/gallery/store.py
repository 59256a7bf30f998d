"""What a gallery keeps, and the queries on it. Nothing here imports torch."""

import contextlib
import difflib
import hashlib
import json
import os
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from vvtorch.errors import GalleryError
from vvtorch.gallery.database import DAMAGED, Database
from vvtorch.gallery.directory import Directory, bucket_of
from vvtorch.names import clean_name, name_key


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
    """A picture file of the head and what is around it."""
    page: int = 1
    chosen: bool = field(default=False, compare=False)
    """Whether the user picked this face among the photo's, so that it replaces another pick. It is not stored."""


class Added(NamedTuple):
    """What `Store.add` did with one portrait."""

    name: str
    """In the spelling that the gallery uses."""
    status: Literal["enrolled", "added", "replaced", "unchanged"]
    photo: int


class Origin(NamedTuple):
    """Where a stored photo came from."""

    photo: int
    digest: bytes
    source: bytes
    page: int


def file_digest(path: Path) -> bytes:
    """What tells one enrolled file from another."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


class Store(Database):
    """The photos in one gallery file, and their cached features."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        self._directory = Directory()
        self._directory_state: tuple[int, int] | None = None
        self._highest_id = 0
        self._generation = 0
        self._changes = 0

    def version(self) -> tuple[int, int]:
        """A value that changes whenever any process changes the photos.

        Its first part changes when ids have taken on another meaning, as after a restore from a copy.
        """
        with self._open():
            return self._generation, self._changes

    def people(self) -> dict[str, int]:
        """Each name, in order, with its number of photos."""
        return dict(sorted(Counter(self.names().values()).items()))

    def names(self) -> dict[int, str]:
        """Each photo's id, oldest first, with its person's name."""
        with self._open():
            return {photo: entry.name for photo, entry in self._directory.entries.items()}

    def ids(self) -> set[int]:
        """The id of every photo. A file never uses an id twice."""
        with self._open():
            return set(self._directory.entries)

    def origins(self, name: str) -> list[Origin]:
        """Where each of a person's photos came from."""
        with self._open() as db:
            return self._origins(db, self._directory.photos_of(name))

    def features(self, ids: Sequence[int], model: str) -> list[tuple[int, str, bytes | None]]:
        """Id, name and cached vector of those photos. The vector is None unless `model` made it and it is whole."""
        with self._open() as db:
            entries = {photo: self._directory.entries[photo] for photo in ids if photo in self._directory.entries}
            rows = _select(db, "checksum, CAST(vector AS BLOB), model FROM features WHERE photo", entries)
            vectors = {
                photo: vector
                for photo, checksum, vector, maker in rows
                if maker == model
                and photo in entries
                and checksum == _checksum(photo, entries[photo].stored_name, vector)
            }
            return [(photo, entry.name, vectors.get(photo)) for photo, entry in entries.items()]

    def portraits(self, ids: Sequence[int]) -> dict[int, Portrait | None]:
        """What was enrolled as those photos, or None where that is damaged."""
        with self._open() as db:
            entries = self._directory.entries
            portraits: dict[int, Portrait | None] = {photo: None for photo in ids if photo in entries}
            origins = {origin.photo: origin for origin in self._origins(db, list(portraits))}
            for photo, frame, crop in _select(db, "frame, CAST(crop AS BLOB) FROM photos WHERE id", origins):
                entry = entries[photo]
                _, digest, source, page = origins[photo]
                if entry.checksum == _checksum(entry.stored_name, frame, crop):
                    portraits[photo] = Portrait(entry.name, digest, source, json.loads(frame), crop, page)
            return portraits

    def add(self, entries: Iterable[tuple[Portrait, bytes]], model: str) -> list[Added]:
        """Store portraits and their vectors, all or none. Each replaces what its file gave that person before."""
        with self._open(write=True, create=True) as db:
            return [self._add(db, portrait, vector, model) for portrait, vector in entries]

    def cache(self, vectors: Iterable[tuple[int, str, bytes]], model: str) -> None:
        """Replace the vectors of photos, given as id, name and vector."""
        with self._open(write=True) as db:
            for photo, name, vector in vectors:
                entry = self._directory.entries.get(photo)
                if entry and entry.name == name:
                    _put_vector(db, photo, entry.stored_name, vector, model)

    def remove(self, name: str, photo: str | os.PathLike[str] | int | None = None) -> int:
        """Erase a person, or one of their photos.

        Args:
            name: Any spelling of their name.
            photo: Only the photo that was enrolled from this file, or that has this id.

        Returns:
            How many photos went.
        """
        path = None if photo is None or isinstance(photo, int) else Path(photo)
        digest = file_digest(path) if path and path.is_file() else None
        with self._open(write=True) as db:
            ids = self._photos_of(name)
            if path:
                # By path, as the file may have changed since. By content, for one that has moved.
                origins = self._origins(db, ids)
                ids = [origin.photo for origin in origins if origin.source == bytes(path.resolve())]
                ids = ids or [origin.photo for origin in origins if origin.digest == digest]
            elif photo is not None:
                ids = [one for one in ids if one == photo]
            if not ids:
                raise GalleryError(f"{self.path}: {photo} is not one of the photos of {name!r}")
            self._delete(db, ids)
        return len(ids)

    def rename(self, old: str, new: str, *, merge: bool = False) -> int:
        """Give a person another name, or another spelling of theirs.

        Args:
            old: Their name now.
            new: The name to give them.
            merge: If somebody else has that name, make the two one person. Otherwise that is refused.

        Returns:
            How many photos have the new name.
        """
        new = clean_name(new)
        with self._open(write=True) as db:
            moving = self._photos_of(old)
            staying = [photo for photo in self._directory.photos_of(new) if photo not in moving]
            if staying and not merge:
                raise GalleryError(
                    f"{self.path}: {new!r} is enrolled already; to make the two one person, give --merge"
                )
            # Rows are written anew, so that an id keeps its meaning for every process that has the gallery open.
            origins = self._origins(db, staying + moving)
            distinct = {(origin.digest, origin.page): origin.photo for origin in reversed(origins)}
            copies = [self._copy(db, photo, new) for photo in sorted(distinct.values())]
            self._delete(db, staying + moving)
            for row in copies:
                self._note(*row)
        return len(copies)

    def setting(self, key: str) -> object:
        """What `remember` kept under that key, or None."""
        with self._open() as db:
            if self._format < 2:
                return None
            row = db.execute("SELECT CAST(value AS TEXT) FROM settings WHERE key = ?", (key,)).fetchone()
        try:
            return row and json.loads(row[0])
        except ValueError:
            raise GalleryError(f"{self.path}: its note of its {key} is damaged; give the {key} again") from None

    def remember(self, key: str, value: object) -> None:
        """Keep anything that JSON can hold. None forgets."""
        with self._open(write=True, create=True) as db:
            db.execute("DELETE FROM settings WHERE key = ?", (key,))
            if value is not None:
                db.execute("INSERT INTO settings VALUES (?, ?)", (key, json.dumps(value)))

    @contextlib.contextmanager
    def _open(self, *, write: bool = False, create: bool = False) -> Iterator[sqlite3.Connection]:
        """A transaction in which the directory is up to date."""
        try:
            with self.transaction(write=write, create=create) as db:
                state = self._openings, db.execute("PRAGMA data_version").fetchone()[0]
                if state != self._directory_state:
                    self._read_directory(db)
                    self._directory_state = state
                yield db
        except BaseException:
            self._directory_state = None  # It may hold changes that were rolled back.
            raise

    def _read_directory(self, db: sqlite3.Connection) -> None:
        query = "SELECT id, CAST(name AS TEXT), bucket, checksum FROM photos NOT INDEXED"
        rows = db.execute(query).fetchall() if self._format else []
        before = self._directory.entries
        self._directory = Directory((photo, name or "", bucket, checksum) for photo, name, bucket, checksum in rows)
        after = self._directory.entries
        ids = [row[0] for row in rows]
        if ids != sorted(after):  # SQLite would not find such rows by their ids.
            raise GalleryError(f"{self.path}: {DAMAGED}")
        if any(before.get(photo) != entry for photo, entry in after.items() if photo <= self._highest_id):
            self._generation += 1
            self._highest_id = 0
        self._highest_id = max([self._highest_id, *after])
        self._changes += 1

    def _photos_of(self, name: str) -> list[int]:
        """The ids of a person's photos, including those whose name is damaged. Raises if there are none."""
        if not isinstance(name, str):
            raise TypeError(f"name is a {type(name).__name__}; expected a string")
        ids = self._directory.photos_of(name) or self._directory.once_called(clean_name(name))
        if not ids:
            names = {name_key(entry.name): entry.name for entry in self._directory.entries.values()}
            alike = difflib.get_close_matches(name_key(name), names, 1)
            hint = f"; did you mean {names[alike[0]]!r}?" if alike else ""
            raise GalleryError(f"{self.path}: nobody is enrolled as {name!r}{hint}")
        with contextlib.suppress(GalleryError):
            ids += self._directory.once_called(clean_name(self._directory.spelling(name)))
        return sorted(set(ids))

    def _origins(self, db: sqlite3.Connection, ids: list[int]) -> list[Origin]:
        origins = {}
        for photo, digest, source in _select(
            db, "CAST(digest AS BLOB), CAST(source AS BLOB) FROM photos WHERE id", ids
        ):
            path, _, page = (source or b"").partition(b"\0")
            origins[photo] = Origin(photo, digest, path, int(page) if page.isdigit() else 1)
        if origins.keys() != set(ids):
            raise GalleryError(f"{self.path}: {DAMAGED}")
        return [origins[photo] for photo in ids]

    def _add(self, db: sqlite3.Connection, portrait: Portrait, vector: bytes, model: str) -> Added:
        name = self._directory.spelling(portrait.name)
        origins = self._origins(db, self._directory.photos_of(name))
        from_this_file = [origin for origin in origins if portrait.source and origin.source == portrait.source]
        outdated = [origin.photo for origin in from_this_file if origin.digest != portrait.digest]
        repeats = [one.photo for one in origins if (one.digest, one.page) == (portrait.digest, portrait.page)]
        for photo, crop in _select(db, "CAST(crop AS BLOB) FROM photos WHERE id", repeats):
            (frame,) = db.execute("SELECT frame FROM photos WHERE id = ?", (photo,)).fetchone()
            entry = self._directory.entries[photo]
            damaged = entry.checksum != _checksum(entry.stored_name, frame, crop)
            if damaged or (portrait.chosen and crop != portrait.crop):
                outdated.append(photo)
                repeats.remove(photo)
        self._delete(db, outdated)
        if repeats:
            return Added(name, "replaced" if outdated else "unchanged", repeats[0])

        frame = json.dumps(portrait.frame)
        checksum = _checksum(name, frame, portrait.crop)
        source = portrait.source + (b"\0%d" % portrait.page if portrait.page > 1 else b"")
        row = bucket_of(name), _page_size(db), name, portrait.digest, source, frame, checksum, portrait.crop
        photo = db.execute("INSERT INTO photos VALUES (NULL, ?, zeroblob(?), ?, ?, ?, ?, ?, ?)", row).lastrowid or 0
        _put_vector(db, photo, name, vector, model)
        self._note(photo, name, checksum)
        return Added(name, "replaced" if outdated else "added" if origins else "enrolled", photo)

    def _copy(self, db: sqlite3.Connection, photo: int, name: str) -> tuple[int, str, int]:
        """Write a photo's rows again under another name. What was damaged stays so. Gives its id, name and checksum."""
        entry = self._directory.entries[photo]
        frame, crop = db.execute("SELECT frame, CAST(crop AS BLOB) FROM photos WHERE id = ?", (photo,)).fetchone()
        whole = entry.checksum == _checksum(entry.stored_name, frame, crop)
        checksum = _checksum(name, frame, crop) if whole else entry.checksum
        query = "INSERT INTO photos SELECT NULL, ?, padding, ?, digest, source, frame, ?, crop FROM photos WHERE id = ?"
        copy = db.execute(query, (bucket_of(name), name, checksum, photo)).lastrowid or 0
        for _, check, vector, model in _select(db, "checksum, vector, model FROM features WHERE photo", [photo]):
            if check == _checksum(photo, entry.stored_name, vector):
                _put_vector(db, copy, name, vector, model)
        return copy, name, checksum

    def _note(self, photo: int, name: str, checksum: int) -> None:
        if photo <= self._highest_id:  # The file is an earlier copy, which has not used that id yet.
            self._generation += 1
        self._highest_id = photo
        self._directory.add(photo, name, bucket_of(name), checksum)
        self._changes += 1

    def _delete(self, db: sqlite3.Connection, ids: list[int]) -> None:
        for photo in ids:
            db.execute("DELETE FROM features WHERE photo = ?", (photo,))
            if not db.execute("DELETE FROM photos WHERE id = ?", (photo,)).rowcount:
                raise GalleryError(f"{self.path}: {DAMAGED}")
            self._directory.drop(photo)
            self._changes += 1


def _select(db: sqlite3.Connection, query: str, ids: Iterable[int]) -> list[tuple]:
    """The row id and the columns of the rows with those ids. `query` runs from the columns to the id's column."""
    ids = list(ids)
    if not ids:
        return []
    return db.execute(f"SELECT rowid, {query} IN (SELECT value FROM json_each(?))", (json.dumps(ids),)).fetchall()


def _put_vector(db: sqlite3.Connection, photo: int, name: str, vector: bytes, model: str) -> None:
    row = photo, model, _page_size(db), _checksum(photo, name, vector), vector
    db.execute("INSERT OR REPLACE INTO features VALUES (?, ?, zeroblob(?), ?, ?)", row)


def _page_size(db: sqlite3.Connection) -> int:
    return db.execute("PRAGMA page_size").fetchone()[0]


def _checksum(*parts: object) -> int:
    total = 0
    for part in parts:
        total = zlib.crc32(part if isinstance(part, bytes) else str(part).encode(), total)
    return total
