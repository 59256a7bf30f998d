"""The threshold of model files of format 1, which knows only how alike two photos are lit."""

import torch
from torch import Tensor

from vvtorch.faces import Embeddings
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.thresholds.base import RATE, ThresholdRule, cohort_of, tail

_AIM = 0.25
"""It aims at this share of the promised rate, as it was fitted on few cameras."""
_SKEW = 0.45
"""Look-alikes make the upper tail heavier than a Gaussian's. Files of format 1 were fitted with this value."""
_TRUST = 8.0
"""How many people it takes to count as much as the fitted `spread` of one probe's scores."""
_REACH = 0.09
"""A person counts for 1/e if their lighting similarity to the probe is this much below the best match's."""


class Threshold(ThresholdRule):
    """Treats a stranger's scores as nearly Gaussian, about a level that depends on the two photos' light.

    Strangers photographed alike score higher: `level + slope × lighting similarity`, give or take `level_spread`.
    The cohort corrects that guess, as far as it was photographed as like the probe as the best match was.
    One probe's scores vary about their level by `spread`.
    """

    level: Tensor
    slope: Tensor
    level_spread: Tensor
    spread: Tensor

    def __init__(
        self, level: float = 0.1, slope: float = 0.3, level_spread: float = 0.05, spread: float = 0.05
    ) -> None:
        super().__init__()
        self.register_buffer("level", torch.tensor(level))
        self.register_buffer("slope", torch.tensor(slope))
        self.register_buffer("level_spread", torch.tensor(level_spread))
        self.register_buffer("spread", torch.tensor(spread))

    def conditions(self, recognizer: Recognizer, embeddings: Embeddings) -> Tensor:
        return embeddings.lighting

    def pairwise(self, probes: Tensor, enrolled: Tensor, people: int = 1, rate: float = RATE) -> Tensor:
        return self._without_cohort(probes @ enrolled.T, people, rate)

    def needed(self, scores: Tensor, probes: Tensor, enrolled: Tensor, people: int, rate: float = RATE) -> Tensor:
        return self(scores, probes @ enrolled.T, people, rate)

    def forward(self, scores: Tensor, similarity: Tensor, people: int, rate: float = RATE) -> Tensor:
        """`needed`, given the lighting `similarity` (P, K) of each pair."""
        similarity = similarity.clamp_min(0)
        best_similarity = similarity.gather(1, scores.argmax(1, keepdim=True))
        # Somebody who matches far better than any stranger could is the same person under a second name.
        duplicate = scores > self._without_cohort(similarity, people, rate) + 2 * self.spread
        cohort = (cohort_of(scores) & ~duplicate).to(scores.dtype)
        scores = scores.where(cohort > 0, 0)

        count = cohort.sum(1).clamp_min(1)
        mean = scores.sum(1) / count
        squares = ((scores - mean[:, None]).square() * cohort).sum(1)
        variance = (squares + _TRUST * self.spread.square()) / (count + _TRUST - 1)
        among_all = mean + variance.sqrt() * self._tail(torch.full_like(mean, people), rate)

        # The level among those photographed alike is a Gaussian posterior, from the fitted line and their scores.
        peers = ((similarity - best_similarity) / _REACH).clamp_max(0).exp() * cohort
        prior_variance = self.level_spread.square()
        prior_level = self.level + self.slope * best_similarity[:, 0]
        level_variance = 1 / (1 / prior_variance + peers.sum(1) / variance)
        level = level_variance * (prior_level / prior_variance + (peers * scores).sum(1) / variance)
        rivals = 1 + peers.sum(1) * max(people - 1, 0) / count
        among_peers = level + (variance + level_variance).sqrt() * self._tail(rivals, rate)
        return among_all.maximum(among_peers)

    def _without_cohort(self, similarity: Tensor, people: int, rate: float) -> Tensor:
        deviations = self._tail(torch.full_like(self.level, people), rate)
        return self.level + self.slope * similarity.clamp_min(0) + deviations * self.spread.hypot(self.level_spread)

    def _tail(self, rivals: Tensor, rate: float) -> Tensor:
        """How many deviations the best of that many strangers' scores seldom passes."""
        return tail(_AIM * rate / rivals.clamp_min(1), _SKEW)
