"""Which photos a command line's paths stand for, and whose they are."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from vvtorch.data.formats import SUFFIXES, looks_like_image
from vvtorch.errors import DataError
from vvtorch.names import name_key

OUTPUT_MARK = ".vvtorch"
"""A hidden file by this name marks a folder that `sort` or `identify --draw` filled. Searches do not enter it."""
CROP_MAKER = "vvtorch sort"
"""What a crop from `sort` gives as its software."""
GROUP = re.compile(r"unknown-\d+", re.IGNORECASE)
"""The folders in which `sort` puts the faces that have no name."""

_SYSTEM_NAMES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "Thumbs.db", "desktop.ini"}
_SIDECAR_SUFFIXES = {".xmp", ".aae"}
"""These describe a photo, so nobody expects them to be read as one."""

_DATED = re.compile(r"(19|20)\d\d([-_. ]\d\d){0,2}")
"""A folder called 2019 or 2019-05-01 holds an occasion, and not a person."""
_GENERIC = re.compile(
    r"(p|image|photo|picture|pic|scan|portrait|profile|headshot|avatar|face|front)?[\d\W_]*", re.IGNORECASE
)
_CAMERA = re.compile(r"_?(img|dsc[fn]?|pxl|gopr|dji|screenshot|whatsapp image)[\W_]*\d.*", re.IGNORECASE)


@dataclass(frozen=True)
class Found:
    """One photo that a search found."""

    path: str
    """As given, or joined to the given folder."""
    folders: tuple[str, ...] = ()
    """The folders between the given one and the photo."""


@dataclass
class Listing:
    """What a search found."""

    photos: list[Found] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    """How many files of each extension were no photos."""
    outputs: list[str] = field(default_factory=list)
    """The folders that were not entered, because vvtorch filled them."""

    @property
    def paths(self) -> list[str]:
        """The photos' paths, in order."""
        return [photo.path for photo in self.photos]


def list_photos(paths: Iterable[str | os.PathLike[str]]) -> Listing:
    """Find the photos among files and folders.

    Args:
        paths: A file is taken as it is. A folder is searched to any depth, in order of name.

    Returns:
        The photos, and a count of the other files. Whatever is named like a photo is listed even if it cannot be
        read, and so is a folder that cannot be searched, so that reading it reports why.
    """
    listing = Listing()
    for path in map(os.fsdecode, paths):
        if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises where it lacks permission.
            _search(path, (), frozenset(), listing)
        else:
            listing.photos.append(Found(path))
    return listing


def find_photos(paths: Iterable[str | os.PathLike[str]]) -> Iterator[tuple[str, str]]:
    """Each photo's person and path: `name_photos` of `list_photos`."""
    return iter(name_photos(list_photos(paths).photos))


def name_photos(photos: list[Found]) -> list[tuple[str, str]]:
    """Name each photo by its file's stem or, inside a subfolder of a given folder, by that subfolder.

    A crop from `sort` is always named by its folder.

    Returns:
        Each photo's person and path.

    Raises:
        DataError: The layout can be read in two ways, one of which would merge different people.
    """
    photos = list(map(_named_as_sorted, photos))
    _expect_files_named_after_people([Path(photo.path) for photo in photos if not photo.folders])
    _expect_one_person_a_folder([photo for photo in photos if photo.folders])
    return [(photo.folders[0] if photo.folders else stem_of(photo.path), photo.path) for photo in photos]


def stem_of(path: str | os.PathLike[str]) -> str:
    """A file's name without its extension. In "J. R. Smith", which has none, the dots are part of the name."""
    file = Path(path)
    extension = file.suffix[1:]
    if not (extension.isascii() and extension.isalnum() and len(extension) <= 4):
        return file.name
    inner = Path(file.stem)
    return inner.stem if inner.suffix.lower() in SUFFIXES else file.stem  # Hidden extensions lead to ada.jpg.jpg.


