"""From a table of scores to the figures that a protocol reports."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from vvtorch.data.protocols import Protocol


@dataclass(frozen=True)
class Outcome:
    """One row of results: every probe of a protocol against every enrolled person."""

    name: str
    protocol: Protocol
    scores: Tensor
    """(P, E), with −inf where either photo has no face."""
    thresholds: Tensor | None = None
    """(P,): the default threshold that each probe had to reach."""

    @property
    def same(self) -> Tensor:
        """(P, E): which pairs are one person."""
        return torch.tensor([[p.person == e.person for e in self.protocol.enrolled] for p in self.protocol.probes])

    @property
    def known(self) -> Tensor:
        """(P,): which probes are of enrolled people."""
        return self.same.any(1)

    @property
    def rank(self) -> Tensor:
        """(P,): the right person's place, from 1. Ties count against it; strangers and lost faces come last."""
        return (self.scores >= self.scores.where(self.same, -torch.inf).amax(1, keepdim=True)).sum(1)

    @property
    def right(self) -> Tensor:
        """(P,): whether the first candidate is the right person."""
        return (self.rank == 1) & self.scores.where(self.same, -torch.inf).amax(1).isfinite()

    def summary(self) -> dict[str, Any]:
        """A row of `results.json`. Accuracies are fractions of the enrolled people's probes."""
        known, right, best = self.known, self.right, self.scores.amax(1)
        row = {"name": self.name, "protocol": self.protocol.name, "probes": len(known)}
        row |= {"rank1": right[known].double().mean().item(), "rank1_interval": self._interval()}
        row |= {"no_face": int(best.isinf().sum())}
        if self.thresholds is not None:
            named = best >= self.thresholds
            row["named_right"] = (named & right)[known].double().mean().item()
            if not known.all():
                row["strangers_named"] = named[~known].double().mean().item()
        return row

    def _interval(self) -> list[float]:
        """A 95% bootstrap interval over people, whose probes are not independent."""
        same = self.same[:, self.same.any(0)].double()
        hits, counts = self.right.double() @ same, same.sum(0)
        draws = torch.randint(len(hits), (2000, len(hits)), generator=torch.Generator().manual_seed(0))
        return (hits[draws].sum(1) / counts[draws].sum(1)).quantile(hits.new_tensor([0.025, 0.975])).tolist()
