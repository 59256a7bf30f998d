"""Who is enrolled and who is asked about, in each evaluation. Every probe is of a test person."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from vvtorch.data.sets import Record, read_set
from vvtorch.errors import DataError

Rule = Callable[[Record], bool]


@dataclass(frozen=True)
class Protocol:
    """One photo of each enrolled person, and the probes. A probe whose person is not enrolled is a stranger."""

    name: str
    enrolled: list[Record]
    probes: list[Record]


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
    "london-strangers": ("london", _at(0), _no_profile),
    "pointing-grid": ("pointing04", _at(15), _within(0, 30, 15)),
    "pointing-wide": ("pointing04", _at(0), _within(0, 45, 30)),
    "pointing-far": ("pointing04", _at(0), _within(60, 60, 30)),
    "orl": ("orl", _first, _no_profile),
    "orl-strangers": ("orl", _first, _no_profile),
}
PROTOCOLS = tuple(_RULES)


def read_protocol(root: Path, name: str) -> Protocol:
    """The protocol of that name, on the sets under `root`."""
    if name not in _RULES:
        raise DataError(f"no protocol is called {name!r}; expected one of {', '.join(PROTOCOLS)}")
    set_, enrols, asks = _RULES[name]
    everybody = read_set(root, set_)
    records = [record for record in everybody if not record.prototype]
    # Pointing'04 has few people, so its prototypes are enrolled too, as rivals.
    enrolled = sorted(filter(enrols, everybody if set_ == "pointing04" else records), key=lambda record: record.person)
    if name.endswith("-strangers"):
        enrolled = enrolled[: len(enrolled) // 2]
    return Protocol(name, enrolled, [record for record in records if asks(record) and not enrols(record)])
