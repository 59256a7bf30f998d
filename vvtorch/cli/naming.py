"""`enroll` and `identify`."""

import io
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

from vvtorch.cli.output import Line, as_json, counted, say, spreadsheet, table
from vvtorch.data.folders import find_photos
from vvtorch.devices import pick_device
from vvtorch.errors import GalleryError, UnreadableError, UsageError
from vvtorch.gallery.explain import explain
from vvtorch.gallery.gallery import Enrolment, Gallery, Identification
from vvtorch.gallery.store import clean_name
from vvtorch.model import pretrained
from vvtorch.synthesis import PriorDeformation

T = TypeVar("T")

_DONE = {"enrolled": "enrolled", "added": "added another photo of", "unchanged": "already enrolled as"}


def enroll(args: Namespace) -> int:
    """Enrol every photo that can be, and say what became of each."""
    try:
        name = None if args.name is None else clean_name(args.name)
    except GalleryError as error:
        raise UsageError(str(error)) from None
    gallery = _gallery(args)
    named, tally = [(name or own, file) for own, file in _photos(args)], Counter[str]()
    for (_, file), result in zip(named, _progress(gallery.enrolling(named), len(named)), strict=True):
        tally[result.status] += 1
        with tqdm.external_write_mode():
            say(_report(file, result))
    if len(named) > 1:
        say(f"{counted(len(named), 'photo')}: " + ", ".join(f"{count} {status}" for status, count in tally.items()))
    return int(tally["refused"] > 0)


def _report(file: str, result: Enrolment) -> str:
    if result.error:
        return str(result.error) if str(result.error).startswith(file) else f"{file}: {result.error}"
    alike = f"; it also strongly matches {result.resembles.name}" if result.resembles else ""
    return f"{file}: {_DONE[result.status]} {result.name}{alike}"


def identify(args: Namespace) -> int:
    """Print a line for each face, and for each photo with none."""
    gallery = _gallery(args)
    gallery.store.version()
    files, status = [file for _, file in _photos(args)], 0
    format_line: Callable[[Line], str]
    if args.json:
        heading, format_line = "", lambda line: as_json({key: line[key] for key in line if key != "needed"})
    elif args.csv:
        heading, format_line = spreadsheet()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
    else:
        heading, format_line = table(max(4, *map(len, files)), max([12, *map(len, gallery.people())]))
    turn = None
    if args.explain:
        args.explain.mkdir(0o700, parents=True, exist_ok=True)
        turn = PriorDeformation(gallery.model.prior, 256)
    print(heading, end="\n" * bool(heading))
    results = gallery.identify_many(files, top=args.top, threshold=args.threshold, exhaustive=args.exhaustive)
    for file, faces in zip(files, _progress(results, len(files)), strict=True):
        with tqdm.external_write_mode():
            print("\n".join(format_line(_line(file, face)) for face in faces))
            if faces[0].status in ("unreadable", "no_face"):
                say(str(faces[0].error or f"{file}: no face found"))
        status |= faces[0].status == "unreadable"
        if turn is not None:
            explain(gallery, turn, file, faces, args.explain)
    return status | bool(gallery.damaged())


def _line(file: str, face: Identification) -> Line:
    def rounded(value: float | None, digits: int) -> float | None:
        return None if value is None else round(value, digits)

    return {
        "file": file,
        "status": face.status,
        "name": face.name,
        "score": rounded(face.score, 3),
        "needed": face.threshold,
        "candidates": [{"name": c.name, "score": round(c.score, 3)} for c in face.candidates],
        "yaw": rounded(face.yaw, 1),
        "pitch": rounded(face.pitch, 1),
        "box": face.box and [round(edge, 1) for edge in face.box],
    }


def _gallery(args: Namespace) -> Gallery:
    device, model = pick_device(args.device), pretrained(args.model)
    if args.detector == "yunet":
        from vvtorch.nn.yunet import YuNetFinder  # Importing kornia takes a second.

        model.finder = YuNetFinder(model.finder.landmarker)
    return Gallery(args.gallery, model, device)


def _photos(args: Namespace) -> list[tuple[str, str]]:
    if not (photos := list(find_photos(args.paths))):
        raise UnreadableError(f"{', '.join(args.paths)}: no photos found")
    return photos


def _progress(results: Iterable[T], total: int) -> Iterator[T]:
    return iter(tqdm(results, total=total, unit="photo", disable=None, leave=False, delay=1))
