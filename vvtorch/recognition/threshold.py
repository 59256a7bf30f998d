"""The default threshold: the score that a stranger's best match is unlikely to reach."""

import torch
from torch import Tensor, nn


class Threshold(nn.Module):
    """Treats a stranger's scores as nearly Gaussian, about a level that depends on the two photos' cameras and light.

    Strangers photographed alike score higher: `level + slope × likeness`, give or take `level_spread`. The rest of
    the gallery corrects that guess, as far as it was photographed as like the probe as the best match was.
    """

    RISK = 0.005
    """The chance of naming a stranger that it aims at. The promise is 2%."""
    _SKEW = 0.45
    """Look-alikes make the upper tail heavier than a Gaussian's. This Cornish–Fisher term fits prototype folds."""
    _TRUST = 8.0
    """How many people it takes to count as much as the fitted `spread` of one probe's scores."""
    _REACH = 0.09
    """A person counts for 1/e if their likeness to the probe is this much below the best match's."""

    level: Tensor
    slope: Tensor
    level_spread: Tensor
    spread: Tensor

    def __init__(
        self, level: float = 0.1, slope: float = 0.3, level_spread: float = 0.05, spread: float = 0.05
    ) -> None:
        super().__init__()
        for name, value in (("level", level), ("slope", slope), ("level_spread", level_spread), ("spread", spread)):
            self.register_buffer(name, torch.tensor(value))

    def forward(self, scores: Tensor, likeness: Tensor, people: int) -> Tensor:
        """(P,) thresholds for a gallery of `people`.

        scores: (P, K), against each probe's best match and a fair sample of the others, with −inf for gaps.
        likeness: (P, K), how alike the light is in each of those pairs.
        """
        best, likeness = scores.argmax(1, keepdim=True), likeness.clamp_min(0)
        other = (scores > -torch.inf).scatter_(1, best, False).to(scores.dtype)
        scores, own, count = scores.nan_to_num(0, 0, 0) * other, likeness.gather(1, best), other.sum(1).clamp_min(1)
        mean = scores.sum(1) / count
        squares = ((scores - mean[:, None]).square() * other).sum(1)
        variance = squares.addcmul(self.spread, self.spread, value=self._TRUST) / (count + (self._TRUST - 1))

        peers = ((likeness - own) / self._REACH).clamp_max(0).exp() * other
        weight, doubt = peers.sum(1), self.level_spread.square()
        left = (doubt.reciprocal() + weight / variance).reciprocal()
        level = left * (self.level.addcmul(self.slope, own[:, 0]) / doubt + (peers * scores).sum(1) / variance)

        # The bar is the higher of two: among all the people, and among those photographed alike.
        rivals = torch.stack([torch.full_like(mean, people), 1 + weight * max(people - 1, 0) / count])
        spreads = torch.stack([variance, variance + left]).sqrt()
        return torch.stack([mean, level]).addcmul(self._tail(rivals), spreads).amax(0)

    def _tail(self, rivals: Tensor) -> Tensor:
        """How many deviations the best of that many strangers' scores passes with a chance of `RISK`."""
        gaussian = -torch.special.ndtri(self.RISK / rivals.clamp_min(1))
        return gaussian.add(gaussian * gaussian - 1, alpha=self._SKEW / 6)


class FixedThreshold(nn.Module):
    """One score for every probe and gallery, for a recognizer that `Threshold` was not fitted to."""

    def __init__(self, score: float) -> None:
        super().__init__()
        self.score = score

    def forward(self, scores: Tensor, likeness: Tensor, people: int) -> Tensor:
        return scores.new_full((len(scores),), self.score)
