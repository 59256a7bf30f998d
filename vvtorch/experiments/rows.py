"""Which rows a run has. Every setting of every row is checked here, before any photo is read."""

import functools
import inspect
import shlex
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar, cast

import hydra
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from torch import nn

from vvtorch.data.points import read_points
from vvtorch.data.protocols import SECOND_ROWS, Protocol, read_draws
from vvtorch.data.sets import Take
from vvtorch.errors import DataError, UsageError
from vvtorch.experiments.conditions import CLEAN, CONDITIONS
from vvtorch.nn import TemplateFinder
from vvtorch.parts import Part
from vvtorch.recognition import Recognizer
from vvtorch.synthesis import Synthesizer

_Module = TypeVar("_Module", bound=nn.Module)

_TAKES = ("neutral", "turned", "smiling")
_NOT_TEXT = (bool, int, float, int | None, float | None)


@dataclass
class Settings:
    """The plain settings of a row, which `conf/eval.yaml` explains. OmegaConf checks their types."""

    faces: str
    protocols: list[str]
    conditions: list[str]
    prototypes: int | None
    prototype: int | str
    takes: str
    points: str | None
    real_views: bool
    folds: bool
    with_enrolled: bool
    ways: int | None
    seed: int


@dataclass
class _Table:
    """The settings that say which rows there are."""

    rows: dict[str, str] | None
    by_protocol: dict[str, str]
    only: list[str] | None


@dataclass(frozen=True)
class Row:
    """One method on one protocol."""

    name: str
    draws: list[Protocol]
    settings: Settings
    config: DictConfig
    """The whole config, from which the parts are made."""

    @property
    def protocol(self) -> str:
        """The protocol's name."""
        return self.draws[0].name

    def make(self, group: str, kind: type[_Module]) -> _Module:
        """A new part of that `kind`, from a config group."""
        part = hydra.utils.instantiate(self.config[group], _convert_="all")
        if not isinstance(part, kind):
            raise UsageError(f"{group} is a {type(part).__name__}; expected a {kind.__name__}")
        return part.eval()

    def prototypes(self, draw: Protocol) -> list[str]:
        """The people whom its parts learn from."""
        return draw.prototypes[: self.settings.prototypes or draw.usual_prototypes]

    def takes(self, draw: Protocol) -> list[Take]:
        """The views that are stored of each person, the enrolled photo's first."""
        standard = draw.takes[0]
        neutral = [take for take in draw.takes if take[2] == "neutral"]
        if self.settings.real_views or self.settings.takes == "neutral":
            return neutral
        if self.settings.takes == "turned":  # The mirror supplies the other side.
            return [take for take in neutral if take[0] * standard[0] >= 0]
        return [take for take in draw.takes if take[:2] == standard[:2]]


def plan(config: DictConfig) -> list[Row]:
    """Every row of a run, on every protocol that it applies to.

    A row's config is the command's overrides, then its protocol's, then its own.

    Raises:
        UsageError: A setting of some row cannot work.
        DataError: A protocol's photos or a row's points are missing.
    """
    table = _typed(config, _Table)
    named = table.rows or {_default_name(): ""}
    if unknown := set(table.only or ()) - set(named):
        raise UsageError(f"no row is called {unknown.pop()!r}; expected some of {', '.join(named)}")

    @functools.cache
    def compose(overrides: str) -> DictConfig:
        return hydra.compose("eval", [*HydraConfig.get().overrides.task, *shlex.split(overrides)])

    read = functools.cache(read_draws)
    rows = []
    for protocol in _with_second_rows(_typed(config, Settings).protocols):
        for name in table.only or named:
            overrides = f"{table.by_protocol.get(protocol, '')} {named[name]}".strip()
            own = compose(overrides) if overrides else config
            settings = _typed(own, Settings)
            if protocol in _with_second_rows(settings.protocols):
                rows.append(Row(name, read(Path(settings.faces), protocol, folds=settings.folds), settings, own))
    if not rows:
        raise UsageError("none of the rows runs on these protocols")
    for row in rows:
        _check_settings(row)
        _check_parts(row)
        _check_points(row)
    return rows


