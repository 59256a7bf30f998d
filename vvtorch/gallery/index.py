"""The enrolled rows in memory, and the search among them."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from vvtorch.model import Model

_EXHAUSTIVE = 1024
"""Up to this many photos, every one is compared in full."""
_SHORTLIST = 192
"""Beyond that, this many are, picked for each probe by one product of short sketches."""
_CROWD = 128
"""How many photos, spread evenly over the gallery, show what a wrong match scores."""
_BLOCK = 128
"""Rows are widened from half precision this many at a time, which stays in cache."""


@dataclass(frozen=True)
class Candidate:
    """An enrolled person, and the best score among their photos."""

    name: str
    score: float
    photo: int
    """The gallery's id for the photo that gave it."""


class Index:
    """Rows by photo id, in the order of enrolment. Adding and dropping cost nothing for the rows that stay."""

    def __init__(self, model: Model) -> None:
        self.recognizer, self.threshold = model.recognizer, model.threshold
        self.slots: dict[int, int] = {}
        self._entries: list[tuple[int, str] | None] = []
        self._people: dict[str, set[int]] = {}
        self._numbers: dict[str, int] = {}
        self._rows = model.prior.turning.new_zeros(0, 0, dtype=torch.float16)  # The first rows give the width.
        self._sketches = model.prior.turning.new_zeros(0, 0)
        self._person = self._rows.new_zeros(0, dtype=torch.long)  # −1 marks a free slot.

    def reserve(self, extra: int) -> None:
        """Make room for that many more rows, closing the gaps that dropped ones left."""
        if len(self._entries) + extra <= len(self._rows):
            return
        live, room = list(self.slots.values()), (len(self.slots) + extra) * 3 // 2
        index = torch.tensor(live, dtype=torch.long, device=self._rows.device)
        for name in ("_rows", "_sketches", "_person"):
            old = getattr(self, name)
            new = old.new_empty(room, *old.shape[1:])
            torch.index_select(old, 0, index, out=new[: len(live)])
            setattr(self, name, new)
        self._entries = [self._entries[slot] for slot in live]
        self.slots = dict(zip(self.slots, range(len(live)), strict=True))

    def add(self, photos: Sequence[tuple[int, str]], rows: Tensor) -> None:
        """Add photos, given as id and name, with their half-precision rows."""
        self.reserve(len(photos))
        span = slice(len(self._entries), len(self._entries) + len(photos))
        for photo, name in photos:
            self._numbers.setdefault(name, photo)  # An id is never reused, so it can number a person too.
            self._people.setdefault(name, set()).add(photo)
            self.slots[photo] = len(self._entries)
            self._entries.append((photo, name))
        sketches = self.recognizer.sketch(rows.to(self._sketches))
        if not self._rows.shape[1]:
            self._rows = self._rows.new_empty(len(self._rows), rows.shape[1])
            self._sketches = sketches.new_empty(len(self._rows), sketches.shape[1])
        self._rows[span], self._sketches[span] = rows, sketches
        self._person[span] = torch.tensor([self._numbers[name] for _, name in photos])

    def drop(self, photo: int) -> None:
        """Forget a photo."""
        slot = self.slots.pop(photo)
        _, name = self._entries[slot] or (0, "")
        self._entries[slot], self._rows[slot], self._sketches[slot], self._person[slot] = None, 0, 0, -1
        self._people[name].remove(photo)
        if not self._people[name]:
            del self._people[name], self._numbers[name]

    def search(
        self, probes: Tensor, top: int, *, exhaustive: bool = False, besides: Sequence[str] | None = None
    ) -> list[tuple[list[Candidate], float]]:
        """For each probe row, its `top` candidates and its default threshold. `besides` bars a name for each."""
        if not self.slots or not len(probes):
            return [([], torch.inf) for _ in probes]
        person = self._person[: len(self._entries)]
        allowed = (person >= 0).expand(len(probes), -1)
        live = allowed[0].nonzero()[:, 0]
        crowd = torch.zeros_like(allowed[0]).index_fill_(0, live[:: -(-len(live) // _CROWD)], True)
        if besides:
            allowed = allowed & (person != person.new_tensor([self._numbers.get(n, -1) for n in besides])[:, None])
        if len(live) > _EXHAUSTIVE and self._sketches.shape[1] and not exhaustive:
            rough = (self._sketches[: len(person)] @ self.recognizer.sketch(probes).T).T.where(allowed, -torch.inf)
            shortlist = rough.topk(min(max(_SHORTLIST, 8 * top), len(person)), sorted=False).indices
            allowed = allowed & (torch.zeros_like(rough, dtype=torch.bool).scatter_(1, shortlist, True) | crowd)

        # The batch shares one product, but each probe counts only its own shortlist.
        columns = allowed.any(0).logical_or(crowd).nonzero()[:, 0]
        parts = []
        for block in columns.split(len(columns) if probes.is_cuda else _BLOCK):
            rows = self._rows.index_select(0, block).to(probes)
            parts.append(torch.stack([self.recognizer.compare(probes, rows), self.recognizer.likeness(probes, rows)]))
        scores, likeness = torch.cat(parts, 2)
        scores, owner = scores.where(allowed[:, columns], -torch.inf), person[columns].unique(return_inverse=True)[1]
        best, place = _by_person(scores, owner)
        leaders, order = (result[:, :top] for result in best.sort(descending=True, stable=True))
        place = place.gather(1, order)
        sample, where = _by_person(
            scores.where(crowd[columns], -torch.inf).scatter_(1, place[:, :1], leaders[:, :1]), owner
        )
        bars = self.threshold(sample, likeness.gather(1, where), len(self._people))
        answers = zip(columns[place].tolist(), leaders.tolist(), bars.tolist(), strict=True)
        return [(self._candidates(slots, scores), bar) for slots, scores, bar in answers]

    def _candidates(self, slots: list[int], scores: list[float]) -> list[Candidate]:
        entries = [
            (self._entries[slot], score) for slot, score in zip(slots, scores, strict=True) if score > -torch.inf
        ]
        return [Candidate(entry[1], score, entry[0]) for entry, score in entries if entry]


def _by_person(scores: Tensor, owner: Tensor) -> tuple[Tensor, Tensor]:
    """Each person's best among `scores` (P, K), and its column. `owner` (K,) numbers each column's person from 0."""
    shape, columns = (len(scores), int(owner.max()) + 1), torch.arange(len(owner), device=owner.device)
    owner = owner.expand_as(scores)
    best = scores.new_full(shape, -torch.inf).scatter_reduce_(1, owner, scores, "amax")
    return best, owner.new_zeros(shape).scatter_reduce_(1, owner, columns * (scores == best.gather(1, owner)), "amax")
