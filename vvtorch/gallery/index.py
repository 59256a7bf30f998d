"""The enrolled rows in memory, and the search among them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from vvtorch.faces import Batch
from vvtorch.model import Model
from vvtorch.ops.contract import chunk_size, in_chunks

_EXHAUSTIVE = 1024
"""Up to this many photos, every one is compared in full."""
_SHORTLIST = 192
"""Beyond that, this many are, picked for each probe by one product of short sketches."""
_CROWD = 128
"""How many photos, spread evenly over the gallery, show what a wrong match scores."""


@dataclass(frozen=True)
class Candidate:
    """An enrolled person, and the best score among their photos."""

    name: str
    score: float
    photo: int
    """The gallery's id for the photo that gave it."""


@dataclass(frozen=True)
class _Columns(Batch):
    """The photos that a search looks at."""

    slot: Tensor
    person: Tensor
    """A number for each one's person, below the count of the columns."""
    crowd: Tensor


class Index:
    """Rows by photo id, in the order of enrolment. Adding and dropping cost nothing for the rows that stay."""

    def __init__(self, model: Model) -> None:
        self.recognizer, self.threshold = model.recognizer, model.threshold
        self.slots: dict[int, int] = {}
        self._entries: list[tuple[int, str] | None] = []
        self._people: dict[str, set[int]] = {}
        self._numbers: dict[str, int] = {}
        self._rows = torch.zeros(0, 0, dtype=torch.float16, device=model.device)  # The first rows give the width.
        self._sketches = self._rows.to(model.dtype, copy=True)
        self._person = self._rows.new_zeros(0, dtype=torch.long)  # −1 marks a free slot.
        self._live: _Columns | None = None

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
        self._live = None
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
        self._live = None

    def drop(self, photo: int) -> None:
        """Forget a photo."""
        slot = self.slots.pop(photo)
        _, name = self._entries[slot] or (0, "")
        self._entries[slot], self._rows[slot], self._sketches[slot], self._person[slot] = None, 0, 0, -1
        self._live = None
        self._people[name].remove(photo)
        if not self._people[name]:
            del self._people[name], self._numbers[name]

    def search(
        self, probes: Tensor, top: int, *, exhaustive: bool = False, besides: Sequence[str] | None = None
    ) -> list[tuple[list[Candidate], float]]:
        """For each probe row, its `top` candidates and its default threshold. `besides` bars a name for each."""
        if not self.slots or not len(probes):
            return [([], torch.inf) for _ in probes]
        columns, barred = self._columns(), None
        if besides:
            numbers = columns.slot.new_tensor([self._numbers.get(name, -1) for name in besides])
            barred = self._person[columns.slot] == numbers[:, None]
        if len(columns) > _EXHAUSTIVE and self._sketches.shape[1] and not exhaustive:
            columns, barred = self._shortlist(probes, max(_SHORTLIST, 8 * top), columns, barred)
        scores, likeness = self._compare(probes, columns.slot)
        if barred is not None:
            scores = scores.masked_fill(barred, -torch.inf)

        best, place = _by_person(scores, columns.person)
        leaders, order = (result[:, :top] for result in best.sort(descending=True, stable=True))
        winners = place.gather(1, order)
        if len(self.slots) > _CROWD:
            sample = scores.where(columns.crowd, -torch.inf).scatter_(1, winners[:, :1], leaders[:, :1])
            best, place = _by_person(sample, columns.person)
        bars = self.threshold(best, likeness.gather(1, place), len(self._people))
        answers = zip(columns.slot[winners].tolist(), leaders.tolist(), bars.tolist(), strict=True)
        return [(self._candidates(slots, scores), bar) for slots, scores, bar in answers]

    def _columns(self) -> _Columns:
        """Every photo."""
        if self._live is None:
            slot = (self._person[: len(self._entries)] >= 0).nonzero()[:, 0]
            crowd = torch.arange(len(slot), device=slot.device) % math.ceil(len(slot) / _CROWD) == 0
            self._live = _Columns(slot, self._person[slot].unique(return_inverse=True)[1], crowd)
        return self._live

    def _shortlist(
        self, probes: Tensor, length: int, every: _Columns, barred: Tensor | None
    ) -> tuple[_Columns, Tensor]:
        """The crowd and all the probes' shortlists, for one product; and which of them each probe must not count."""
        rough = (self._sketches[: len(self._entries)] @ self.recognizer.sketch(probes).T).index_select(0, every.slot).T
        barred = torch.zeros_like(rough, dtype=torch.bool) if barred is None else barred
        shortlist = rough.masked_fill(barred, -torch.inf).topk(min(length, len(every)), sorted=False).indices
        listed = torch.zeros_like(barred).scatter_(1, shortlist, True) | every.crowd
        used = listed.any(0).nonzero()[:, 0]
        some = every[used]
        return replace(some, person=some.person.unique(return_inverse=True)[1]), (barred | ~listed)[:, used]

    def _compare(self, probes: Tensor, slots: Tensor) -> list[Tensor]:
        """Scores and likeness (P, K). Rows are widened from half precision a cache-full at a time."""

        def block(slots: Tensor) -> list[Tensor]:
            rows = self._rows.index_select(0, slots).to(probes)
            return [self.recognizer.compare(probes, rows).T, self.recognizer.likeness(probes, rows).T]

        return [table.T for table in in_chunks(block, chunk_size(self._rows.shape[1], slots.device, 3 << 18), slots)]

    def _candidates(self, slots: list[int], scores: list[float]) -> list[Candidate]:
        entries = zip((self._entries[slot] for slot in slots), scores, strict=True)
        return [Candidate(entry[1], score, entry[0]) for entry, score in entries if entry and score > -torch.inf]


def _by_person(scores: Tensor, person: Tensor) -> tuple[Tensor, Tensor]:
    """Each person's best among `scores` (P, K), or −inf for a number that is nobody's; and its column."""
    columns, person = torch.arange(scores.shape[1], device=person.device), person.expand_as(scores)
    best = torch.full_like(scores, -torch.inf).scatter_reduce_(1, person, scores, "amax")
    places = columns * (scores == best.gather(1, person))
    return best, torch.zeros_like(places).scatter_reduce_(1, person, places, "amax")