_Schema = TypeVar("_Schema", Settings, _Table)


def _typed(config: DictConfig, schema: type[_Schema]) -> _Schema:
    """Some of a config's keys, as a dataclass."""
    typed = OmegaConf.structured(schema)
    for field in fields(schema):
        value = config[field.name]
        value = OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
        # A list of one may be given as its one name.
        typed[field.name] = [value] if isinstance(value, str) and "list" in str(field.type) else value
    return cast(_Schema, OmegaConf.to_object(typed))


def _default_name() -> str:
    """A lone row is called after its parts."""
    choices = HydraConfig.get().runtime.choices
    name = f"{choices['synthesis']}_{choices['recognizer']}".removeprefix("none_")
    return "vvtorch" if name == "default" else name


def _with_second_rows(protocols: list[str]) -> list[str]:
    names = [name for protocol in protocols for name in (protocol, SECOND_ROWS.get(protocol)) if name]
    return list(dict.fromkeys(names))


def _check_settings(row: Row) -> None:
    settings = row.settings
    known = (CLEAN, *CONDITIONS)
    if not settings.conditions or not set(settings.conditions) <= set(known):
        raise UsageError(f"conditions is {settings.conditions}; expected some of {', '.join(known)}")
    if settings.takes not in _TAKES:
        raise UsageError(f"takes is {settings.takes!r}; expected one of {', '.join(_TAKES)}")
    if settings.prototypes is not None and settings.prototypes < 1:
        raise UsageError(f"prototypes is {settings.prototypes}; expected at least 1")
    people = min(len(draw.enrolled) for draw in row.draws)
    if settings.ways is not None and not 2 <= settings.ways <= people:
        raise UsageError(f"ways is {settings.ways}; expected from 2 to the {people} people of {row.protocol}")
    if settings.real_views and not row.draws[0].photos:
        raise UsageError(f"{row.protocol}: its photos have no pose labels, so real_views cannot run on it")


def _check_parts(row: Row) -> None:
    finder = row.make("finder", nn.Module)
    recognizer = row.make("recognizer", Recognizer)
    synthesizer = row.make("synthesis", Synthesizer) if row.config.synthesis else None
    for part in (finder, recognizer, synthesizer):
        if part is not None:
            _check_types(part)

    prototypes = min(len(row.prototypes(draw)) for draw in row.draws)
    if not prototypes and (synthesizer or recognizer.learns or isinstance(finder, TemplateFinder)):
        raise DataError(f"{row.protocol}: it has no prototypes, so a part that learns cannot run on it")
    chosen = row.settings.prototype
    if synthesizer and isinstance(chosen, int) and not -prototypes <= chosen < prototypes:
        raise UsageError(f"prototype is {chosen}; {row.protocol} has {prototypes}, from 0")


def _check_types(part: nn.Module) -> None:
    """Refuse text for a number or a flag, which a constructor would keep until the part is first used."""
    for module in part.modules():
        given: dict[str, Any] = module.settings() if isinstance(module, Part) else {}
        for name, parameter in inspect.signature(type(module).__init__).parameters.items():
            if isinstance(given.get(name), str) and parameter.annotation in _NOT_TEXT:
                expected = "true or false" if parameter.annotation is bool else "a number"
                raise UsageError(f"{type(module).__name__}'s {name} is {given[name]!r}; expected {expected}")


def _check_points(row: Row) -> None:
    if not row.settings.points:
        return
    placed = read_points(Path(row.settings.faces, row.settings.points))
    for draw in row.draws:
        standard = [draw.photos[person, draw.takes[0]] for person in row.prototypes(draw)]
        if missing := {record.file for record in draw.enrolled + standard} - placed.keys():
            raise DataError(f"{row.settings.points}: it has no points for {min(missing)}")
