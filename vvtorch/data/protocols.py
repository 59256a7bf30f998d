"""Who is enrolled and who is asked about, in each evaluation. No probe's person is among its prototypes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from vvtorch.data.folds import TEST_FOLDS, Pair, cfp_pairs, lfw_pairs
from vvtorch.data.sets import Record, Take, read_folder, read_set
from vvtorch.errors import DataError

Rule = Callable[[Record], bool]


@dataclass(frozen=True)
class Protocol:
    """One photo of each enrolled person, and the probes. A probe whose person is not enrolled is a stranger."""

    name: str
    enrolled: list[Record]
    probes: list[Record]
    prototypes: list[str] = field(default_factory=list)
    """The people whom a method may learn from, in the order that it takes them."""
    usual_prototypes: int | None = None
    """How many of those it gets by default, if not all."""
    photos: dict[tuple[str, Take], Record] = field(default_factory=dict)
    """Everybody's photo at each take, from the enrolled photos' sitting."""
    subject: Literal["largest", "central"] = "largest"
    """Which face counts, in a photo of several."""
    pairs: list[Pair] = field(default_factory=list)
    """If there are any, the task is to verify these. `enrolled` holds their first photos, and `probes` their second."""

    @property
    def takes(self) -> list[Take]:
        """The enrolled photos' pose and expression, and then the probes' others."""
        return list(dict.fromkeys([self.enrolled[0].take, *sorted({record.take for record in self.probes})]))


def read_draws(root: Path, name: str, *, folds: bool = False) -> list[Protocol]:
    """Every draw of a protocol. Its figures are over the probes of all of them.

    Args:
        root: The folder that holds the sets or, for `folder` and `folder-strangers`, the people's folders.
        name: One of `PROTOCOLS`.
        folds: In `pointing-sitting` and `pointing-30`, also score the prototypes, with the test people as theirs.
            That is only for methods that learn all they know from `Protocol.prototypes`.
    """
    if name not in PROTOCOLS:
        raise DataError(f"no protocol is called {name!r}; expected one of {', '.join(PROTOCOLS)}")
    draws = _SITTINGS[name](root, name, folds) if name in _SITTINGS else _PLAIN[name](root, name)
    for draw in draws:
        people = {record.person for record in draw.enrolled}
        if not any(probe.person in people for probe in draw.probes):
            raise DataError(f"{root}: it lacks the photos that {name} needs")
    return draws


def read_protocol(root: Path, name: str) -> Protocol:
    """The protocol of that name, or its first draw."""
    return read_draws(root, name)[0]


# Which photos are enrolled, and which are probes.


def _at(yaw: int, series: int = 1) -> Rule:
    return lambda photo: photo.series == series and photo.take == (yaw, 0, "neutral")


def _within(least_yaw: int, most_yaw: int, most_pitch: int, series: int = 2) -> Rule:
    def rule(photo: Record) -> bool:
        yaw, pitch, _ = photo.take
        return photo.series == series and least_yaw <= abs(yaw) <= most_yaw and abs(pitch) <= most_pitch

    return rule


def _profile(photo: Record) -> bool:
    return photo.profile


def _no_profile(photo: Record) -> bool:
    return not photo.profile


def _first(photo: Record) -> bool:
    return photo.number == 1 and not photo.profile


def _protocol(name: str, records: list[Record], enrols: Rule, asks: Rule) -> Protocol:
    """Everybody in `records` is enrolled, and all but the prototypes are asked about."""
    enrolled = sorted(filter(enrols, records), key=lambda photo: photo.person)
    probes = [photo for photo in records if asks(photo) and not enrols(photo) and not photo.prototype]
    prototypes = sorted({photo.person for photo in records if photo.prototype})
    sitting = {photo.series for photo in enrolled} - {None}
    photos = {(photo.person, photo.take): photo for photo in records if photo.series in sitting}
    return Protocol(name, enrolled, probes, prototypes, photos=photos)


def _enrolling(protocol: Protocol, people: Collection[str]) -> Protocol:
    """The same with only those people enrolled, so that the others' probes are strangers."""
    return replace(protocol, enrolled=[photo for photo in protocol.enrolled if photo.person in people])


def _tested(protocol: Protocol) -> list[str]:
    return sorted({photo.person for photo in protocol.probes})


# The studio sets.

_DRAWS_OF_18, _REFERENCE_FACES = 20, 10


