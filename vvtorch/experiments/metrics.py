"""From scores to the figures that a protocol reports: `Outcome` for identification, and `Verification` for pairs."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vvtorch.data.folds import Pair
from vvtorch.data.protocols import Protocol
from vvtorch.data.sets import Record, Take

_RESAMPLES = 2000
_FALSE_ACCEPTS = 0.01
"""Pairs also report the share of true pairs that is accepted at this share of false ones."""


@dataclass(frozen=True)
class Outcome:
    """Every probe of a protocol's draws against every enrolled person."""

    name: str
    protocol: str
    probes: list[Record]
    enrolled: list[list[Record]]
    """Whom each probe was compared with. That differs between the draws of a protocol."""
    scores: Tensor
    """(P, E), with −inf where a pair was not compared, and past the end of a draw that has fewer people."""
    needed: Tensor | None = None
    """(P,): the score that each probe's best match needs to be named."""
    ways: int | None = None
    """Choose among this many people, in every way of picking them, in place of among all."""
    notes: dict[str, Any] = field(default_factory=dict)

    def only(self, keep: Sequence[bool]) -> "Outcome":
        """The same for some of the probes."""
        index = [place for place, kept in enumerate(keep) if kept]
        return replace(
            self,
            probes=[self.probes[place] for place in index],
            enrolled=[self.enrolled[place] for place in index],
            scores=self.scores[index],
            needed=None if self.needed is None else self.needed[index],
        )

    @functools.cached_property
    def same(self) -> Tensor:
        """(P, E): which pairs are one person."""
        same = torch.zeros_like(self.scores, dtype=torch.bool)
        places = range(len(self.probes))
        for rivals, draw in itertools.groupby(places, self.enrolled.__getitem__):
            column = {rival.person: index for index, rival in enumerate(rivals)}
            known = [place for place in draw if self.probes[place].person in column]
            same[known, [column[self.probes[place].person] for place in known]] = True
        return same

    @property
    def known(self) -> Tensor:
        """(P,): which probes are of enrolled people."""
        return self.same.any(1)

    @property
    def genuine(self) -> Tensor:
        """(P,): each probe's score against its own person."""
        return self.scores.where(self.same, -torch.inf).amax(1)

    @property
    def rank(self) -> Tensor:
        """(P,): the right person's place, from 1. Ties count against it; strangers and lost faces come last."""
        return (self.scores >= self.genuine[:, None]).sum(1)

    @functools.cached_property
    def right(self) -> Tensor:
        """(P,): the share of line-ups in which the right person comes first. With all people, that is 0 or 1."""
        shares = []
        for rank, enrolled in zip(self.rank.tolist(), self.enrolled, strict=True):
            people = len(enrolled)
            rivals = (self.ways or people) - 1
            # The right person wins when all the rivals are drawn from those ranked below them.
            shares.append(math.comb(max(people - rank, 0), rivals) / math.comb(people - 1, rivals))
        return torch.tensor(shares, dtype=torch.float64) * self.genuine.isfinite()

    def by_take(self) -> dict[Take, float]:
        """Rank-1 at each labelled pose and expression."""
        groups: dict[Take, list[float]] = defaultdict(list)
        for probe, right, known in zip(self.probes, self.right.tolist(), self.known.tolist(), strict=True):
            if known:
                groups[probe.take].append(right)
        return {take: sum(values) / len(values) for take, values in sorted(groups.items())}

    def figures(self) -> dict[str, float]:
        """`rank1` and `named_right`, as shares of the enrolled people's probes, and `strangers_named`."""
        known = self.known
        figures = {"rank1": self.right[known].mean().item()}
        if self.needed is not None:
            named = self.scores.amax(1) >= self.needed
            figures["named_right"] = (named * self.right)[known].mean().item()
            if not known.all():
                figures["strangers_named"] = named[~known].double().mean().item()
        return figures

    def summary(self) -> dict[str, Any]:
        """A row of `results.json`."""
        by_view = [
            {"yaw": yaw, "pitch": pitch, "expression": expression, "rank1": share}
            for (yaw, pitch, expression), share in self.by_take().items()
        ]
        return {
            "name": self.name,
            "protocol": self.protocol,
            "probes": len(self.probes),
            **self.figures(),
            "rank1_interval": self._interval(),
            "unanswered": int(self.scores.amax(1).isinf().sum()),
            **self.notes,
            "by_view": by_view,
        }

    def lines(self) -> Iterator[tuple[str, ...]]:
        """Each probe's file and person, and its best match's name and score."""
        best = self.scores.max(1)
        answers = zip(self.probes, self.enrolled, best.values.tolist(), best.indices.tolist(), strict=True)
        for probe, rivals, score, index in answers:
            answer = (rivals[index].person, f"{score:.4f}") if score > -math.inf else ("", "")
            yield probe.file, probe.person, *answer

    def _interval(self) -> list[float]:
        """A 95% bootstrap interval of rank-1 over people, whose probes are not independent."""
        names = np.array([probe.person for probe in self.probes])[self.known.numpy()]
        person = torch.from_numpy(np.unique(names, return_inverse=True)[1])
        hits = person.bincount(self.right[self.known])
        counts = person.bincount()
        drawn = torch.randint(len(hits), (_RESAMPLES, len(hits)), generator=torch.Generator().manual_seed(0))
        rank1 = hits[drawn].sum(1) / counts[drawn].sum(1)
        return rank1.quantile(rank1.new_tensor([0.025, 0.975])).tolist()


