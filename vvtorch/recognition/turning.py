"""Virtual views made in the embedding: linear classes (Beymer & Poggio, §4.1) behind any linear recognizer.

People who were seen both from the front and from the side show how a turn changes a vector:

    turned − its mean = (frontal − its mean) @ M + noise, whose covariance is S.

The likelihood that a turned vector is an enrolled person's then grows with the product of that person's frontal
vector and `(turned − its mean) @ S⁻¹ @ Mᵀ`. So that takes the turned vector's place, as its virtual frontal view.
Scores stay dot products, and frontal faces stay as they were.
"""

import itertools
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.errors import DataError
from vvtorch.faces import Embeddings
from vvtorch.ops.precision import no_autocast
from vvtorch.parts import Part
from vvtorch.recognition.gains import FOLDS, Fit, Gain, folds_of, match_error

FRONTAL_YAW, PROFILE_YAW = 30.0, 70.0
"""Up to the first, in degrees, a face counts as frontal, and from the second as a profile."""

FEWEST_PEOPLE = 20
"""Seen both ways. With fewer, no fold has enough people to judge by."""

_MOST_AXES = 512
"""A longer vector is changed only along this many principal axes, which bounds the file and the time."""

_RIDGES = (100.0, 30.0, 10.0, 3.0, 1.0)
"""How hard M is pulled towards a multiple of the identity, in mean variances of the frontal vectors."""
_SHRINKAGES = (30.0, 10.0, 3.0, 1.0, 0.3)
"""What is added to the diagonal of S, in its own mean variances. In both lists a tie goes to the more cautious."""


def turn_of(pose: Tensor) -> Tensor:
    """(N,): from 0 for frontal faces to 1 for profiles, given their yaw and pitch (N, 2)."""
    return ((pose[:, 0].abs() - FRONTAL_YAW) / (PROFILE_YAW - FRONTAL_YAW)).clamp(0, 1)


class Turning(Part):
    """Turns vectors to the front. `fit_turning` gives it its numbers.

    Args:
        features: D, the length of a vector.
        rank: R, the number of axes along which a vector is changed.
    """

    frontal_mean: Tensor
    turned_mean: Tensor
    spread: Tensor
    """How far a frontal vector typically is from their mean. Virtual ones are put as far, so scores keep a scale."""
    axes: Tensor
    """(D, R)."""
    change: Tensor
    """(R, R): along those axes, what `S⁻¹ @ Mᵀ` adds to the identity."""

    def __init__(self, features: int, rank: int) -> None:
        super().__init__()
        self.register_buffer("frontal_mean", torch.zeros(features))
        self.register_buffer("turned_mean", torch.zeros(features))
        self.register_buffer("spread", torch.ones(()))
        self.register_buffer("axes", torch.zeros(features, rank))
        self.register_buffer("change", torch.zeros(rank, rank))

    @no_autocast
    def forward(self, vectors: Tensor, pose: Tensor) -> Tensor:
        """Turn vectors (N, D) as far as their faces' `pose` (N, 2) calls for. Each keeps its length."""
        vectors = vectors.to(self.axes.dtype)
        centred = vectors - self.turned_mean
        direction = centred + centred @ self.axes @ self.change @ self.axes.T
        virtual = self.frontal_mean + self.spread * F.normalize(direction, dim=1)
        blend = vectors + turn_of(pose)[:, None].to(vectors) * (virtual - vectors)
        return F.normalize(blend, dim=1) * vectors.norm(dim=1, keepdim=True)