def is_generic(stem: str) -> bool:
    """Whether anybody's photo could have this stem, such as 0001, IMG_2041 or portrait."""
    return bool(_GENERIC.fullmatch(stem) or _CAMERA.fullmatch(stem))


def make_output_folder(folder: Path) -> None:
    """Make a private folder for pictures of ours. If it holds no photos yet, later searches will pass it over."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not (folder / OUTPUT_MARK).exists() and not list_photos([folder]).photos:
        (folder / OUTPUT_MARK).touch()


def _search(folder: str, folders: tuple[str, ...], above: frozenset[Path], listing: Listing) -> None:
    real = Path(folder).resolve()
    if real in above:  # A link back to a folder that is being searched.
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        listing.photos.append(Found(folder, folders[:1]))
        return
    if folders and any(entry.name == OUTPUT_MARK for entry in entries):
        listing.outputs.append(folder)
        return
    for entry in entries:
        suffix = Path(entry.name).suffix.lower()
        if entry.name.startswith(".") or entry.name in _SYSTEM_NAMES or suffix in _SIDECAR_SUFFIXES:
            continue
        try:
            is_folder = entry.is_dir()
            is_file = entry.is_file()
        except OSError:  # A link to itself, say.
            is_folder = is_file = False
        is_broken_link = entry.is_symlink() and not os.path.exists(entry.path)  # noqa: PTH110 - as for isdir
        if is_folder:
            _search(entry.path, (*folders, entry.name), above | {real}, listing)
        elif (is_file or is_broken_link) if suffix in SUFFIXES else (is_file and looks_like_image(entry.path)):
            listing.photos.append(Found(entry.path, folders))
        else:
            listing.passed_over[suffix] += 1


def _named_as_sorted(photo: Found) -> Found:
    folder = Path(photo.path).absolute().parent
    if not os.path.lexists(folder.parent / OUTPUT_MARK):
        return photo
    if GROUP.fullmatch(folder.name):
        raise DataError(f"{Path(photo.path).parent} is a group with no name yet; enrol it alone, with --name")
    return Found(photo.path, (folder.name,))


def _expect_files_named_after_people(files: list[Path]) -> None:
    """Refuse photos from several folders if it may be the folders that are the people, as after `people/*`."""
    homes = {folder: os.path.realpath(folder) for folder in {file.parent for file in files}}
    if len(set(homes.values())) < 2:
        return
    advice = (
        "If each folder is one person, give the folder above them. "
        "If the files are named after people, enrol one folder at a time"
    )
    first_of: dict[str, Path] = {}
    for file in files:
        stem = stem_of(file)
        first = first_of.setdefault(name_key(stem), file)
        if homes[first.parent] != homes[file.parent]:
            raise DataError(f"{first} and {file} would both be enrolled as {stem!r}. {advice}")
        numbered_after_folder = re.fullmatch(rf"{re.escape(file.parent.name)}[\W_]*\d+\W*", stem, re.IGNORECASE)
        if _CAMERA.fullmatch(stem) or (file.parent.name and numbered_after_folder):
            raise DataError(f"{file} would be enrolled as {stem!r}, which is no name. {advice}")


def _expect_one_person_a_folder(photos: list[Found]) -> None:
    """Refuse a person's folder if it may be a folder of people, as in `staff/ada/` and `staff/bob/`."""
    inner_folders: dict[Path, set[str]] = defaultdict(set)
    has_own_photos = set()
    for photo in photos:
        person = Path(photo.path).parents[len(photo.folders) - 1]
        undated = [folder for folder in photo.folders[1:] if not _DATED.fullmatch(folder)]
        if undated:
            inner_folders[person].add(undated[0])
        else:
            has_own_photos.add(person)
    for person, inner in inner_folders.items():
        if len(inner) > 1 or person not in has_own_photos:
            raise DataError(
                f"{person} holds folders such as {min(inner)!r}, and all of them would be enrolled as "
                f"{person.name!r}. If those are people, give {person} itself. If it is one person, give it with --name"
            )
