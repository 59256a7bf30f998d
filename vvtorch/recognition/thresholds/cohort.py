"""The threshold of a recognizer that has not been calibrated."""

import torch
from torch import Tensor

from vvtorch.faces import Embeddings
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.thresholds.base import RATE, Judge, ThresholdRule, cohort_of, moments, tail
from vvtorch.recognition.thresholds.gallery import GalleryThreshold

FEWEST = 20
"""With fewer people than this, the spread of their scores is too uncertain to set a threshold by."""

_SKEW = 0.6
"""How much heavier than a Gaussian's the upper tail of a stranger's scores is taken to be."""
_OUTLIER = 4.0
"""A score this many robust deviations above the median is the same person's under a second name."""
_DEVIATION_PER_MAD = 1.4826
"""A Gaussian's standard deviation, over its median absolute deviation."""


class CohortThreshold(ThresholdRule):
    """Takes a gallery's people as each other's strangers. It needs no fitting, and suits scores on any scale.

    `among` gives a gallery its own judge, from all pairs of its people. Where nobody knows which faces are different
    people's, as in grouping, `needed` goes by each probe's own scores. With fewer than `FEWEST` people it names nobody.
    """

    needs_cohort = True
    advice = (
        f"this model is not calibrated, so it gives names only in a gallery of at least {FEWEST} people; "
        "run `vvtorch calibrate`, or give a threshold"
    )

    def conditions(self, recognizer: Recognizer, embeddings: Embeddings) -> Tensor:
        return embeddings.quality

    def among(self, recognizer: Recognizer, cohort: Embeddings) -> Judge:
        if len(cohort) < FEWEST:
            return self
        return GalleryThreshold(recognizer.score(cohort, cohort), cohort.quality)

    def pairwise(self, probes: Tensor, enrolled: Tensor, people: int = 1, rate: float = RATE) -> Tensor:
        return probes.new_full((len(probes), len(enrolled)), torch.inf)

    def needed(self, scores: Tensor, probes: Tensor, enrolled: Tensor, people: int, rate: float = RATE) -> Tensor:
        in_cohort = cohort_of(scores)
        cohort = scores.where(in_cohort, torch.nan)
        median = cohort.nanmedian(1, keepdim=True).values
        robust_deviation = _DEVIATION_PER_MAD * (cohort - median).abs().nanmedian(1, keepdim=True).values
        cohort = cohort.where(cohort <= median + _OUTLIER * robust_deviation, torch.nan)

        count = cohort.isfinite().sum(1).to(scores.dtype)
        mean, deviation = moments(cohort, correction=1)
        deviations = tail(torch.full_like(mean, rate / people), _SKEW)
        # The mean and deviation are estimates, which widens the tail as Student's t does.
        deviations = deviations * (1 + (deviations.square() + 3) / (4 * count))
        enough = (in_cohort.sum(1) + 1 >= FEWEST) & (deviation > 0)
        return (mean + deviations * deviation).where(enough, torch.inf)
