"""`list --photos`: what a gallery has stored of each person."""

from argparse import Namespace

from vvtorch import archive
from vvtorch.cli.output import as_json, padded, printable, say
from vvtorch.cli.setup import open_gallery, progress
from vvtorch.gallery.results import StoredPhoto


def list_photos(args: Namespace) -> int:
    """Print each stored photo, with whom else it looks like."""
    gallery = open_gallery(args)
    photos = list(progress(gallery.photos(), sum(gallery.people().values())))
    width = max((len(photo.name) for photo in photos), default=0)
    for photo in photos:
        print(_as_json(photo) if args.json else f"{padded(photo.name, width)}  {photo.id:>5}  {_about(photo)}")
    if args.crops:
        say(f"open {archive.review(gallery, args.crops, photos)}")
    return int(any(photo.damaged for photo in photos))


def _as_json(photo: StoredPhoto) -> str:
    source = photo.source and str(photo.source)
    resembles = photo.resembles and {"name": photo.resembles.name, "score": round(photo.resembles.score, 3)}
    return as_json(vars(photo) | {"source": source, "resembles": resembles})


def _about(photo: StoredPhoto) -> str:
    clauses = [str(photo.source or "given as pixels")]
    if photo.page > 1:
        clauses.append(f"page {photo.page}")
    if photo.resembles:
        clauses.append(f"looks like {photo.resembles.name} ({photo.resembles.score:.2f})")
    if photo.poor:
        clauses.append("too poor to be of much use")
    if photo.damaged:
        clauses.append("damaged")
    return printable("; ".join(clauses))
