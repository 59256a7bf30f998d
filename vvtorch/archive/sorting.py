"""Sorting a heap of photos by person, into folders of crops and a page to look through."""

import contextlib
import hashlib
import io
import itertools
import os
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from PIL import ExifTags, Image
from tqdm import tqdm

from vvtorch import __version__
from vvtorch.archive import pages
from vvtorch.archive.grouping import group
from vvtorch.archive.ledger import Crop, Ledger, Place, Seen, open_ledger
from vvtorch.data.folders import CROP_MAKER, GROUP, OUTPUT_MARK, Listing, list_photos, make_output_folder
from vvtorch.data.images import Picture
from vvtorch.errors import OutputError, UnreadableError
from vvtorch.faces import Embeddings
from vvtorch.files import DistinctNames, replacing, safe_name
from vvtorch.gallery.cache import to_vectors
from vvtorch.gallery.gallery import Gallery, expect_one_rule
from vvtorch.gallery.packing import from_bytes
from vvtorch.gallery.portraits import cut_out
from vvtorch.gallery.results import Identification, with_weaker_marked
from vvtorch.model import Model
from vvtorch.ops.chunking import chunks
from vvtorch.pipeline import MIN_SIZE, Face

_WIDEST, _QUALITY = 128, 90
"""A crop's face is at most this many pixels wide, at this JPEG quality: good enough to be enrolled."""
_LONGEST_STEM = 220
"""In bytes. A file name may have 255."""
_NAMED_AT_ONCE = 512


@dataclass(frozen=True)
class Sorted:
    """What a `sort` left in its folder."""

    people: dict[str, list[Path]]
    """Each named person's crops, most doubtful first."""
    groups: list[list[Path]]
    """The crops of each group of unknown faces, largest group first."""
    page: Path
    """The page to open in a browser."""
    photos: int
    """How many photos the folder stands for, with those of earlier runs."""
    read: int
    """How many of them were new or changed."""
    too_small: int
    """How many faces were left out as too small to be named or grouped."""
    errors: list[str]
    """Why each photo or page that could not be read was not."""
    listing: Listing
    """What this run's search of the paths found and passed over."""


def sort(
    gallery: Gallery,
    paths: Iterable[str | os.PathLike[str]],
    folder: str | os.PathLike[str],
    *,
    rate: float | None = None,
    threshold: float | None = None,
) -> Sorted:
    """Fill a folder with a folder of crops for each named person and each group of unknown faces, and `index.html`.

    No photo is moved or changed. A later run adds to the same folder: it reads only new and changed photos, and names
    all the faces again by the gallery as it is then.

    Args:
        gallery: Who is known.
        paths: Photos, and folders to search for them.
        folder: A new folder, or one that `sort` filled before.
        rate: The share of strangers that may be given a name, 0.02 unless given.
        threshold: A fixed score that a match needs, in place of a rate.

    Raises:
        VVTorchError: There are no photos, or the folder holds photos or an `index.html` of somebody else's.
    """
    if isinstance(paths, str | os.PathLike):
        raise TypeError("paths is one path; expected a list of photos and folders")
    expect_one_rule(rate, threshold)
    gallery.store.version()  # Refuses a missing gallery before any folder is made.
    model = gallery.model
    folder = Path(folder)
    paths = list(paths)
    listing = list_photos(paths)
    if not listing.photos:
        raise UnreadableError(f"{', '.join(map(os.fsdecode, paths))}: no photos found")
    photos = _resolved(listing.paths)
    _claim(folder, photos)

    with open_ledger(folder) as ledger:
        read = _catch_up(ledger, model, photos)
        seen, crops = ledger.photos(), ledger.crops()
        answers = _name(gallery, crops, rate, threshold)
        people = _by_person(answers)
        unknown = {face: crop for face, crop in crops.items() if answers[face].name is None}
        groups = _group(ledger, model, unknown, rate, threshold)

        folders = _folder_names(folder, people)
        members = {folders[name]: faces for name, faces in people.items()}
        members |= {f"unknown-{number:03}": faces for number, faces in enumerate(groups, 1)}
        _place(ledger, folder, {(name, crops[face].file): face for name, faces in members.items() for face in faces})

    tiles = {
        name: [pages.Tile(name, crops[face].file, crops[face].photo, answers[face]) for face in faces]
        for name, faces in members.items()
    }
    named = {name: tiles.pop(folders[name]) for name in people}
    errors = [error for photo in seen.values() for error in photo.errors]
    page = pages.write_sorted(folder, gallery.store.path, named, tiles, len(seen), errors)
    return Sorted(
        {name: [folder / tile.folder / tile.file for tile in own] for name, own in named.items()},
        [[folder / tile.folder / tile.file for tile in own] for own in tiles.values()],
        page,
        len(seen),
        read,
        sum(photo.too_small for photo in seen.values()),
        errors,
        listing,
    )


