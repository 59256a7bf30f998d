"""The commands, their arguments and their help. Nothing here imports torch, so help comes at once."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from vvtorch import __version__

Parser = argparse.ArgumentParser

_METHODS = "prior mirror parallel closest combination linear linear-shape network lighting expression"
_INPUTS = "insightface sface adaface imagenet"


class _Command(NamedTuple):
    run: str
    """Its function, as module:function within `vvtorch.cli`."""
    summary: str
    add_arguments: Callable[[Parser], None]
    examples: list[str]


def parser() -> Parser:
    """The parser of every command. The `run` of its result names the command's function."""
    top = Parser(
        prog="vvtorch",
        description="Face recognition from one photo per person, offline.",
        epilog=_examples("vvtorch", ["enroll people.db portraits/", "sort people.db photos/ -o sorted/"]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"vvtorch {__version__}")
    commands = top.add_subparsers(metavar="COMMAND", required=True)
    for name, command in _COMMANDS.items():
        sub = commands.add_parser(
            name,
            help=command.summary,
            description=command.summary,
            epilog=_examples(f"vvtorch {name}", command.examples),
            formatter_class=top.formatter_class,
        )
        sub.set_defaults(run=command.run)
        command.add_arguments(sub)
    commands.add_parser("train", help="fit a model to labelled faces (takes Hydra overrides and flags)")
    commands.add_parser("eval", help="measure accuracy on the face sets (takes Hydra overrides and flags)")
    return top


def _examples(command: str, examples: list[str]) -> str:
    return "examples:\n" + "\n".join(f"  {command} {example}" for example in examples)


# Types. argparse puts a function's name in its message.


def count(text: str) -> int:
    """A whole number of at least 1."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def number(text: str) -> float:
    """A float that is not NaN."""
    if math.isnan(float(text)):
        raise ValueError
    return float(text)


def share(text: str) -> float:
    """A share, as 0.01 or as 1%."""
    value = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    if not 0 < value <= 0.5:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share of up to a half, such as 0.01 or 1%")
    return value


# Arguments that several commands have.


def _gallery(command: Parser) -> None:
    command.add_argument("gallery", metavar="GALLERY", help="the gallery file, such as people.db")


def _photos(command: Parser) -> None:
    command.add_argument("paths", metavar="PATH", nargs="+", help="a photo or folder")


def _json(command: Parser) -> None:
    command.add_argument("--json", action="store_true", help="print JSON Lines")


def _model(command: Parser) -> None:
    add = command.add_argument_group("model").add_argument
    add(
        "--model",
        metavar="FILE",
        help="a file from `train` or `calibrate`, an .onnx, dlib's .dat, hf://owner/repo/file, sface, or default. "
        "A gallery remembers it",
    )
    add("--input", metavar="KIND", choices=_INPUTS.split(), help="how an .onnx wants its pixels: %(choices)s")
    add("--device", help="cpu, cuda or cuda:N (default: CUDA if there is one)")


def _finder(command: Parser) -> None:
    add = command.add_argument_group("finding faces").add_argument
    add(
        "--detector",
        choices=["shipped", "yunet"],
        default="shipped",
        help="yunet is kornia's, and downloads its weights on first use (default: %(default)s)",
    )
    add("--smallest", metavar="PIXELS", type=count, help="the width of the smallest face to look for")


def _decision(command: Parser) -> None:
    add = command.add_argument_group("naming").add_mutually_exclusive_group().add_argument
    add("--rate", metavar="R", type=share, help="the share of strangers that may be given a name (default: 2%%)")
    add("--threshold", metavar="T", type=number, help="a fixed score that a match needs, in place of a rate")


# Each command's own arguments.


def _demo(command: Parser) -> None:
    command.add_argument("-o", "--output", type=Path, default="vvtorch-demo.png", help="default: %(default)s")
    _model(command)


def _enroll(command: Parser) -> None:
    _gallery(command)
    add = command.add_argument
    add("paths", metavar="PATH", nargs="*", help="a photo or folder; a person is named by file or subfolder")
    add("--name", help="one name for all the photos")
    add("--face", metavar="N", type=count, help="which of a photo's faces to take, from 1, largest first")
    add("--page", metavar="N", type=count, help="which page of a TIFF file to take it from")
    add("--roster", metavar="CSV", type=Path, help="a table with the columns name and file, and maybe face and page")
    _model(command)
    _finder(command)


def _identify(command: Parser) -> None:
    _gallery(command)
    _photos(command)
    add = command.add_argument
    add("--top", metavar="K", type=count, default=3, help="candidates to list (default: %(default)s)")
    add("--exhaustive", action="store_true", help="compare in full with everybody, even in a large gallery")
    add("--draw", metavar="DIR", type=Path, help="write each photo with boxes and names into DIR")
    add("--xmp", action="store_true", help="write the named faces to a sidecar beside each photo")
    add("--explain", metavar="DIR", type=Path, help="draw each face beside its best virtual view, into DIR")
    add = command.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print JSON Lines")
    add("--csv", action="store_true", help="print CSV for spreadsheets")
    _decision(command)
    _model(command)
    _finder(command)


def _sort(command: Parser) -> None:
    _gallery(command)
    _photos(command)
    command.add_argument("-o", "--output", metavar="DIR", type=Path, required=True, help="the folder to fill")
    _decision(command)
    _model(command)
    _finder(command)


def _compare(command: Parser) -> None:
    command.add_argument("photos", metavar="PHOTO", nargs=2, help="a photo of one person")
    _json(command)
    _decision(command)
    _model(command)
    _finder(command)


def _list(command: Parser) -> None:
    _gallery(command)
    add = command.add_argument
    add("--photos", action="store_true", help="show each stored photo, and which look like somebody else")
    add("--crops", metavar="DIR", type=Path, help="also write a page of the stored crops into DIR")
    _json(command)
    _model(command)


def _rename(command: Parser) -> None:
    _gallery(command)
    command.add_argument("old", metavar="OLD", help="a name, as `list` shows it")
    command.add_argument("new", metavar="NEW", help="the name to give them")
    command.add_argument("--merge", action="store_true", help="if NEW is enrolled already, make the two one person")


def _remove(command: Parser) -> None:
    _gallery(command)
    command.add_argument("names", metavar="NAME", nargs="+", help="a name, as `list` shows it")
    add = command.add_mutually_exclusive_group().add_argument
    add("--photo", metavar="PATH", help="erase only the photo that was enrolled from this file")
    add("--id", metavar="N", type=count, help="erase only the photo that `list --photos` shows with this number")


def _views(command: Parser) -> None:
    add = command.add_argument
    add("photo", metavar="PHOTO", help="the photo, whose largest face is turned")
    add("-o", "--output", metavar="SHEET", type=Path, required=True, help="the picture to write")
    add("--method", choices=_METHODS.split(), default="prior", help="the synthesizer (default: %(default)s)")
    add("--animate", action="store_true", help="write an animation of the head turning: a .gif, .webp or .png")
    _model(command)


def _frontalize(command: Parser) -> None:
    command.add_argument("photo", metavar="PHOTO", help="the photo, whose largest face is turned")
    command.add_argument("-o", "--output", metavar="PICTURE", type=Path, required=True, help="the picture to write")
    _model(command)


def _calibrate(command: Parser) -> None:
    command.add_argument("folder", metavar="DIR", type=Path, help="a folder that holds a folder for each person")
    command.add_argument("-o", "--output", metavar="OUT", type=Path, required=True, help="the model file to write")
    _model(command)


def _landmarks(command: Parser) -> None:
    command.add_argument("folder", metavar="DIR", type=Path, help="a folder of photos, or of face sets")
    command.add_argument("-o", "--output", metavar="FILE", type=Path, help="default: DIR/landmarks.npz")
    sets = "london pointing04 orl lfw cfp portraits"
    command.add_argument("--sets", nargs="+", choices=sets.split(), help="the public sets in DIR, if it holds those")


_COMMANDS = {
    "demo": _Command("demo:demo", "enrol and identify synthetic people, and draw a picture", _demo, ["-o demo.png"]),
    "enroll": _Command(
        "enroll:enroll",
        "add people to a gallery, creating it if need be",
        _enroll,
        ["people.db portraits/", 'people.db team.jpg --name "Ada Lovelace" --face 2', "people.db --roster people.csv"],
    ),
    "identify": _Command(
        "identify:identify",
        "name the faces in photos",
        _identify,
        ["people.db door.jpg", "people.db party/ --csv > names.csv", "people.db party/ --draw drawn/ --xmp"],
    ),
    "sort": _Command(
        "sort:sort",
        "sort the faces in photos by person, group the unknown ones, and make a page to look through",
        _sort,
        ["people.db photos/ -o sorted/"],
    ),
    "compare": _Command("compare:compare", "say whether two photos show one person", _compare, ["a.jpg b.jpg"]),
    "list": _Command("people:list_people", "show who is enrolled", _list, ["people.db", "people.db --photos"]),
    "rename": _Command(
        "people:rename",
        "give a person another name",
        _rename,
        ['people.db ada "Ada Lovelace"', "people.db ada2 ada --merge"],
    ),
    "remove": _Command(
        "people:remove",
        "erase people from a gallery",
        _remove,
        ["people.db ada", "people.db ada --photo wrong.jpg"],
    ),
    "views": _Command(
        "views:views",
        "draw the 5×3 sheet of a photo's virtual views",
        _views,
        ["ada.jpg -o sheet.png", "ada.jpg -o smile.png --method expression", "ada.jpg -o turning.gif --animate"],
    ),
    "frontalize": _Command("views:frontalize", "turn a face to the front", _frontalize, ["turned.jpg -o front.png"]),
    "calibrate": _Command(
        "calibrate:calibrate",
        "fit a model's threshold to a folder of people",
        _calibrate,
        ["people/ --model net.onnx --input insightface -o net.safetensors"],
    ),
    "landmarks": _Command(
        "landmarks:landmarks",
        "label photos with MediaPipe's face mesh, for training",
        _landmarks,
        ["faces/"],
    ),
}
