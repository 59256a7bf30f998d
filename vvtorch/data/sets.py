"""Readers of the public face sets, in their publishers' folder layouts, and who in them may be learnt from."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vvtorch.data import folds
from vvtorch.data.folders import find_photos
from vvtorch.errors import DataError

Take = tuple[int, int, str]
"""Yaw and pitch in degrees, and the expression."""

STUDIO_SETS = ("london", "pointing04", "orl")
EVERYDAY_SETS = ("lfw", "cfp", "portraits")

LONDON_PROTOTYPES = 40
MOST_LFW_PHOTOS = 25
"""Of a training person. A few politicians have hundreds, and would outweigh everybody else."""

_LONDON_YAW = {"front": 0, "left_3quarter": 40, "right_3quarter": -40, "left_profile": 90, "right_profile": -90}
_POINTING_NAME = re.compile(r"person(?P<person>\d\d)(?P<series>\d)\d\d(?P<tilt>[+-]\d+)(?P<pan>[+-]\d+)\.jpg")


@dataclass(frozen=True)
class Record:
    """One photo of a set. Positive yaw turns the nose to the picture's left; positive pitch looks up."""

    file: str
    """Relative to the folder that holds the sets."""
    set: str
    person: str
    """The same for one person in LFW and in CFP."""
    prototype: bool
    """Whether a model may be fitted on this person: a studio set's prototype, or an everyday set's training person."""
    series: int | None = None
    yaw: int | None = None
    pitch: int | None = None
    expression: str | None = None
    number: int | None = None
    """Which of the person's photos this is, from 1, in sets that number them. CFP numbers its profiles apart."""
    fold: int | None = None
    """The fold of LFW or CFP whose pairs show this person, if it is one of those kept from training."""
    profile: bool = False
    """Whether the set calls it a profile. CFP does not say to which side, so there `yaw` is None."""

    @property
    def take(self) -> Take:
        """Yaw, pitch and expression. An unlabelled photo counts as frontal and neutral."""
        return self.yaw or 0, self.pitch or 0, self.expression or "neutral"


def read_set(root: Path, name: str) -> list[Record]:
    """Every photo of a public set.

    Args:
        root: The folder that holds the sets, each in a folder of its own name (CFP's is `cfp-dataset`).
        name: `london`, `pointing04`, `orl`, `lfw`, `cfp` or `portraits`.

    Returns:
        The photos, in the order of their paths.
    """
    if name not in _READERS:
        raise DataError(f"no set is called {name!r}; expected one of {', '.join(_READERS)}")
    records = list(_READERS[name](root))
    if not records:
        folder = folds.CFP_FOLDER if name == "cfp" else name
        raise DataError(f"{root / folder}: no photos in the layout of the {name} set")
    return records


def read_folder(root: Path) -> list[Record]:
    """Every photo of a collection that has a folder for each person, and no other labels.

    A photo that lies directly in `root` is a person of its own, as it is to `vvtorch enroll`.

    Returns:
        The photos, with files relative to `root`. Each person's are numbered in the order of their paths.
    """
    if not root.is_dir():
        raise DataError(f"{root}: no such folder; expected one with a folder of photos for each person")
    counts: dict[str, int] = {}
    records = []
    for person, path in find_photos([str(root)]):
        counts[person] = counts.get(person, 0) + 1
        file = Path(path).relative_to(root).as_posix()
        records.append(Record(file, "folder", person, prototype=True, number=counts[person]))
    if not records:
        raise DataError(f"{root}: no photos; expected a folder of photos for each person")
    return records


def training_records(root: Path, sets: Iterable[str] = ("london", "pointing04", *EVERYDAY_SETS)) -> list[Record]:
    """Every photo of the given sets that a model may be fitted on. `held_out` splits them further."""
    records = [record for name in sets for record in read_set(root, name) if record.prototype]
    return [record for record in records if record.set != "lfw" or (record.number or 0) <= MOST_LFW_PHOTOS]