def _studio(set_: str, enrols: Rule, asks: Rule, root: Path, name: str) -> list[Protocol]:
    protocol = _protocol(name, read_set(root, set_), enrols, asks)
    if set_ == "pointing04":  # It has few people, so its prototypes are enrolled too, as rivals.
        return [protocol]
    people = _tested(protocol)
    return [_enrolling(protocol, people[: len(people) // 2] if name.endswith("-strangers") else people)]


def _london_18(root: Path, name: str) -> list[Protocol]:
    """As many people and reference faces as the 1998 paper had."""
    (london,) = _studio("london", _at(0), _no_profile, root, name)
    draws = []
    for seed in range(_DRAWS_OF_18):
        random = np.random.default_rng(seed)
        people = random.permutation(_tested(london)).tolist()[:18]
        references = random.permutation(london.prototypes).tolist()
        probes = [photo for photo in london.probes if photo.person in people]
        draw = replace(london, probes=probes, prototypes=references, usual_prototypes=_REFERENCE_FACES)
        draws.append(_enrolling(draw, people))
    return draws


def _sittings(enrolled_yaw: int, root: Path, name: str, folds: bool, *, rivals: bool) -> list[Protocol]:
    """The 5×3 grid of each series of Pointing'04, against one photo of that series.

    With `rivals`, the prototypes are enrolled too.
    """
    roles = [read_set(root, "pointing04")]
    if folds:
        roles.append([replace(photo, prototype=not photo.prototype) for photo in roles[0]])
    draws = [
        _protocol(name, records, _at(enrolled_yaw, series), _within(0, 30, 15, series))
        for records in roles
        for series in (1, 2)
    ]
    return draws if rivals else [_enrolling(draw, _tested(draw)) for draw in draws]


# The everyday sets.

_LFW_DRAWS, _LFW_PEOPLE, _LAST_LFW_PROBE = 10, 100, 5


def _test_people(root: Path, set_: str) -> list[Record]:
    return [photo for photo in read_set(root, set_) if photo.fold in TEST_FOLDS]


def _lfw_100(root: Path, name: str) -> list[Protocol]:
    lfw = _protocol(name, _test_people(root, "lfw"), _first, lambda photo: (photo.number or 0) <= _LAST_LFW_PROBE)
    lfw = replace(lfw, subject="central")
    orders = (np.random.default_rng(seed).permutation(_tested(lfw)).tolist() for seed in range(_LFW_DRAWS))
    return [_enrolling(lfw, people[:_LFW_PEOPLE]) for people in orders]


def _cfp(asks: Rule, enrolled_folds: Collection[int], root: Path, name: str) -> list[Protocol]:
    records = _test_people(root, "cfp")
    people = {photo.person for photo in records if photo.fold in enrolled_folds}
    return [_enrolling(_protocol(name, records, _first, asks), people)]


def _lfw_pairs(root: Path, name: str) -> list[Protocol]:
    protocol = _verification(root, name, read_set(root, "lfw"), lfw_pairs(root, TEST_FOLDS))
    return [replace(protocol, subject="central")]


def _cfp_pairs(kind: str, root: Path, name: str) -> list[Protocol]:
    return [_verification(root, name, read_set(root, "cfp"), cfp_pairs(root, kind, TEST_FOLDS))]


def _verification(root: Path, name: str, records: list[Record], pairs: list[Pair]) -> Protocol:
    by_file = {photo.file: photo for photo in records}
    firsts = sorted({pair.first for pair in pairs})
    seconds = sorted({pair.second for pair in pairs})
    if missing := {*firsts, *seconds} - by_file.keys():
        raise DataError(f"{root / min(missing)}: no such photo, and {name} needs it")
    if {pair.fold for pair in pairs} != set(TEST_FOLDS):
        raise DataError(f"{root}: it lacks the pairs of folds 8 and 9, which {name} needs")
    return Protocol(name, [by_file[file] for file in firsts], [by_file[file] for file in seconds], pairs=pairs)


# A user's own collection.


def _folder(root: Path, name: str) -> list[Protocol]:
    """Each person's first photo is enrolled. For `folder-strangers`, only every second person's of those with more."""
    records = [replace(photo, prototype=False) for photo in read_folder(root)]
    protocol = _protocol(name, records, _first, _no_profile)
    if len(protocol.enrolled) < 2 or not protocol.probes:
        raise DataError(f"{root}: expected folders for two or more people, and a second photo of at least one")
    return [_enrolling(protocol, _tested(protocol)[::2]) if name == "folder-strangers" else protocol]


_PLAIN: dict[str, Callable[[Path, str], list[Protocol]]] = {
    "london": partial(_studio, "london", _at(0), _no_profile),
    "london-turned": partial(_studio, "london", _at(40), _no_profile),
    "london-profile": partial(_studio, "london", _at(0), _profile),
    "london-strangers": partial(_studio, "london", _at(0), _no_profile),
    "london-18": _london_18,
    "pointing-grid": partial(_studio, "pointing04", _at(15), _within(0, 30, 15)),
    "pointing-wide": partial(_studio, "pointing04", _at(0), _within(0, 45, 30)),
    "pointing-far": partial(_studio, "pointing04", _at(0), _within(60, 60, 30)),
    "pointing-all": partial(_studio, "pointing04", _at(0), _within(0, 90, 90)),
    "orl": partial(_studio, "orl", _first, _no_profile),
    "orl-strangers": partial(_studio, "orl", _first, _no_profile),
    "lfw-100": _lfw_100,
    "lfw-pairs": _lfw_pairs,
    "cfp-frontal": partial(_cfp, _no_profile, TEST_FOLDS),
    "cfp-profile": partial(_cfp, _profile, TEST_FOLDS),
    "cfp-strangers": partial(_cfp, _no_profile, TEST_FOLDS[:1]),
    "cfp-strangers-profile": partial(_cfp, _profile, TEST_FOLDS[:1]),
    "cfp-pairs-ff": partial(_cfp_pairs, "FF"),
    "cfp-pairs-fp": partial(_cfp_pairs, "FP"),
    "folder": _folder,
    "folder-strangers": _folder,
}
_SITTINGS: dict[str, Callable[[Path, str, bool], list[Protocol]]] = {
    "pointing-sitting": partial(_sittings, 15, rivals=True),
    "pointing-30": partial(_sittings, 0, rivals=False),
}
PROTOCOLS = (*_PLAIN, *_SITTINGS)

SECOND_ROWS = {"cfp-strangers": "cfp-strangers-profile"}
"""Protocols that are always reported with another."""
