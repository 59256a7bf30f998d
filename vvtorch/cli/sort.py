"""`sort`."""

from argparse import Namespace

from vvtorch import archive
from vvtorch.cli.output import counted, say
from vvtorch.cli.setup import open_gallery, report_passed_over, set_finder


def sort(args: Namespace) -> int:
    """Sort the faces, and say what the folder now holds."""
    gallery = open_gallery(args)
    set_finder(gallery.model, args)
    done = archive.sort(gallery, args.paths, args.output, rate=args.rate, threshold=args.threshold)
    for error in done.errors:
        say(error)
    report_passed_over(done.listing)
    if done.too_small:
        say(f"left out {counted(done.too_small, 'face')} too small to be named")
    named = counted(sum(map(len, done.people.values())), "face")
    unknown = counted(sum(map(len, done.groups)), "unknown face")
    say(f"{counted(done.photos, 'photo')}, {done.read} of them read now")
    say(f"{named} under {counted(len(done.people), 'name')}, and {unknown} in {counted(len(done.groups), 'group')}")
    say(f"open {done.page}")
    return int(bool(done.errors or gallery.damaged()))