@torch.no_grad()
def fit_turning(embeddings: Embeddings, person: Tensor, among: Tensor | None = None) -> Fit[Turning]:
    """Learn how vectors change as faces turn, with the ridge and shrinkage under which held-out people match best.

    Args:
        embeddings: (N,), from a linear recognizer. Left and right turns are taken to change a vector alike.
        person: (N,), a number that one person's faces share.
        among: (N,), which faces to learn from and judge by, if not all.

    Raises:
        DataError: Fewer than `FEWEST_PEOPLE` are seen both from the front and from the side.
    """
    vectors, pose = embeddings.vector, embeddings.pose
    among = torch.ones_like(person, dtype=torch.bool) if among is None else among
    turn = turn_of(pose)
    frontal = among & (turn == 0)
    sideways = among & (turn >= 0.5)
    teachers = torch.isin(person, person[frontal]) & torch.isin(person, person[sideways])
    if (count := len(person[teachers].unique())) < FEWEST_PEOPLE:
        raise DataError(f"{count} people are seen from both the front and the side; expected at least {FEWEST_PEOPLE}")

    examples = vectors[teachers & (frontal | sideways)]
    axes = torch.linalg.svd(examples - examples.mean(0), full_matrices=False).Vh[:_MOST_AXES].T

    def classes_of(people: Tensor) -> _Classes:
        sides = [(vectors[people & side], person[people & side]) for side in (frontal, sideways)]
        return _Classes(*sides[0], *sides[1], axes)

    # Teachers are dealt out apart from the rest, so that every fold has its share of them.
    fold = folds_of(person).masked_scatter(teachers, folds_of(person[teachers]))
    in_fold = [fold == number for number in range(FOLDS)]
    classes = [classes_of(teachers & ~held) for held in in_fold]
    trials = [(held & among & (turn > 0), held & frontal) for held in in_fold]
    same = torch.cat([(person[probes, None] == person[enrolled]).flatten() for probes, enrolled in trials])

    def error(turnings: list[Turning] | None) -> float:
        tables = []
        for number, (probes, enrolled) in enumerate(trials):
            turned = turnings[number](vectors[probes], pose[probes]) if turnings else vectors[probes]
            tables.append((turned @ vectors[enrolled].T).flatten())
        scores = torch.cat(tables)
        return match_error(scores[same], scores[~same])

    candidates = itertools.product(_RIDGES, _SHRINKAGES)
    errors = {settings: error([fitted.turning(*settings) for fitted in classes]) for settings in candidates}
    best = min(errors, key=errors.__getitem__)

    held_out = torch.empty_like(vectors)
    for held, fitted in zip(in_fold, classes, strict=True):
        held_out[held] = fitted.turning(*best)(vectors[held], pose[held])
    gain = Gain(error(None), errors[best])
    return Fit(classes_of(teachers).turning(*best), gain, replace(embeddings, vector=held_out))


class _Classes:
    """The moments, along `axes` (D, R), of the same people's frontal and turned vectors. All people weigh the same."""

    def __init__(self, frontal: Tensor, frontal_of: Tensor, turned: Tensor, turned_of: Tensor, axes: Tensor) -> None:
        self.axes = axes
        self.frontal_mean, frontal_people, self.frontal_covariance, self.spread = _moments(frontal, frontal_of, axes)
        self.turned_mean, turned_people, self.turned_covariance, _ = _moments(turned, turned_of, axes)
        self.cross = frontal_people.T @ turned_people / len(frontal_people)

    def turning(self, ridge: float, shrinkage: float) -> Turning:
        """Solve for M and S."""
        features, rank = self.axes.shape
        identity = torch.eye(rank, device=self.axes.device, dtype=self.axes.dtype)
        tiny = torch.finfo(self.axes.dtype).eps

        variance = self.frontal_covariance.trace().clamp_min(tiny)
        kept = (self.cross.trace() / variance).clamp_min(tiny)
        pull = ridge * variance / features * identity
        transfer = torch.linalg.solve(self.frontal_covariance + pull, self.cross + kept * pull)

        explained = transfer.T @ self.cross
        noise = self.turned_covariance - explained - explained.T + transfer.T @ self.frontal_covariance @ transfer
        floor = shrinkage * noise.trace().clamp_min(tiny) / features
        # Off the axes M is `kept` and S is `floor`. This is scaled to be the identity there.
        whole = torch.linalg.solve(noise / floor + identity, transfer.T / kept)

        turning = Turning(features, rank).to(self.axes)
        turning.frontal_mean = self.frontal_mean
        turning.turned_mean = self.turned_mean
        turning.spread = self.spread
        # Rounded now, so that a model's file holds them in half the room and loses nothing.
        turning.axes = self.axes.half().to(self.axes).contiguous()
        turning.change = (whole - identity).half().to(self.axes).contiguous()
        return turning


def _moments(vectors: Tensor, person: Tensor, axes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The mean (D,); each person's own mean (P, R) and the covariance (R, R) about it; and the typical distance."""
    _, number, photos = person.unique(return_inverse=True, return_counts=True)
    people = len(photos)
    weight = 1 / (people * photos[number].to(vectors))
    mean = weight @ vectors
    spread = (weight @ (vectors - mean).square().sum(1)).sqrt()
    along = (vectors - mean) @ axes
    weighted = along * weight[:, None]
    own_means = along.new_zeros(people, axes.shape[1]).index_add(0, number, weighted * people)
    return mean, own_means, along.T @ weighted, spread
