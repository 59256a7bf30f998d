"""Fitting a recognizer to a collection: shrink the directions in which one person's photos differ there."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.errors import DataError
from vvtorch.faces import Embeddings
from vvtorch.ops.precision import no_autocast
from vvtorch.parts import Part
from vvtorch.recognition.gains import FOLDS, Fit, Gain, error_within, folds_of

FEWEST_PEOPLE = 12
"""With a second photo. With fewer, no fold has enough strangers to judge by."""

_MOST_AXES = 256
_RIDGES = (math.inf, 30.0, 10.0, 3.0, 1.0)
"""What is added to each axis's variance, in mean variances. Infinity only takes the mean out."""


class Whitening(Part):
    """Within-class covariance normalisation (Hatch et al., 2006). `fit_whitening` gives it its numbers.

    Args:
        features: D, the length of a vector.
        rank: R, the number of axes that are shrunk.
    """

    mean: Tensor
    axes: Tensor
    """(D, R), orthonormal."""
    shrinkage: Tensor
    """(R,): the share of a vector that is taken away along each."""

    def __init__(self, features: int, rank: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("axes", torch.zeros(features, rank))
        self.register_buffer("shrinkage", torch.zeros(rank))

    @no_autocast
    def forward(self, vectors: Tensor, pose: Tensor) -> Tensor:
        """Unit vectors (N, D), from vectors (N, D) at any pose."""
        centred = vectors.to(self.mean.dtype) - self.mean
        return F.normalize(centred - (centred @ self.axes * self.shrinkage) @ self.axes.T, dim=1)


@torch.no_grad()
def fit_whitening(embeddings: Embeddings, person: Tensor, among: Tensor | None = None) -> Fit[Whitening]:
    """Learn how one person's vectors vary, with the ridge under which held-out people match best.

    Args:
        embeddings: (N,), from a linear recognizer.
        person: (N,), a number that one person's faces share.
        among: (N,), which faces to learn from and judge by, if not all.

    Raises:
        DataError: Fewer than `FEWEST_PEOPLE` have a second photo.
    """
    vectors, pose = embeddings.vector, embeddings.pose
    among = torch.ones_like(person, dtype=torch.bool) if among is None else among
    teachers = torch.isin(person, (person[among].bincount() > 1).nonzero())
    if (count := len(person[teachers].unique())) < FEWEST_PEOPLE:
        raise DataError(f"{count} people have a second photo; expected at least {FEWEST_PEOPLE}")
    fold = folds_of(person).masked_scatter(teachers, folds_of(person[teachers]))
    in_fold = [fold == number for number in range(FOLDS)]
    variations = [_Variation(vectors[among & ~held], person[among & ~held]) for held in in_fold]

    def held_out(ridge: float) -> Tensor:
        changed = torch.empty_like(vectors)
        for held, variation in zip(in_fold, variations, strict=True):
            changed[held] = variation.whitening(ridge)(vectors[held], pose[held])
        return changed

    judged = [among & held for held in in_fold]
    errors = {ridge: error_within(held_out(ridge), person, judged) for ridge in _RIDGES}
    best = min(errors, key=errors.__getitem__)
    gain = Gain(error_within(vectors, person, judged), errors[best])
    whole = _Variation(vectors[among], person[among]).whitening(best)
    return Fit(whole, gain, replace(embeddings, vector=held_out(best)))


class _Variation:
    """The principal axes of vectors (N, D) about their own person's mean."""

    def __init__(self, vectors: Tensor, person: Tensor) -> None:
        _, number, photos = person.unique(return_inverse=True, return_counts=True)
        means = vectors.new_zeros(len(photos), vectors.shape[1]).index_add_(0, number, vectors) / photos[:, None]
        changes = vectors - means[number]
        self.mean = means.mean(0)
        _, spread, self.axes = torch.svd_lowrank(changes, min(_MOST_AXES, *changes.shape), niter=3)
        self.variances = spread.square() / changes.square().sum(0).mean().clamp_min(1e-12)

    def whitening(self, ridge: float) -> Whitening:
        whitening = Whitening(*self.axes.shape).to(self.mean)
        whitening.mean = self.mean
        whitening.axes = self.axes.half().to(self.mean).contiguous()  # So that a file holds them in half the room.
        whitening.shrinkage = 1 - (1 + self.variances / ridge).rsqrt()
        return whitening
