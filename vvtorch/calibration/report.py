"""How a threshold does on labelled faces: whom it names, rightly and wrongly."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from vvtorch.calibration.examples import KINDS, Examples
from vvtorch.model import Model

_GALLERY = 100
"""At most this many people are enrolled at a time."""
_PROFILE = 60.0
"""The yaw, in degrees, from which a face counts as a profile."""


@dataclass(frozen=True)
class Row:
    """The results for one set, or for one kind of spoilt photo."""

    name: str
    probes: int
    """How many photos of enrolled people were tried."""
    named: int
    """How many of them got the right name."""
    strangers: int
    """How many photos were tried with their owner left out of the gallery."""
    strangers_named: int


def measure(model: Model, examples: Examples) -> list[Row]:
    """Enrol one photo a person, and try the others at the default threshold.

    Spoilt probes are named against photos as taken. Spoilt strangers meet a gallery that is spoilt alike, which is
    the harder case.

    Returns:
        A row for each set, one for profiles, and one for each kind of spoilt photo.
    """
    return measure_all([(model, examples)])


@torch.no_grad()
def measure_all(trials: Iterable[tuple[Model, Examples]]) -> list[Row]:
    """`measure`, summed over several models that each have their own examples."""
    totals: defaultdict[tuple[int, str], Tensor] = defaultdict(lambda: torch.zeros(4, dtype=torch.long))
    for model, examples in trials:
        for source, name in enumerate(examples.sets):
            for row, counts in _counts(model, examples[examples.source == source], name):
                totals[row] += counts
    return [Row(name, *counts.tolist()) for (_, name), counts in sorted(totals.items()) if counts.any()]


def table(rows: list[Row]) -> str:
    """The rows as text."""
    width = max((len(row.name) for row in rows), default=0)
    lines = [f"{'':{width}}  {'named':>16}  {'strangers named':>16}"]
    for row in rows:
        shares = _share(row.named, row.probes), _share(row.strangers_named, row.strangers)
        lines.append(f"{row.name:{width}}  {shares[0]:>16}  {shares[1]:>16}")
    return "\n".join(lines)


def _share(count: int, total: int) -> str:
    return f"{count / total:.1%} of {total}" if total else "-"


def _counts(model: Model, examples: Examples, name: str) -> Iterator[tuple[tuple[int, str], Tensor]]:
    """Each row's place and name, and its four counts, within one set."""
    clean = examples[examples.kind == 0]
    gallery = _one_each(clean)
    is_profile = clean.embeddings.pose[:, 0].abs() >= _PROFILE
    for row, probes in ((-1, name), clean[~is_profile]), ((0, "profiles"), clean[is_profile]):
        yield row, torch.tensor([*_owners(model, probes, gallery), *_strangers(model, probes, gallery)])
    for kind, kind_name in enumerate(KINDS[1:], 1):
        probes = examples[examples.kind == kind]
        counts = [*_owners(model, probes, gallery), *_strangers(model, probes, _one_each(probes))]
        yield (kind, kind_name), torch.tensor(counts)


def _one_each(examples: Examples) -> Examples:
    """A gallery: the most frontal photo of each person, taking first those people who have others."""
    frontal_first = examples.embeddings.pose[:, 0].abs().argsort().tolist()
    people = examples.person.tolist()
    photos: defaultdict[int, list[int]] = defaultdict(list)
    for place in frontal_first:
        photos[people[place]].append(place)
    ordered = sorted(photos, key=lambda person: (len(photos[person]) == 1, person))
    return examples[[photos[person][0] for person in ordered[:_GALLERY]]]


def _owners(model: Model, probes: Examples, gallery: Examples) -> tuple[int, int]:
    """How many probes are other photos of enrolled people, and how many of those get their name."""
    probes = probes[torch.isin(probes.person, gallery.person) & ~torch.isin(probes.photo, gallery.photo)]
    if not len(probes):
        return 0, 0
    scores = model.recognizer.score(probes.embeddings, gallery.embeddings)
    best, winner = scores.max(1)
    named = best >= model.needed(probes.embeddings, gallery.embeddings, scores)
    return len(probes), int((named & (gallery.person[winner] == probes.person)).sum())


def _strangers(model: Model, probes: Examples, gallery: Examples) -> tuple[int, int]:
    """How many probes there are, and how many get a name once their own person is left out of the gallery."""
    if not len(probes) or len(gallery) < 2:
        return 0, 0
    scores = model.recognizer.score(probes.embeddings, gallery.embeddings)
    scores = scores.masked_fill(probes.person[:, None] == gallery.person, -torch.inf)
    needed = model.needed(probes.embeddings, gallery.embeddings, scores, people=len(gallery) - 1)
    return len(probes), int((scores.amax(1) >= needed).sum())