def held_out(record: Record) -> bool:
    """Whether a training person is kept from the recognizer, so that settings and thresholds can be chosen on them.

    That is an eighth of the everyday sets' people, and a third of any smaller set's. The choice depends on the
    name alone, so that it is the same in every run, and for one person in both LFW and CFP.
    """
    if record.set in EVERYDAY_SETS:
        return zlib.crc32(record.person.encode()) % 8 == 0
    name = f"{record.set}/{record.person}".encode(errors="surrogateescape")
    return zlib.crc32(name) % 3 == 0


def _london(root: Path) -> Iterator[Record]:
    people = sorted(path.name[:3] for path in root.glob("london/neutral_front/[0-9]*.jpg"))
    order = np.random.default_rng(0).permutation(len(people))
    prototypes = {people[index] for index in order[:LONDON_PROTOTYPES]}
    for file in _files(root, "london/*_*/[0-9]*.jpg"):
        _, folder, name = file.split("/")
        expression, view = folder.split("_", 1)
        person = name[:3]
        yield Record(
            file,
            "london",
            person,
            prototype=person in prototypes,
            series=1,
            yaw=_LONDON_YAW[view],
            pitch=0,
            expression=expression,
            profile=view.endswith("profile"),
        )


def _pointing(root: Path) -> Iterator[Record]:
    for file in _files(root, "pointing04/Person*/*.jpg"):
        if name := _POINTING_NAME.fullmatch(Path(file).name):
            yield Record(
                file,
                "pointing04",
                name["person"],
                prototype=int(name["person"]) % 2 == 1,
                series=int(name["series"]),
                yaw=int(name["pan"]),
                pitch=int(name["tilt"]),
                expression="neutral",
            )


def _orl(root: Path) -> Iterator[Record]:
    for file in _files(root, "orl/s*/[0-9]*.pgm"):
        _, person, name = file.split("/")
        yield Record(file, "orl", person, prototype=False, number=_number(name))


def _lfw(root: Path) -> Iterator[Record]:
    files = _files(root, "lfw/*/*_[0-9][0-9][0-9][0-9].jpg")
    if not files:
        return
    fold_of = folds.lfw_people(root)
    reserved = folds.reserved_people(root)
    for file in files:
        _, folder, name = file.split("/")
        person = folds.person_key(folder)
        yield Record(file, "lfw", person, person not in reserved, number=_number(name), fold=fold_of.get(person))


def _cfp(root: Path) -> Iterator[Record]:
    files = _files(root, f"{folds.CFP_FOLDER}/Data/Images/[0-9]*/*/[0-9]*.jpg")
    if not files:
        return
    fold_of = folds.cfp_people(root)
    reserved = folds.reserved_people(root)
    for file, person in zip(files, folds.cfp_persons(root, files), strict=True):
        *_, view, name = file.split("/")
        yield Record(
            file,
            "cfp",
            person,
            prototype=person not in reserved,
            number=_number(name),
            fold=fold_of.get(person),
            profile=view == "profile",
        )


def _portraits(root: Path) -> Iterator[Record]:
    for file in _files(root, "portraits/[0-9]*.jpg"):
        yield Record(file, "portraits", f"portrait{Path(file).stem}", prototype=True, number=1)


def _files(root: Path, pattern: str) -> list[str]:
    """The paths that match, relative to `root` and in order."""
    depth = pattern.count("/") + 1
    return ["/".join(parts) for parts in sorted(path.parts[-depth:] for path in root.glob(pattern))]


def _number(name: str) -> int:
    """The last number in a file's name."""
    return int(re.findall(r"\d+", name)[-1])


_READERS: dict[str, Callable[[Path], Iterator[Record]]] = {
    "london": _london,
    "pointing04": _pointing,
    "orl": _orl,
    "lfw": _lfw,
    "cfp": _cfp,
    "portraits": _portraits,
}
