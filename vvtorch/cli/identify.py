"""`identify`."""

import io
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable
from pathlib import Path

from PIL import Image
from tqdm import tqdm

from vvtorch import archive
from vvtorch.cli.output import Line, as_json, say, spreadsheet, table
from vvtorch.cli.setup import listed_photos, open_gallery, progress, report_passed_over, set_finder
from vvtorch.data.folders import make_output_folder, stem_of
from vvtorch.errors import OutputError
from vvtorch.files import DistinctNames, safe_name
from vvtorch.gallery.gallery import Gallery
from vvtorch.gallery.results import Identification
from vvtorch.pictures import is_ours_or_free, save_picture

_PRIVATE = 0o600


def identify(args: Namespace) -> int:
    """Print a line for each face, and for each page with none."""
    gallery = open_gallery(args)
    listing = listed_photos(args.paths)
    files = listing.paths
    set_finder(gallery.model, args)
    outputs = _outputs(args, gallery)
    heading, format_line = _format(args, files, gallery)
    if heading:
        print(heading)

    failed = False
    advice = gallery.model.threshold.advice
    unadvised = False
    options = {"top": args.top, "rate": args.rate, "threshold": args.threshold, "exhaustive": args.exhaustive}
    for file, faces in zip(files, progress(gallery.identify_many(files, **options), len(files)), strict=True):
        problems = [str(face.error) for face in faces if face.error]
        for write in outputs:
            try:
                write(file, faces)
            except OutputError as error:
                problems.append(str(error))
        with tqdm.external_write_mode():
            print("\n".join(format_line(_line(file, face)) for face in faces))
            for problem in problems:
                say(problem)
            if all(face.status == "no_face" for face in faces):
                say(f"{file}: no face found")
        failed |= bool(problems)
        unadvised |= any(face.reason == advice for face in faces)
    if advice and unadvised:
        say(advice)
    report_passed_over(listing)
    return int(failed or bool(gallery.damaged()))


def _format(args: Namespace, files: list[str], gallery: Gallery) -> tuple[str, Callable[[Line], str]]:
    """The heading, and what formats each line."""
    if args.json:
        return "", as_json
    if args.csv:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        return spreadsheet()
    return table(max(4, *map(len, files)), max([12, *map(len, gallery.people())]))


def _line(file: str, face: Identification) -> Line:
    def rounded(value: float | None, digits: int) -> float | None:
        return None if value is None else round(value, digits)

    return {
        "file": file,
        "page": face.page,
        "face": face.face,
        "status": face.status,
        "name": face.name,
        "score": rounded(face.score, 3),
        "needed": rounded(face.threshold, 3),
        "weaker": face.weaker,
        "reason": face.reason,
        "candidates": [{"name": one.name, "score": round(one.score, 3)} for one in face.candidates],
        "yaw": rounded(face.yaw, 1),
        "pitch": rounded(face.pitch, 1),
        "box": face.box and [round(edge, 1) for edge in face.box],
    }


def _outputs(args: Namespace, gallery: Gallery) -> list[Callable[[str, list[Identification]], object]]:
    """What writes each of the files that were asked for, given a photo and its faces."""
    outputs: list[Callable[[str, list[Identification]], object]] = []
    if args.draw:
        drawn = _Pictures(args.draw, ".jpg", numbered=False)
        outputs.append(lambda file, faces: drawn.save(file, archive.draw(file, faces)))
    if args.explain:
        explained = _Pictures(args.explain, ".png", numbered=True)
        outputs.append(lambda file, faces: explained.save(file, archive.explain(gallery, file, faces)))
    if args.xmp:
        outputs.append(lambda file, faces: archive.write_xmp(file, faces, gallery.store.path.name))
    return outputs


class _Pictures:
    """Saves pictures in a folder, named after their photos and never over a file of somebody else's."""

    def __init__(self, folder: Path, suffix: str, *, numbered: bool) -> None:
        make_output_folder(folder)
        self.folder = folder
        self.suffix = suffix
        self.numbered = numbered
        self.names = DistinctNames()

    def save(self, photo: str, pictures: Iterable[Image.Image]) -> None:
        for number, picture in enumerate(pictures, 1):
            stem = safe_name(stem_of(photo)) + (f"-{number}" if self.numbered or number > 1 else "")
            path = self.folder / self.names.claim(stem, self.suffix)
            while not is_ours_or_free(path):
                path = self.folder / self.names.claim(stem, self.suffix)
            save_picture(picture, path, mode=_PRIVATE, quality=90)
