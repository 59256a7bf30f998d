"""`enroll`."""

import os
from argparse import Namespace
from collections import Counter

from tqdm import tqdm

from vvtorch.cli.output import counted, say
from vvtorch.cli.setup import listed_photos, open_gallery, progress, report_passed_over, set_finder
from vvtorch.data.folders import Listing, name_photos
from vvtorch.data.roster import read_roster
from vvtorch.errors import DataError, GalleryError, UsageError
from vvtorch.gallery.enrolment import Subject, where
from vvtorch.gallery.results import Enrolment
from vvtorch.names import clean_name

_DONE = {
    "enrolled": "enrolled",
    "added": "added another photo of",
    "replaced": "replaced the earlier photo of",
    "unchanged": "already enrolled as",
}


def enroll(args: Namespace) -> int:
    """Enrol every photo that can be, and say what became of each."""
    gallery = open_gallery(args, must_exist=False)
    listing = Listing()
    bad_lines: list[DataError] = []
    if args.roster:
        subjects, bad_lines = _from_roster(args)
    else:
        subjects, listing = _from_paths(args)
    for error in bad_lines:
        say(str(error))
    set_finder(gallery.model, args)

    tally = Counter(["refused"] * len(bad_lines))
    for subject, result in zip(subjects, progress(gallery.enrolling(subjects), len(subjects)), strict=True):
        tally[result.status] += 1
        with tqdm.external_write_mode():
            say(_report(str(subject.photo), result))
    if tally.total() > 1:
        say(f"{counted(tally.total(), 'photo')}: " + ", ".join(f"{count} {status}" for status, count in tally.items()))
    report_passed_over(listing)
    return int(tally["refused"] > 0)


def _from_paths(args: Namespace) -> tuple[list[Subject], Listing]:
    if not args.paths:
        raise UsageError("give photos or folders to enrol, or --roster")
    try:
        name = None if args.name is None else clean_name(args.name)
    except GalleryError as error:
        raise UsageError(str(error)) from None
    listing = listed_photos(args.paths)
    named = [(name, path) for path in listing.paths] if name else name_photos(listing.photos)
    return [Subject(person, path, args.face, args.page) for person, path in named], listing


def _from_roster(args: Namespace) -> tuple[list[Subject], list[DataError]]:
    if args.name or args.face or args.page:
        raise UsageError("a roster gives the names, faces and pages; leave out --name, --face and --page")
    if len(args.paths) > 1 or not all(map(os.path.isdir, args.paths)):
        raise UsageError("with --roster, give at most one PATH: the folder that its files are in")
    entries, errors = read_roster(args.roster, *args.paths)
    return [Subject(*entry) for entry in entries], errors


def _report(file: str, result: Enrolment) -> str:
    if result.error:
        return str(result.error) if str(result.error).startswith(file) else f"{file}: {result.error}"
    clauses = [f"{file}: {_DONE[result.status]} {result.name}"]
    if result.faces > 1 and result.box:
        clauses.append(f"took face {result.face} of {result.faces}, {where(result.box)}")
    if result.resembles:
        clauses.append(f"it also strongly matches {result.resembles.name}")
    if result.poor:
        clauses.append("the photo is too poor to get them named often, so enrol a sharper, uncovered one too")
    return "; ".join(clauses)
