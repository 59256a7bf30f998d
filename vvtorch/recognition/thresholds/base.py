"""What every threshold offers."""

from typing import Protocol

import torch
from torch import Tensor

from vvtorch.faces import Embeddings
from vvtorch.parts import Part
from vvtorch.recognition.base import Recognizer

RATE = 0.02
"""The default promise: at most this share of strangers get somebody's name."""

COHORT = 128
"""How many people, spread evenly over a gallery, show the threshold what a wrong match scores."""

WIDEST_POSE = 65.0, 45.0
"""The yaw and pitch, in degrees, past which a face is not judged unless calibration has seen such faces."""


class Judge(Protocol):
    """A rule as it applies to one gallery. It is worked out from the gallery, and never saved."""

    def needed(self, scores: Tensor, probes: Tensor, enrolled: Tensor, people: int, rate: float = RATE) -> Tensor:
        """See `ThresholdRule.needed`."""


class ThresholdRule(Part):
    """Says what score a match needs, so that no more than a given `rate` of strangers are named.

    It works in two steps. `conditions` sums up each photo once, so that a gallery can keep the result.
    `needed` and `pairwise` then use only those sums.
    """

    advice: str | None = None
    """What to tell the user when this rule's threshold is infinite for a face that could otherwise be judged."""
    needs_cohort = False
    """Whether it goes by other people's scores alone, so that `pairwise` is always infinite."""

    @property
    def widest_pose(self) -> tuple[float, float]:
        """The largest yaw and pitch at which it judges a face, in degrees."""
        return WIDEST_POSE

    def conditions(self, recognizer: Recognizer, embeddings: Embeddings) -> Tensor:
        """(N, C): what this rule needs to know of each face."""
        return embeddings.pose[:, :0]

    def among(self, recognizer: Recognizer, cohort: Embeddings) -> Judge:
        """The judge of one gallery, given a photo each of up to `COHORT` of its people."""
        return self

    def pairwise(self, probes: Tensor, enrolled: Tensor, people: int = 1, rate: float = RATE) -> Tensor:
        """The score that each pair needs, with no cohort to go by.

        Args:
            probes: (P, C), the probes' `conditions`.
            enrolled: (E, C), those of the enrolled faces.
            people: How many enrolled faces a stranger has the chance to match.
            rate: The share of strangers that may be named.

        Returns:
            (P, E). Infinite where no score would do.
        """
        raise NotImplementedError

    def needed(self, scores: Tensor, probes: Tensor, enrolled: Tensor, people: int, rate: float = RATE) -> Tensor:
        """The score that each probe's best match needs.

        Args:
            scores: (P, K), against each probe's best match and a fair sample of other people, its cohort.
                −inf marks a pair that does not count.
            probes: (P, C), the probes' `conditions`.
            enrolled: (K, C), those of the enrolled faces.
            people: How many enrolled faces the best match was the best of.
            rate: The share of strangers that may be named.

        Returns:
            (P,). Infinite where no score would do.
        """
        best = scores.argmax(1, keepdim=True)
        return self.pairwise(probes, enrolled, people, rate).gather(1, best)[:, 0]

    def too_poor(self, conditions: Tensor) -> Tensor:
        """(N,): whether each face, if enrolled, would seldom let its owner be named."""
        return conditions.new_zeros(len(conditions), dtype=torch.bool)


class FixedThreshold(ThresholdRule):
    """One `score` for every probe, gallery and rate. It promises nothing about strangers."""

    def __init__(self, score: float) -> None:
        super().__init__()
        self.score = score

    def pairwise(self, probes: Tensor, enrolled: Tensor, people: int = 1, rate: float = RATE) -> Tensor:
        return probes.new_full((len(probes), len(enrolled)), self.score)


def cohort_of(scores: Tensor) -> Tensor:
    """(P, K): which of `scores` (P, K) count and are not their probe's best."""
    return (scores > -torch.inf).scatter(1, scores.argmax(1, keepdim=True), False)


def moments(cohort: Tensor, *, correction: int) -> tuple[Tensor, Tensor]:
    """Each row's mean and deviation (P,), over those of its scores (P, K) that are not NaN, as `torch.std` has it."""
    mean = cohort.nanmean(1)
    squares = (cohort - mean[:, None]).square().nansum(1)
    return mean, (squares / (cohort.isfinite().sum(1) - correction)).sqrt()


def tail(chance: Tensor, skew: float | Tensor) -> Tensor:
    """How many deviations above its mean a nearly Gaussian score lies with that `chance`.

    This is the Cornish–Fisher expansion z + skew × (z² − 1) / 6, where z is the Gaussian's own answer.
    """
    gaussian = -torch.special.ndtri(chance)
    return gaussian + skew * (gaussian.square() - 1) / 6


def expect_rate(rate: float) -> None:
    """Raise unless `rate` is a share of strangers that a threshold can aim at."""
    if not 0 < rate < 1:
        raise ValueError(f"rate is {rate}; expected a share between 0 and 1, such as {RATE}")