def _resolved(paths: list[str]) -> list[str]:
    """Each photo once, however it was reached. A link to a photo keeps its own name."""
    folders = {folder: os.path.realpath(folder) for folder, _ in map(os.path.split, paths)}
    return list(dict.fromkeys(os.path.join(folders[folder], name) for folder, name in map(os.path.split, paths)))  # noqa: PTH118


def _claim(folder: Path, photos: list[str]) -> None:
    """Make the folder, unless crops would get mixed with somebody's photos there."""
    inside = f"{folder.resolve()}{os.sep}"
    if own := next((photo for photo in photos if photo.startswith(inside)), None):
        raise OutputError(f"{folder}: it holds {own}, which is to be sorted; give a folder of its own with -o")
    pages.expect_replaceable(folder)
    make_output_folder(folder)
    if not (folder / OUTPUT_MARK).exists():
        raise OutputError(f"{folder}: it holds photos that `sort` did not put there; give a new folder with -o")


def _catch_up(ledger: Ledger, model: Model, photos: list[str]) -> int:
    """Read the photos that are new or changed, and forget those that are gone. Returns how many were read."""
    seen, given = ledger.photos(), set(photos)
    version = f"{model.fingerprint()} {model.finder.smallest}"
    stamps = {path: _stamp(path, version) for path in [*photos, *seen]}
    # What could not be read is tried again, as an extra may have been installed since.
    outdated = {path for path, photo in seen.items() if photo.errors or photo.stamp != stamps[path]}
    ledger.forget(outdated)
    wanted = [path for path in stamps if path in given or stamps[path]]
    wanted = [path for path in wanted if path in outdated or path not in seen]
    with tqdm(total=len(wanted), unit="photo", disable=None, leave=False, delay=1) as progress:
        for done in _read(model, wanted, stamps):
            ledger.add(done)
            progress.update(len(done))
    return len(wanted)


def _stamp(path: str, version: str) -> str:
    """What changes when a photo does, or nothing for one that is gone."""
    try:
        stat = os.stat(path)  # noqa: PTH116 - several times as fast, which shows in a run with nothing new
    except OSError:
        return ""
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {version}"


def _read(
    model: Model, paths: list[str], stamps: dict[str, str]
) -> Iterator[list[tuple[Seen, list[tuple[Crop, bytes]]]]]:
    """For each batch, the photos whose last page it held, with their faces."""
    crops: list[tuple[Crop, bytes]] = []
    errors: list[str] = []
    too_small = 0
    for batch in model.run(paths, colour=True):
        vectors = to_vectors(batch.embeddings, model) if batch.embeddings else []
        done = []
        for page in batch.pages:
            path, picture = paths[page.index], page.picture
            if isinstance(picture, UnreadableError):
                errors.append(str(picture))
            else:
                large = [face for face in page.faces if face.frame[2] >= MIN_SIZE]
                crops += [
                    _crop(path, picture, face, number, vectors[face.index]) for number, face in enumerate(large, 1)
                ]
                too_small += len(page.faces) - len(large)
            if picture.page == picture.pages:
                done.append((Seen(path, stamps[path], errors, too_small), crops))
                crops, errors, too_small = [], [], 0
        yield done


def _crop(path: str, picture: Picture, face: Face, number: int, vector: bytes) -> tuple[Crop, bytes]:
    exif = Image.Exif()
    exif[ExifTags.Base.Software] = CROP_MAKER
    file = io.BytesIO()
    cut_out(picture.image, face.frame, _WIDEST)[0].save(file, "JPEG", quality=_QUALITY, exif=exif)
    jpeg = file.getvalue()
    # The digest tells apart photos with one stem, and keeps a name from ever meaning another picture.
    digest = hashlib.blake2b(b"%b %d %b" % (os.fsencode(path), picture.page, jpeg), digest_size=4).hexdigest()
    stem = Path(path).stem
    while len(os.fsencode(stem)) > _LONGEST_STEM:
        stem = stem[:-1]
    return Crop(path, f"{stem}-{number}-{digest}.jpg", picture.page, number, face.flaw, vector), jpeg


