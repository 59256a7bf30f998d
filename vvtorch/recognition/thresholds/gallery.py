"""The threshold that one gallery sets for itself, from what its people score against each other."""

import torch
from torch import Tensor

from vvtorch.recognition.thresholds.base import RATE, cohort_of, moments

_AIM = 0.2
"""It aims at this share of the promised rate, as the far tail may be heavier than a Gaussian's."""
_TOP_SHARE, _FEWEST_PAIRS = 0.05, 40
"""The tail is fitted to this share of the pairs, the most alike, and to at least this many."""
_DOUBT = 2.0
"""Few people show the tail loosely, so it is lengthened by this share, over their number."""
_DUPLICATES = 2
"""The very first are left out, as they may be one person under two names."""
_PROBE_DEVIATIONS = 2.5
"""A best match must also lie this far above its probe's other scores, in case the probe resembles everybody."""
_FURTHEST, _LEAST_SPREAD = 4.0, 0.05
"""A measure of quality counts up to this many deviations from the gallery's usual, whose spread has this floor."""
_TELLING_MEASURES = 4
"""A flaw moves only a few of the measures, so this many are looked at."""
_USUAL_LIKENESS, _PER_LIKENESS = 2.0, 0.5
"""Above this `_likeness`, each unit of it adds this many deviations of the tail."""


class GalleryThreshold:
    """Continues the highest scores among a gallery's people as the tail of a Gaussian.

    The highest are those of people who share a sex, an age and a camera, as a stranger and their best match will.
    One probe's scores hold too few such pairs to go by.

    Args:
        scores: (N, N), of one photo each of N people.
        quality: (N, Q), of those photos.
    """

    def __init__(self, scores: Tensor, quality: Tensor) -> None:
        first, second = torch.triu_indices(len(scores), len(scores), 1, device=scores.device)
        self.level, self.spread = _upper_tail((scores[first, second] + scores[second, first]) / 2)
        self.doubt = 1 + _DOUBT / len(scores)
        self.usual_quality = quality.median(0).values
        self.quality_spread = quality.std(0) + _LEAST_SPREAD

    def needed(self, scores: Tensor, probes: Tensor, enrolled: Tensor, people: int, rate: float = RATE) -> Tensor:
        """As `ThresholdRule.needed`, where the conditions of `probes` and `enrolled` are their quality."""
        likeness = self._likeness(probes, enrolled[scores.argmax(1)])
        for_quality = _PER_LIKENESS * (likeness - _USUAL_LIKENESS).clamp_min(0)
        deviations = -self.doubt * torch.special.ndtri(torch.full_like(likeness, _AIM * rate / people))
        return torch.maximum(self.level + self.spread * (deviations + for_quality), _standing_out(scores))

    def _likeness(self, first: Tensor, second: Tensor) -> Tensor:
        """(N,): how far pairs of photos depart from the gallery's quality in the same way, as two blurred ones do."""
        departures = (torch.stack([first, second]) - self.usual_quality) / self.quality_spread
        shared = departures.clamp(-_FURTHEST, _FURTHEST).prod(0)
        return shared.topk(_TELLING_MEASURES).values.mean(1)


def _upper_tail(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and deviation of the Gaussian whose quantiles best fit the highest of the scores (M,)."""
    count = max(_FEWEST_PAIRS, int(_TOP_SHARE * len(scores)))
    highest = scores.topk(count).values[_DUPLICATES:].float()
    ranks = torch.arange(_DUPLICATES, count, device=scores.device)
    quantiles = -torch.special.ndtri((ranks + 0.5) / len(scores))
    centred = quantiles - quantiles.mean()
    spread = (centred * highest).sum() / centred.square().sum()
    # People who all score alike show no tail, and then no score will do.
    level = (highest.mean() - spread * quantiles.mean()).where(highest[0] > highest[-1], torch.inf)
    return level, spread


def _standing_out(scores: Tensor) -> Tensor:
    """(P,): the score that lies `_PROBE_DEVIATIONS` above each probe's cohort, among its `scores` (P, K)."""
    cohort = scores.where(cohort_of(scores), torch.nan)
    mean, deviation = moments(cohort, correction=0)
    return (mean + _PROBE_DEVIATIONS * deviation).nan_to_num(torch.inf)
