"""Whether a change to a recognizer helps, judged on people whom it was not fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor

from vvtorch.faces import Embeddings
from vvtorch.parts import Part

_Change = TypeVar("_Change", bound=Part)

STRANGERS = 100
"""A true match is held against the best of this many strangers, as in a gallery of that size."""

FOLDS = 4
"""People are held out in this many turns."""

_MOST_FACES = 1000
"""All pairs of a group are scored, so a larger one is cut short."""

_LEAST_GAIN = 0.01
"""A smaller fall in the error is within the luck of a few hundred people, and not worth any time."""


@dataclass(frozen=True)
class Gain:
    """The `match_error` of held-out people, without a change and with it."""

    before: float
    after: float

    @property
    def worthwhile(self) -> bool:
        """Whether to keep the change."""
        return self.before - self.after >= _LEAST_GAIN

    def __str__(self) -> str:
        return f"errors went from {self.before:.1%} to {self.after:.1%}"


@dataclass(frozen=True)
class Fit(Generic[_Change]):
    """A change to vectors, as it was fitted."""

    change: _Change
    """Fitted on everybody."""
    gain: Gain
    held_out: Embeddings
    """The given embeddings, each changed by a fit that did not see its person. Fit a threshold on these."""


def match_error(own: Tensor, strangers: Tensor) -> float:
    """The chance that a true match scores no more than the best of `STRANGERS` strangers.

    It moves with both rank-1 and the share of people who can be named, and more smoothly than either.

    Args:
        own: (M,), the scores of pairs of one person's faces.
        strangers: (S,), the scores of pairs of different people's.
    """
    beaten = torch.searchsorted(strangers.sort().values, own.contiguous()) / len(strangers)
    return float(1 - beaten.pow(STRANGERS).mean())


def error_within(vectors: Tensor, person: Tensor, groups: Sequence[Tensor]) -> float:
    """The `match_error` of all pairs of vectors (N, D) that share one of the `groups`, each a mask (N,)."""
    own, strangers = [], []
    for group in groups:
        # Those who have a second photo come first, as only they can be matched.
        faces = group.nonzero()[:, 0]
        alone = person[faces].bincount()[person[faces]] == 1
        faces = faces[alone.argsort(stable=True)[:_MOST_FACES]]
        first, second = faces[torch.triu_indices(len(faces), len(faces), 1, device=faces.device)]
        table = vectors[faces] @ vectors[faces].T
        scores = table[torch.ones_like(table, dtype=torch.bool).triu(1)]
        own.append(scores[person[first] == person[second]])
        strangers.append(scores[person[first] != person[second]])
    return match_error(torch.cat(own), torch.cat(strangers))


def folds_of(person: Tensor) -> Tensor:
    """(N,): the fold of each face, which is the same for all of one `person` (N,)."""
    return person.unique(return_inverse=True)[1] % FOLDS
