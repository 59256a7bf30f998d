"""The enrolled embeddings in memory, and the search among them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from vvtorch.faces import Batch, Embeddings
from vvtorch.gallery.packing import Packed, to_8_bits
from vvtorch.model import Model
from vvtorch.ops.chunking import chunk_size, chunks, in_chunks
from vvtorch.recognition.thresholds.base import COHORT, RATE, Judge, expect_rate

_EXHAUSTIVE = 1024
"""Up to this many photos, every one is compared in full."""
_SHORTLIST = 192
"""Beyond that, this many are, picked for each probe by one product of coarse embeddings."""
_BLOCK = 3 << 18
"""How many stored numbers are widened to floats at a time, so that they stay in a CPU's cache."""
_FREE = -1
"""The person number of a slot whose photo was dropped."""


@dataclass(frozen=True)
class Candidate:
    """An enrolled person, and the best score among their photos."""

    name: str
    score: float
    photo: int
    """The gallery's id for the photo that gave it."""


@dataclass(frozen=True)
class _Slots(Packed):
    """What is kept of each photo: its packed embedding, and what was worked out from that."""

    coarse: Tensor
    """(N, d), int8. The coarse embedding is `coarse × coarse_scale`."""
    coarse_scale: Tensor
    conditions: Tensor
    """(N, C): what the threshold needs to know of the photo."""
    person: Tensor
    """(N,): a number that the photos of one person share, or `_FREE`."""


@dataclass(frozen=True)
class _Columns(Batch):
    """The photos that a search looks at."""

    slot: Tensor
    person: Tensor
    """A number for each one's person, below the count of the columns."""
    cohort: Tensor
    """Whether each is in the threshold's sample of the gallery."""


