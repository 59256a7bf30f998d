"""The commands, their arguments and their help."""

import argparse
import math
from pathlib import Path


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def number(text: str) -> float:
    """A float that is not NaN. argparse puts this function's name in its message."""
    if math.isnan(float(text)):
        raise ValueError
    return float(text)


def parser() -> argparse.ArgumentParser:
    """Each command's `run` names its function, as module:function within `vvtorch.cli`."""
    top = argparse.ArgumentParser(prog="vvtorch", description="Face recognition from one photo per person, offline.")
    commands = top.add_subparsers(metavar="COMMAND", required=True)

    def command(
        name: str, run: str, summary: str, *examples: str, gallery: bool, computes: bool
    ) -> argparse.ArgumentParser:
        epilog = "examples:\n" + "\n".join(f"  vvtorch {name} {example}" for example in examples)
        sub = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        sub.set_defaults(run=run)
        if gallery:
            sub.add_argument("gallery", metavar="GALLERY", help="the gallery file, such as people.db")
        if computes:
            sub.add_argument("--device", help="cpu, cuda or cuda:N (default: CUDA if there is one)")
            sub.add_argument("--model", metavar="FILE", help="a model from `vvtorch train` (default: the shipped one)")
        if gallery and computes:
            about = "yunet is kornia's, and downloads its weights on first use (default: %(default)s)"
            sub.add_argument("--detector", choices=["shipped", "yunet"], default="shipped", help=about)
        return sub

    sub = command(
        "demo",
        "demo:demo",
        "enrol and identify synthetic people, and draw a picture",
        "-o demo.png",
        gallery=False,
        computes=True,
    )
    sub.add_argument("-o", "--output", type=Path, default="vvtorch-demo.png", help="default: %(default)s")

    sub = command(
        "enroll",
        "naming:enroll",
        "add people to a gallery, creating it if need be",
        "people.db portraits/",
        'people.db scan.jpg --name "Ada Lovelace"',
        gallery=True,
        computes=True,
    )
    sub.add_argument(
        "paths", metavar="PATH", nargs="+", help="a photo or folder; a person is named by file or subfolder"
    )
    sub.add_argument("--name", help="one name for all the photos")

    sub = command(
        "identify",
        "naming:identify",
        "name the faces in photos",
        "people.db door.jpg",
        "people.db party/ --csv > names.csv",
        gallery=True,
        computes=True,
    )
    sub.add_argument("paths", metavar="PATH", nargs="+", help="a photo or folder")
    sub.add_argument("--top", metavar="K", type=_count, default=3, help="candidates to list (default: %(default)s)")
    sub.add_argument(
        "--threshold", metavar="T", type=number, help="the score that a match needs (default: suits the gallery)"
    )
    sub.add_argument(
        "--exhaustive", action="store_true", help="compare in full with everybody, even in a large gallery"
    )
    sub.add_argument(
        "--explain", metavar="DIR", type=Path, help="draw each face beside its best virtual view, into DIR"
    )
    form = sub.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON Lines")
    form.add_argument("--csv", action="store_true", help="print CSV for spreadsheets")

    sub = command("list", "roster:list_people", "show who is enrolled", "people.db", gallery=True, computes=False)
    sub.add_argument("--json", action="store_true", help="print JSON Lines")

    sub = command(
        "remove",
        "roster:remove",
        "erase people from a gallery",
        "people.db ada",
        "people.db ada --photo wrong.jpg",
        gallery=True,
        computes=False,
    )
    sub.add_argument("names", metavar="NAME", nargs="+")
    sub.add_argument("--photo", metavar="PATH", help="erase only the photo that was enrolled from this file")

    sub = command(
        "views",
        "views:views",
        "draw the 5×3 sheet of a photo's virtual views",
        "ada.jpg -o sheet.png",
        "ada.jpg -o smile.png --method expression",
        gallery=False,
        computes=True,
    )
    sub.add_argument("photo", metavar="PHOTO")
    sub.add_argument("-o", "--output", metavar="SHEET", type=Path, required=True, help="the picture to write")
    methods = [
        "prior",
        "mirror",
        "parallel",
        "closest",
        "combination",
        "linear",
        "linear-shape",
        "network",
        "lighting",
        "expression",
    ]
    sub.add_argument("--method", choices=methods, default="prior", help="the synthesizer (default: %(default)s)")

    commands.add_parser("train", help="fit a model to prototypes (takes Hydra overrides and flags)")
    commands.add_parser("eval", help="measure accuracy on the face sets (takes Hydra overrides and flags)")
    return top
