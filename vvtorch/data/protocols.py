"""Who is enrolled and who is asked about, in each evaluation. Every probe is of a test person."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vvtorch.data.sets import Record, Take, read_set
from vvtorch.errors import DataError

Rule = Callable[[Record], bool]


@dataclass(frozen=True)
class Protocol:
    """One photo of each enrolled person, and the probes. A probe whose person is not enrolled is a stranger."""

    name: str
    enrolled: list[Record]
    probes: list[Record]
    takes: list[Take]
    """The enrolled photos' pose and expression, and then the probes' others."""
    prototypes: list[str]
    """The people whom a method may learn from, in the order that it takes them."""
    usual_prototypes: int
    """How many of those it gets by default."""
    photos: dict[tuple[str, Take], Record]
    """Everybody's photo at each take, from the first series."""


def _at(yaw: int) -> Rule:
    return lambda r: (r.series, r.yaw, r.pitch, r.expression) == (1, yaw, 0, "neutral")


def _within(low: int, high: int, pitch: int) -> Rule:
    return lambda r: r.series == 2 and low <= abs(r.yaw or 0) <= high and abs(r.pitch or 0) <= pitch


def _no_profile(record: Record) -> bool:
    return abs(record.yaw or 0) < 90


def _first(record: Record) -> bool:
    return record.file.endswith("/1.pgm")


# The set, which photo is enrolled, and which of the others are probes.
_RULES: dict[str, tuple[str, Rule, Rule]] = {
    "london": ("london", _at(0), _no_profile),
    "london-turned": ("london", _at(40), _no_profile),
    "london-18": ("london", _at(0), _no_profile),
    "london-strangers": ("london", _at(0), _no_profile),
    "pointing-grid": ("pointing04", _at(15), _within(0, 30, 15)),
    "pointing-wide": ("pointing04", _at(0), _within(0, 45, 30)),
    "pointing-far": ("pointing04", _at(0), _within(60, 60, 30)),
    "pointing-all": ("pointing04", _at(0), _within(0, 90, 90)),
    "orl": ("orl", _first, _no_profile),
    "orl-strangers": ("orl", _first, _no_profile),
}
PROTOCOLS = tuple(_RULES)


def read_draws(root: Path, name: str) -> list[Protocol]:
    """The protocol of that name, on the sets under `root`: once, or for `london-18`, as 20 seeded draws."""
    if name not in _RULES:
        raise DataError(f"no protocol is called {name!r}; expected one of {', '.join(PROTOCOLS)}")
    set_, enrols, asks = _RULES[name]
    records = read_set(root, set_)
    prototypes, tested = (sorted({r.person for r in records if r.prototype == role}) for role in (True, False))
    photos = {(record.person, record.take): record for record in records if record.series == 1}

    def protocol(people: list[str], asked: list[str], prototypes: list[str], usual: int) -> Protocol:
        enrolled = sorted((r for r in records if enrols(r) and r.person in people), key=lambda r: r.person)
        probes = [r for r in records if r.person in asked and asks(r) and not enrols(r)]
        if not enrolled or not probes:
            raise DataError(f"{root / set_}: it lacks the photos that {name} needs")
        takes = list(dict.fromkeys([enrolled[0].take, *sorted({record.take for record in probes})]))
        return Protocol(name, enrolled, probes, takes, prototypes, usual, photos)

    if name == "london-18":
        draws = [
            [rng.permutation(group).tolist() for group in (tested, prototypes)]
            for rng in map(np.random.default_rng, range(20))
        ]
        return [protocol(people[:18], people[:18], references, 10) for people, references in draws]
    # Pointing'04 has few people, so its prototypes are enrolled too, as rivals.
    people = tested[: len(tested) // 2] if name.endswith("-strangers") else tested + prototypes * (set_ == "pointing04")
    return [protocol(people, tested, prototypes, len(prototypes))]


def read_protocol(root: Path, name: str) -> Protocol:
    """The protocol of that name, or its first draw."""
    return read_draws(root, name)[0]
