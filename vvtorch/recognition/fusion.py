"""Two recognizers as one, whose score is a weighted mean of theirs."""

import torch
from torch import Tensor

from vvtorch.faces import Faces
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.gains import Gain, error_within

_SHARES = (0.2, 0.35, 0.5)
"""The second's shares that are tried. It gets no more than half, as it may have learnt from the people at hand."""


class Fused(Recognizer):
    """Joins two linear recognizers' vectors, so that all pairs stay one matrix product.

    Args:
        first: Its crop serves for both.
        second: The other.
        share: The second's part in a score, from 0 to 1.
    """

    def __init__(self, first: Recognizer, second: Recognizer, share: float) -> None:
        super().__init__()
        if not (first.linear and second.linear):
            raise ValueError("only recognizers whose scores are dot products can be fused")
        self.first = first
        self.second = second
        self.share = share
        self.colour = first.colour or second.colour
        self.crop = first.crop

    def describe(self, faces: Faces) -> Tensor:
        return fuse(self.first.describe(faces), self.second.describe(faces), self.share)

    def describe_enrolled(self, faces: Faces) -> Tensor:
        return fuse(self.first.describe_enrolled(faces), self.second.describe_enrolled(faces), self.share)


def fuse(first: Tensor, second: Tensor, share: float) -> Tensor:
    """Vectors (N, D + E) whose products are (1 − share) × those of `first` (N, D) + share × those of `second`."""
    return torch.cat([first * (1 - share) ** 0.5, second * share**0.5], 1)


def fit_share(first: Tensor, second: Tensor, person: Tensor, among: Tensor) -> tuple[float, Gain]:
    """The share under which the faces `among` (N,) match their `person` (N,) best, and its gain over `first` alone."""
    errors = {share: error_within(fuse(first, second, share), person, [among]) for share in _SHARES}
    best = min(errors, key=errors.__getitem__)
    return best, Gain(error_within(first, person, [among]), errors[best])