class Index:
    """Embeddings by photo id, in the order of enrolment. Adding and dropping cost nothing for the photos that stay."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.slots: dict[int, int] = {}
        """Where each photo id is kept."""
        self._entries: list[tuple[int, str] | None] = []
        self._photo_counts: Counter[str] = Counter()
        self._numbers: dict[str, int] = {}
        self._kept: _Slots | None = None  # The first photos give the widths.
        self._room = 0
        self._live: _Columns | None = None
        self._judge: Judge = model.threshold  # For the photos of `_live`.

    def reserve(self, extra: int) -> None:
        """Make room for that many more photos, closing the gaps that dropped ones left."""
        if len(self._entries) + extra <= self._room:
            return
        live = list(self.slots.values())
        # The spare third is not touched until it is used, so it takes no memory on a CPU.
        self._room = (len(live) + extra) * 3 // 2
        if self._kept is not None:
            index = self._kept.person.new_tensor(live)
            old = self._kept
            self._kept = self._empty_like(self._kept)
            for source, target in zip(old.tensors(), self._kept.tensors(), strict=True):
                torch.index_select(source, 0, index, out=target[: len(live)])
        self._entries = [self._entries[slot] for slot in live]
        self.slots = {photo: slot for slot, photo in enumerate(self.slots)}
        self._live = None

    @torch.no_grad()
    def add(self, photos: Sequence[tuple[int, str]], packed: Packed) -> None:
        """Add photos, given as id and name, with their embeddings."""
        self.reserve(len(photos))
        start = len(self._entries)
        for photo, name in photos:
            self._numbers.setdefault(name, photo)  # An id is never reused, so it can number a person too.
            self._photo_counts[name] += 1
            self.slots[photo] = len(self._entries)
            self._entries.append((photo, name))

        packed = packed.to(self.model.device)
        embeddings = packed.unpack(self.model.dtype)
        coarse, coarse_scale = to_8_bits(self.model.recognizer.coarse(embeddings.vector))
        conditions = self.model.threshold.conditions(self.model.recognizer, embeddings)
        person = torch.tensor([self._numbers[name] for _, name in photos], device=self.model.device)
        new = _Slots(*packed.tensors(), coarse, coarse_scale, conditions, person)  # type: ignore[call-arg]
        if self._kept is None:
            self._kept = self._empty_like(new)
        for source, target in zip(new.tensors(), self._kept.tensors(), strict=True):
            target[start : start + len(photos)] = source
        self._live = None

    def drop(self, photo: int) -> None:
        """Forget a photo, and overwrite what was kept of it."""
        slot = self.slots.pop(photo)
        entry, self._entries[slot] = self._entries[slot], None
        assert entry is not None and self._kept is not None
        for field in self._kept.tensors():
            field[slot] = 0
        self._kept.person[slot] = _FREE
        self._live = None
        name = entry[1]
        self._photo_counts[name] -= 1
        if not self._photo_counts[name]:
            del self._photo_counts[name], self._numbers[name]

    def search(
        self,
        probes: Embeddings,
        top: int,
        *,
        exhaustive: bool = False,
        besides: Sequence[str] | None = None,
        rate: float | None = None,
    ) -> list[tuple[list[Candidate], float]]:
        """Find each probe's best matches.

        Args:
            probes: (P,).
            top: How many candidates to list.
            exhaustive: Compare with every photo in full, even in a large gallery.
            besides: For each probe, a name to leave out.
            rate: The share of strangers that may be named, 0.02 unless given.

        Returns:
            For each probe, its candidates, best first, and the score that the best needs.
        """
        rate = RATE if rate is None else rate
        expect_rate(rate)
        if self._kept is None or not self.slots or not len(probes):
            return [([], math.inf) for _ in range(len(probes))]
        kept, columns = self._kept, self._columns(self._kept)
        barred = columns.cohort.new_zeros(len(probes), len(columns))
        if besides:
            numbers = columns.slot.new_tensor([self._numbers.get(name, _FREE) for name in besides])
            barred = kept.person[columns.slot] == numbers[:, None]
        can_rank = kept.coarse.shape[1] > 0 or self.model.recognizer.linear
        if len(columns) > _EXHAUSTIVE and can_rank and not exhaustive:
            rough = self._rough_scores(kept, probes).index_select(1, columns.slot)
            columns, barred = _shortlist(rough, max(_SHORTLIST, 8 * top), columns, barred)
        scores = self._scores(kept, probes, columns.slot).masked_fill(barred, -torch.inf)

        best, best_column = _by_person(scores, columns.person)
        leading_scores, leaders = (table[:, :top] for table in best.sort(descending=True, stable=True))
        winners = best_column.gather(1, leaders)
        needed = self._needed(kept, probes, scores, columns, winners[:, :1], rate)
        answers = zip(columns.slot[winners].tolist(), leading_scores.tolist(), needed.tolist(), strict=True)
        return [(self._candidates(slots, scores), threshold) for slots, scores, threshold in answers]

    def _empty_like(self, slots: _Slots) -> _Slots:
        # Tensors made in inference mode could not be changed outside it.
        with torch.inference_mode(False):
            return slots.map(lambda field: field.new_empty(self._room, *field.shape[1:]))

    def _columns(self, kept: _Slots) -> _Columns:
        """Every photo. The cohort is the first photo of every so many people, and it sets the judge."""
        if self._live is None:
            slot = (kept.person[: len(self._entries)] != _FREE).nonzero()[:, 0]
            numbers, person = kept.person[slot].unique(return_inverse=True)
            column = torch.arange(len(slot), device=slot.device)
            first_column = torch.full_like(numbers, len(slot)).scatter_reduce(0, person, column, "amin")
            step = math.ceil(len(numbers) / COHORT)
            cohort = (first_column[person] == column) & (person % step == 0)
            self._judge = self.model.threshold.among(self.model.recognizer, self._unpacked(kept, slot[cohort]))
            self._live = _Columns(slot, person, cohort)
        return self._live

    def _rough_scores(self, kept: _Slots, probes: Embeddings) -> Tensor:
        """(P, slots): products of coarse embeddings, or of the whole vectors if the recognizer has no coarse ones."""
        values = kept.coarse
        scale = kept.coarse_scale
        queries = self.model.recognizer.coarse(probes.vector)
        if not values.shape[1]:
            values = kept.values
            scale = kept.scale
            queries = probes.vector
        values = values[: len(self._entries)]
        scale = scale[: len(self._entries)]
        rough = queries.new_empty(len(values), len(queries))
        for block in chunks(len(values), chunk_size(values.shape[1], values.device, _BLOCK)):
            torch.mm(values[block].to(queries), queries.T, out=rough[block])
        return rough.mul_(scale).T

    def _scores(self, kept: _Slots, probes: Embeddings, slots: Tensor) -> Tensor:
        """(P, K): the scores against those slots."""

        def block(slots: Tensor) -> list[Tensor]:
            return [self.model.recognizer.score(probes, self._unpacked(kept, slots)).T]

        return in_chunks(block, chunk_size(kept.values.shape[1], slots.device, _BLOCK), slots)[0].T

    def _unpacked(self, kept: _Slots, slots: Tensor) -> Embeddings:
        packed = Packed(kept.values, kept.scale, kept.lighting, kept.quality, kept.pose)
        return packed.map(lambda field: field.index_select(0, slots)).unpack(self.model.dtype)

    def _needed(
        self, kept: _Slots, probes: Embeddings, scores: Tensor, columns: _Columns, winner: Tensor, rate: float
    ) -> Tensor:
        """(P,): the threshold, from the column (P, 1) of each probe's best match and from other people's scores."""
        somebody_else = columns.person != columns.person[winner]
        counted = (columns.cohort & somebody_else).scatter(1, winner, True)
        used = counted.any(0).nonzero()[:, 0]
        sample = scores.where(counted, -torch.inf)[:, used]
        threshold = self.model.threshold
        conditions = threshold.conditions(self.model.recognizer, probes), kept.conditions[columns.slot[used]]
        # Every enrolled photo is one more chance for a stranger, whoever it is of.
        return self._judge.needed(sample, *conditions, len(self.slots), rate)

    def _candidates(self, slots: list[int], scores: list[float]) -> list[Candidate]:
        entries = zip((self._entries[slot] for slot in slots), scores, strict=True)
        return [Candidate(entry[1], score, entry[0]) for entry, score in entries if entry and score > -math.inf]


def _shortlist(rough: Tensor, length: int, every: _Columns, barred: Tensor) -> tuple[_Columns, Tensor]:
    """The cohort and all the probes' shortlists, to score in one product; and which each probe must not count."""
    shortlist = rough.masked_fill_(barred, -torch.inf).topk(min(length, len(every)), sorted=False).indices
    listed = torch.zeros_like(barred).scatter_(1, shortlist, True) | every.cohort
    used = listed.any(0).nonzero()[:, 0]
    columns = every[used]
    renumbered = columns.person.unique(return_inverse=True)[1]
    return replace(columns, person=renumbered), (barred | ~listed)[:, used]


def _by_person(scores: Tensor, person: Tensor) -> tuple[Tensor, Tensor]:
    """Each person's best among `scores` (P, K), or −inf for a number that is nobody's; and the column that gave it."""
    column = torch.arange(scores.shape[1], device=person.device)
    person = person.expand_as(scores)
    best = torch.full_like(scores, -torch.inf).scatter_reduce_(1, person, scores, "amax")
    winning_column = column * (scores == best.gather(1, person))
    return best, torch.zeros_like(winning_column).scatter_reduce_(1, person, winning_column, "amax")
