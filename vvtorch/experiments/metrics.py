"""From a table of scores to the figures that a protocol reports."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vvtorch.data.sets import Record, Take


@dataclass(frozen=True)
class Outcome:
    """One row of results: every probe of a protocol against every enrolled person."""

    name: str
    protocol: str
    probes: list[Record]
    enrolled: list[list[Record]]
    """Whom each probe was compared with. That differs between the draws of a protocol."""
    scores: Tensor
    """(P, E), with −inf where a pair was not compared."""
    thresholds: Tensor | None = None
    """(P,): the default threshold that each probe had to reach."""
    ways: int | None = None
    """Choose among this many people, in every way of picking them, in place of among all."""
    notes: dict[str, Any] = field(default_factory=dict)

    def only(self, keep: list[bool]) -> "Outcome":
        """The same for some of the probes."""
        index = [i for i, kept in enumerate(keep) if kept]
        probes, enrolled = [self.probes[i] for i in index], [self.enrolled[i] for i in index]
        thresholds = None if self.thresholds is None else self.thresholds[index]
        return replace(self, probes=probes, enrolled=enrolled, scores=self.scores[index], thresholds=thresholds)

    @functools.cached_property
    def same(self) -> Tensor:
        """(P, E): which pairs are one person."""
        pairs = zip(self.probes, self.enrolled, strict=True)
        return torch.tensor([[probe.person == rival.person for rival in rivals] for probe, rivals in pairs])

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
        people = self.scores.shape[1]
        rivals = (self.ways or people) - 1
        shares = [math.comb(people - rank, rivals) / math.comb(people - 1, rivals) for rank in self.rank.tolist()]
        return torch.tensor(shares, dtype=torch.float64) * self.genuine.isfinite()

    def by_take(self) -> dict[Take, float]:
        """Accuracy at each labelled pose and expression."""
        groups: dict[Take, list[float]] = {}
        for probe, right, known in zip(self.probes, self.right.tolist(), self.known.tolist(), strict=True):
            if known:
                groups.setdefault(probe.take, []).append(right)
        return {take: sum(values) / len(values) for take, values in sorted(groups.items())}

    def summary(self) -> dict[str, Any]:
        """A row of `results.json`. Accuracies are fractions of the enrolled people's probes."""
        known, right, best = self.known, self.right, self.scores.amax(1)
        row = {"name": self.name, "protocol": self.protocol, "probes": len(known), "rank1": right[known].mean().item()}
        row |= {"rank1_interval": self._interval(), "unanswered": int(best.isinf().sum())}
        if self.thresholds is not None:
            named = best >= self.thresholds
            row["named_right"] = (named * right)[known].mean().item()
            if not known.all():
                row["strangers_named"] = named[~known].double().mean().item()
        views = [
            dict(zip(("yaw", "pitch", "expression", "rank1"), (*take, share), strict=True))
            for take, share in self.by_take().items()
        ]
        return row | self.notes | {"by_view": views}

    def _interval(self) -> list[float]:
        """A 95% bootstrap interval over people, whose probes are not independent."""
        names = np.array([probe.person for probe in self.probes])[self.known.numpy()]
        person = torch.from_numpy(np.unique(names, return_inverse=True)[1])
        hits, counts = person.bincount(self.right[self.known]), person.bincount()
        draws = torch.randint(len(hits), (2000, len(hits)), generator=torch.Generator().manual_seed(0))
        return (hits[draws].sum(1) / counts[draws].sum(1)).quantile(hits.new_tensor([0.025, 0.975])).tolist()
