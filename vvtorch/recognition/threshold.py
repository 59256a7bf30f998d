"""The default threshold: the score that a stranger's best match is unlikely to reach."""

import torch
from torch import Tensor, nn


class Threshold(nn.Module):
    """Treats a stranger's scores as Gaussian, about a level and with a spread that depend on the camera.

    Photos from one camera resemble each other, so neither is known in advance. They start at what held-out
    prototypes showed, and move towards the probe's scores against the rest of the gallery as that grows.
    """

    RISK = 0.005
    """The chance of naming a stranger that it aims at. The promise is 2%; real tails are heavier than Gaussian."""
    _TRUST = 8.0
    """How many people it takes to count as much as the fitted spread."""

    level: Tensor
    level_spread: Tensor
    spread: Tensor

    def __init__(self, level: float = 0.0, level_spread: float = 1.0, spread: float = 1.0) -> None:
        super().__init__()
        for name, value in (("level", level), ("level_spread", level_spread), ("spread", spread)):
            self.register_buffer(name, torch.tensor(value))

    def forward(self, others: Tensor, people: int) -> Tensor:
        """(P,) thresholds for a gallery of `people`.

        others: (P, K), each probe's scores against some of them, with −inf for its best match and for gaps.
        """
        known = others.isfinite()
        count, others = known.sum(1), others.where(known, 0)
        mean = others.sum(1) / count.clamp_min(1)
        squares = ((others - mean[:, None]) * known).square().sum(1)
        variance = (squares + self._TRUST * self.spread.square()) / ((count - 1).clamp_min(0) + self._TRUST)
        doubt = 1 / (1 / self.level_spread.square() + count / variance)
        level = doubt * (self.level / self.level_spread.square() + count * mean / variance)
        tail = -torch.special.ndtri(self.spread.new_full((), self.RISK / max(people, 1)))
        # A gallery from other cameras says nothing of the one person in it who shares the probe's.
        return level.maximum(self.level) + tail * (variance + doubt).sqrt()