def _embeddings(crops: Iterable[Crop], model: Model) -> Embeddings:
    return from_bytes([crop.vector for crop in crops]).to(model.device).unpack(model.dtype)


def _name(
    gallery: Gallery, crops: dict[int, Crop], rate: float | None, threshold: float | None
) -> dict[int, Identification]:
    """Each face's answer, as `identify` would give it."""
    in_order = list(crops.values())
    answers: list[Identification] = []
    for span in chunks(len(in_order), _NAMED_AT_ONCE):
        if part := in_order[span]:
            found = [Identification("unknown", face=crop.number, page=crop.page, reason=crop.flaw) for crop in part]
            answers += gallery.decide(found, _embeddings(part, gallery.model), 1, rate, threshold)
    by_photo = itertools.groupby(zip(in_order, answers, strict=True), lambda pair: pair[0].photo)
    marked = (with_weaker_marked([answer for _, answer in pairs]) for _, pairs in by_photo)
    return dict(zip(crops, itertools.chain.from_iterable(marked), strict=True))


def _by_person(answers: dict[int, Identification]) -> dict[str, list[int]]:
    """Each name, in order, with its faces, most doubtful first."""
    people = defaultdict(list)
    for face in sorted(answers, key=lambda face: (not answers[face].weaker, pages.margin(answers[face]))):
        if name := answers[face].name:
            people[name].append(face)
    return dict(sorted(people.items(), key=lambda person: person[0].casefold()))


@torch.inference_mode()
def _group(
    ledger: Ledger, model: Model, unknown: dict[int, Crop], rate: float | None, threshold: float | None
) -> list[list[int]]:
    """The groups of unknown faces. They are worked out again only if something has changed."""
    inputs = __version__, model.threshold.fingerprint(), rate, threshold, list(unknown)
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()
    if (groups := ledger.groups(key)) is not None:
        return groups
    judged = {face: crop for face, crop in unknown.items() if not crop.flaw}
    groups = []
    if judged:
        numbers: dict[tuple[str, int], int] = {}
        pictures = [numbers.setdefault((crop.photo, crop.page), face) for face, crop in judged.items()]
        places = group(model, _embeddings(judged.values(), model), pictures, rate=rate, threshold=threshold)
        faces = list(judged)
        groups = [[faces[place] for place in own] for own in places]
    groups += [[face] for face in unknown if face not in judged]
    ledger.keep_groups(key, groups)
    return groups


def _folder_names(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """A folder's name for each person, which is not that of a group, a file or a link."""
    with os.scandir(folder) as entries:
        taken = [entry.name for entry in entries if not entry.is_dir(follow_symlinks=False)]
    distinct = DistinctNames([*taken, pages.INDEX])
    # Names that need no change choose first.
    safe = {name: safe_name(name) for name in names}
    in_turn = sorted(safe, key=lambda name: safe[name] != name)
    return {
        name: distinct.claim(f"{safe[name]} (named)" if GROUP.fullmatch(safe[name]) else safe[name]) for name in in_turn
    }


def _place(ledger: Ledger, folder: Path, wanted: dict[Place, int]) -> None:
    """Put each face's crop where it belongs. Only a file that is still as we wrote it is ever removed."""
    placed = ledger.placed()
    stale = placed.keys() - wanted.keys()
    for name, file in stale:
        path = folder / name / file
        is_inside = path.parent.resolve().parent == folder.resolve()
        if is_inside and path.is_file() and zlib.crc32(path.read_bytes()) == placed[name, file]:
            path.unlink()
    for name in {name for name, _ in stale} - {name for name, _ in wanted}:
        with contextlib.suppress(OSError):  # It holds somebody's own files.
            (folder / safe_name(name)).rmdir()
    # Noted before they are written, so that a kill leaves no file that a later run would not know.
    ledger.move(stale, {place: face for place, face in wanted.items() if place not in placed})

    present = {}
    for name in dict.fromkeys(name for name, _ in wanted):
        (folder / name).mkdir(0o700, exist_ok=True)
        present[name] = set(os.listdir(folder / name))  # noqa: PTH208 - only the names are wanted
    missing = [(name, file) for name, file in wanted if file not in present[name]]
    for name, file in tqdm(missing, "writing", unit="crop", disable=None, leave=False, delay=1):
        with replacing(folder / name / file) as draft:
            draft.write_bytes(ledger.jpeg(wanted[name, file]))
