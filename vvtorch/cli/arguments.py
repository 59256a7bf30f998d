"""The commands, their arguments and their help."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

from vvtorch import __version__

Add = Callable[..., object]
"""A parser's `add_argument`."""

_EXAMPLES = {
    "demo": ["-o demo.png"],
    "enroll": ["people.db portraits/", 'people.db scan.jpg --name "Ada Lovelace"'],
    "identify": ["people.db door.jpg", "people.db party/ --csv > names.csv"],
    "list": ["people.db"],
    "remove": ["people.db ada", "people.db ada --photo wrong.jpg"],
    "views": ["ada.jpg -o sheet.png", "ada.jpg -o smile.png --method expression"],
}
_METHODS = "prior mirror parallel closest combination linear linear-shape network lighting expression"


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
    top = argparse.ArgumentParser(
        prog="vvtorch",
        description="Face recognition from one photo per person, offline.",
        epilog="examples:\n  vvtorch enroll people.db portraits/\n  vvtorch identify people.db party/",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"vvtorch {__version__}")
    commands = top.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, run: str, summary: str, *shared: Callable[[Add], None]) -> Add:
        sub = commands.add_parser(name, help=summary, description=summary, formatter_class=top.formatter_class)
        sub.epilog = "examples:\n" + "\n".join(f"  vvtorch {name} {example}" for example in _EXAMPLES[name])
        sub.set_defaults(run=run)
        for arguments in shared:
            arguments(sub.add_argument)
        return sub.add_argument

    add = command("demo", "demo:demo", "enrol and identify synthetic people, and draw a picture", _model)
    add("-o", "--output", type=Path, default="vvtorch-demo.png", help="default: %(default)s")

    add = command("enroll", "naming:enroll", "add people to a gallery, creating it if need be", _gallery, _finder)
    add("paths", metavar="PATH", nargs="+", help="a photo or folder; a person is named by file or subfolder")
    add("--name", help="one name for all the photos")

    add = command("identify", "naming:identify", "name the faces in photos", _gallery, _finder)
    add("paths", metavar="PATH", nargs="+", help="a photo or folder")
    add("--top", metavar="K", type=_count, default=3, help="candidates to list (default: %(default)s)")
    add("--threshold", metavar="T", type=number, help="the score that a match needs (default: suits the gallery)")
    add("--exhaustive", action="store_true", help="compare in full with everybody, even in a large gallery")
    add("--explain", metavar="DIR", type=Path, help="draw each face beside its best virtual view, into DIR")
    add = commands.choices["identify"].add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print JSON Lines")
    add("--csv", action="store_true", help="print CSV for spreadsheets")

    add = command("list", "roster:list_people", "show who is enrolled", _gallery)
    add("--json", action="store_true", help="print JSON Lines")

    add = command("remove", "roster:remove", "erase people from a gallery", _gallery)
    add("names", metavar="NAME", nargs="+", help="a name, as `list` shows it")
    add("--photo", metavar="PATH", help="erase only the photo that was enrolled from this file")

    add = command("views", "views:views", "draw the 5×3 sheet of a photo's virtual views", _model)
    add("photo", metavar="PHOTO", help="the photo, whose largest face is turned")
    add("-o", "--output", metavar="SHEET", type=Path, required=True, help="the picture to write")
    add("--method", choices=_METHODS.split(), default="prior", help="the synthesizer (default: %(default)s)")

    commands.add_parser("train", help="fit a model to prototypes (takes Hydra overrides and flags)")
    commands.add_parser("eval", help="measure accuracy on the face sets (takes Hydra overrides and flags)")
    return top


def _gallery(add: Add) -> None:
    add("gallery", metavar="GALLERY", help="the gallery file, such as people.db")


def _model(add: Add) -> None:
    add("--device", help="cpu, cuda or cuda:N (default: CUDA if there is one)")
    add("--model", metavar="FILE", help="a model from `vvtorch train` (default: the shipped one)")


def _finder(add: Add) -> None:
    _model(add)
    about = "yunet is kornia's, and downloads its weights on first use (default: %(default)s)"
    add("--detector", choices=["shipped", "yunet"], default="shipped", help=about)