@dataclass(frozen=True)
class Verification:
    """Pairs of photos, each to be judged one person or two."""

    name: str
    protocol: str
    pairs: list[Pair]
    scores: Tensor
    """(N,), with −inf where either face was not found. Such a pair is judged different."""

    @classmethod
    def of(cls, name: str, protocol: Protocol, scores: Tensor) -> "Verification":
        """Pick a protocol's pairs out of the scores (P, E) of all its probes against all its enrolled photos."""
        row = {record.file: index for index, record in enumerate(protocol.probes)}
        column = {record.file: index for index, record in enumerate(protocol.enrolled)}
        pairs = protocol.pairs
        picked = scores[[row[pair.second] for pair in pairs], [column[pair.first] for pair in pairs]]
        return cls(name, protocol.name, pairs, picked)

    @property
    def same(self) -> Tensor:
        """(N,): which pairs are one person."""
        return torch.tensor([pair.same for pair in self.pairs])

    def judged_same(self) -> Tensor:
        """(N,): the verdicts, with each fold judged at the threshold that is best on the others."""
        folds = torch.tensor([pair.fold for pair in self.pairs])
        verdicts = torch.zeros_like(self.same)
        for fold in folds.unique():
            own = folds == fold
            verdicts[own] = self.scores[own] > _best_threshold(self.scores[~own], self.same[~own])
        return verdicts

    def figures(self) -> dict[str, float]:
        """`accuracy`, the area under the ROC curve, and the true pairs accepted with 1% of the false ones."""
        genuine = self.scores[self.same]
        impostor = self.scores[~self.same]
        wins = (genuine[:, None] > impostor).double() + (genuine[:, None] == impostor) / 2
        false_accepts, true_accepts = trade_off(impostor, genuine)
        return {
            "accuracy": (self.judged_same() == self.same).double().mean().item(),
            "roc_area": wins.mean().item(),
            "accepted_at_1_percent": true_accepts[false_accepts <= _FALSE_ACCEPTS][-1].item(),
        }

    def summary(self) -> dict[str, Any]:
        """A row of `results.json`."""
        false_accepts, true_accepts = trade_off(self.scores[~self.same], self.scores[self.same])
        corners = true_accepts.diff(prepend=true_accepts.new_tensor([-1])) > 0
        return {
            "name": self.name,
            "protocol": self.protocol,
            "pairs": len(self.pairs),
            **self.figures(),
            "unanswered": int(self.scores.isinf().sum()),
            "roc": torch.stack([false_accepts, true_accepts], 1)[corners].round(decimals=4).tolist(),
        }

    def lines(self) -> Iterator[tuple[str, ...]]:
        """Each pair's files, whether they are one person and were judged so, and their score."""
        for pair, verdict, score in zip(self.pairs, self.judged_same().tolist(), self.scores.tolist(), strict=True):
            yield pair.first, pair.second, str(pair.same), str(verdict), f"{score:.4f}" if score > -math.inf else ""


def trade_off(wrong: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """The ROC curve of scores (W,) that should be refused and scores (R,) that should be accepted.

    Returns:
        (W,) twice: 0, 1/W, 2/W and so on, and the most of `right` that passes with that share of `wrong` passing.
    """
    thresholds = wrong.sort(descending=True).values
    passed = len(right) - torch.searchsorted(right.sort().values, thresholds, right=True)
    return torch.arange(len(wrong), dtype=torch.float64) / len(wrong), passed.double() / len(right)


def _best_threshold(scores: Tensor, same: Tensor) -> Tensor:
    """The threshold, midway between two scores, above which calling pairs the same is most often right."""
    levels = scores[scores.isfinite()].unique()
    if len(levels) < 2:
        return scores.new_tensor(math.inf)
    thresholds = (levels[1:] + levels[:-1]) / 2
    right = ((scores > thresholds[:, None]) == same).sum(1)
    return thresholds[right.argmax()]
