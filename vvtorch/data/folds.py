"""The official pairs of LFW and CFP, and the people whom they keep from training."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from vvtorch.errors import DataError

CFP_FOLDER = "cfp-dataset"

TEST_FOLDS = (8, 9)
RESERVED_FOLDS = (8, 9, 10)
"""Nobody in these folds of either set is learnt from. Fold 10 is left for an independent check."""


@dataclass(frozen=True)
class Pair:
    """Two photos, as paths relative to the folder that holds the sets, and whether they show one person."""

    first: str
    second: str
    same: bool
    fold: int


def person_key(name: str) -> str:
    """A name's letters in lower case, which is the same however LFW and CFP punctuate it."""
    return re.sub("[^a-z]", "", name.lower())


def lfw_pairs(root: Path, folds: Iterable[int]) -> list[Pair]:
    """The pairs of `lfw/pairs.txt` in the given folds, which count from 1."""
    path = root / "lfw" / "pairs.txt"
    lines = [line.split() for line in _lines(path)]
    try:
        fold_size = 2 * int(lines[0][1])  # The header counts the folds, and a fold's pairs of each kind.
        return [_lfw_pair(line, fold) for fold in folds for line in lines[1:][(fold - 1) * fold_size :][:fold_size]]
    except (ValueError, IndexError):
        raise DataError(f"{path}: not in the format of LFW's pairs.txt") from None


def cfp_pairs(root: Path, kind: str, folds: Iterable[int]) -> list[Pair]:
    """CFP's pairs in those of the given folds that are there. `kind` is FF (two fronts) or FP (front and profile)."""
    protocol = root / CFP_FOLDER / "Protocol"
    pairs = []
    try:
        firsts, seconds = (_cfp_files(protocol / f"Pair_list_{view}.txt") for view in kind)
        for fold in folds:
            folder = protocol / "Split" / kind / f"{fold:02}"
            if not folder.is_dir():
                continue
            for name in ("same", "diff"):
                for line in _lines(folder / f"{name}.txt"):
                    first, second = line.split(",")
                    pairs.append(Pair(firsts[int(first)], seconds[int(second)], name == "same", fold))
    except (ValueError, KeyError):
        raise DataError(f"{protocol}: not in the format of CFP's protocol") from None
    return pairs


def cfp_persons(root: Path, files: Iterable[str]) -> list[str]:
    """The `person_key` of each CFP photo. A folder's number is the line of its person in `list_name.txt`."""
    path = root / CFP_FOLDER / "Data" / "list_name.txt"
    names = _lines(path)
    try:
        return [person_key(names[int(file.split("/")[-3]) - 1]) for file in files]
    except (ValueError, IndexError):
        raise DataError(f"{path}: it does not name every folder of Data/Images") from None


def lfw_people(root: Path) -> dict[str, int]:
    """The fold of each person in LFW's reserved folds."""
    pairs = lfw_pairs(root, RESERVED_FOLDS)
    return {person_key(file.split("/")[1]): pair.fold for pair in pairs for file in (pair.first, pair.second)}


def cfp_people(root: Path) -> dict[str, int]:
    """The fold of each person in CFP's reserved folds."""
    pairs = cfp_pairs(root, "FF", RESERVED_FOLDS) + cfp_pairs(root, "FP", RESERVED_FOLDS)
    people = cfp_persons(root, [file for pair in pairs for file in (pair.first, pair.second)])
    return dict(zip(people, (pair.fold for pair in pairs for _ in range(2)), strict=True))


def reserved_people(root: Path) -> set[str]:
    """Everybody in the reserved folds of whichever of LFW and CFP lie under `root`. Some people are in both sets."""
    people: set[str] = set()
    if (root / "lfw").is_dir():
        people |= lfw_people(root).keys()
    if (root / CFP_FOLDER).is_dir():
        people |= cfp_people(root).keys()
    return people


def _lfw_pair(fields: list[str], fold: int) -> Pair:
    """A line is `name number number` for one person, or `name number name number` for two."""
    same = len(fields) == 3
    name, number, other, other_number = (*fields[:2], fields[0], fields[2]) if same else fields
    first = f"lfw/{name}/{name}_{int(number):04}.jpg"
    second = f"lfw/{other}/{other}_{int(other_number):04}.jpg"
    return Pair(first, second, same, fold)


def _cfp_files(path: Path) -> dict[int, str]:
    """The photo that each number of the pairs stands for."""
    entries = (line.split() for line in _lines(path))
    return {int(number): f"{CFP_FOLDER}/{file.removeprefix('../')}" for number, file in entries}


def _lines(path: Path) -> list[str]:
    try:
        text = path.read_text("latin-1")
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}") from None
    return [line for line in text.splitlines() if line.strip()]
