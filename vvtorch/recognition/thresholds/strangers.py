"""What two strangers score, as a function of their two photos."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_HIDDEN = 48
FACTORS = 24
"""How many numbers sum up a face. The first is always 1, so that each face has an effect of its own."""
_FURTHEST = 4.0
"""An input is held within this many deviations of what calibration saw, so that no odd photo is extrapolated to."""
_WIDEST_LOG_SPREAD = 2.0


class StrangerScores(nn.Module):
    """The mean and spread of a wrong match's score.

    A small network sums each face up as factors u. For a probe i and an enrolled face j whose lighting similarity is l,

        mean = uᵢᵀ M uⱼ + m · (l, l², l⁴)        log spread = uᵢᵀ S uⱼ + s · (l, l², l⁴)

    in units where the scores of all strangers have mean 0 and deviation 1. The products let it learn that two blurred
    faces look alike though a blurred and a sharp one do not, and how much of the face two poses both show.

    Args:
        inputs: How many numbers describe a face.
    """

    centre: Tensor
    scale: Tensor
    level: Tensor
    unit: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))
        self.register_buffer("level", torch.tensor(0.0))
        self.register_buffer("unit", torch.tensor(1.0))
        self.hidden = nn.Linear(inputs, _HIDDEN)
        self.output = nn.Linear(inputs + _HIDDEN, FACTORS - 1)
        self.forms = nn.Parameter(torch.zeros(2, FACTORS, FACTORS))
        self.lighting = nn.Parameter(torch.zeros(2, 3))

    def standardise(self, inputs: Tensor) -> Tensor:
        """Inputs (..., I), in deviations from what calibration saw."""
        return ((inputs - self.centre) / self.scale).clamp(-_FURTHEST, _FURTHEST)

    def factors(self, standardised: Tensor) -> Tensor:
        """(..., FACTORS), from `standardise`d inputs (..., I)."""
        both = torch.cat([standardised, self.hidden(standardised).tanh()], -1)
        return F.pad(self.output(both), (1, 0), value=1.0)

    def forward(self, probes: Tensor, enrolled: Tensor, similarity: Tensor) -> tuple[Tensor, Tensor]:
        """Predict the scores of strangers.

        Args:
            probes: (..., P, FACTORS).
            enrolled: (..., E, FACTORS).
            similarity: (..., P, E), of each pair's lighting, from 0 to 1.

        Returns:
            The mean (..., P, E) and the spread (..., P, E), on the recognizer's own scale.
        """
        squared = similarity.square()
        fourth = squared.square()
        mean, log_spread = (
            probes @ form @ enrolled.mT / FACTORS + slopes[0] * similarity + slopes[1] * squared + slopes[2] * fourth
            for form, slopes in zip(self.forms, self.lighting, strict=True)
        )
        spread = log_spread.clamp(-_WIDEST_LOG_SPREAD, _WIDEST_LOG_SPREAD).exp()
        return self.level + self.unit * mean, self.unit * spread
