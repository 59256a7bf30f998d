"""The linear maps of the default recognizer, each in closed form."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.nn.prior import POSE_TERMS
from vvtorch.recognition.whitened import WhitenedPatches
from vvtorch.training.groups import group_means

_RIDGE = 0.1
"""Added to the variation within a person, as a share of its mean, so that quiet axes are not trusted too far."""


@torch.no_grad()
def fit_whitening(part: WhitenedPatches, halves: Tensor, pose: Tensor, who: Tensor, weights: Tensor, axes: int) -> None:
    """Fit to N halves and their `pose` terms, of identities `who` (N,), whose patches count by `weights` (N, K).

    Only the first `axes` principal axes of each patch are used.
    """
    patches, size, features = part.weight.shape
    device, identities = part.weight.device, int(who.max()) + 1
    moments = torch.zeros(patches, size, size, dtype=torch.float64, device=device)
    sums, counts = moments.new_zeros(patches, size, identities), moments.new_zeros(patches, 1, identities)
    for index in torch.arange(len(who)).split(256):
        x = part.inputs(halves[index].to(device).float(), pose[index].to(device))
        weight = weights[index].T[:, None].to(device)
        moments += (x * weight) @ x.mT
        sums.index_add_(2, who[index].to(device), (x * weight).double())
        counts.index_add_(2, who[index].to(device), weight.double())

    basis = _less_pose(moments)
    within = moments - (sums / (counts + 1e-9)) @ sums.mT

    basis = basis @ _leading(basis.mT @ moments @ basis, axes)
    variances, vectors = torch.linalg.eigh(basis.mT @ within @ basis)
    basis = basis @ vectors / (variances + _RIDGE * variances.mean(1, keepdim=True) + 1e-12).sqrt()[:, None]
    # Keep the axes along which people differ. A few dozen people span few, so general variation counts too.
    basis = basis @ _leading(basis.mT @ (moments - within / 2) @ basis, features)
    part.weight.copy_(basis / basis.square().mean((1, 2), keepdim=True).sqrt())


def fit_nuisance(vectors: Tensor, person: Tensor, studio: Tensor, count: int) -> Tensor:
    """(count, D) axes A, for which `x − x Aᵀ A` evens out the largest variations of `vectors` (N, D).

    Those between people count by half. They are what look-alikes share, and they make strangers' scores spread.
    """
    changes = vectors - _identity(vectors, person, studio).lerp(vectors.mean(0), 0.5)
    _, spread, axes = torch.svd_lowrank(changes, min(count, len(vectors)), niter=3)
    return F.pad((axes * (1 - spread[-1] / spread).sqrt()).T, (0, 0, 0, count - len(spread)))


def fit_lighting(inputs: Tensor, person: Tensor, studio: Tensor, features: int) -> Tensor:
    """(D + POSE_TERMS, features): the axes of `inputs` that say most of the photo and least of person and pose."""
    basis = _less_pose((inputs.T @ inputs).double()[None])[0].to(inputs)
    shading = inputs @ basis
    identity = _identity(shading, person, studio)
    changes = (shading - identity).T.cov()
    axes = _leading(changes, 300)
    between = (identity @ axes).T.cov()
    whiten = torch.linalg.cholesky(between + _eye(between) * (between.diagonal().mean() / 2 + 1e-9)).inverse().T
    ratios, vectors = torch.linalg.eigh(whiten.T @ axes.T @ changes @ axes @ whiten)
    weight = basis @ axes @ whiten @ vectors[:, -features:] / ratios[-features:] ** 0.35
    return weight / weight.square().mean().sqrt()


def _identity(vectors: Tensor, person: Tensor, studio: Tensor) -> Tensor:
    """The part of each vector that is its person's: their mean, less what sets their studio apart."""
    return group_means(vectors, person)[person] - group_means(vectors, studio)[studio] + vectors.mean(0)


def _less_pose(moments: Tensor) -> Tensor:
    """(K, D + POSE_TERMS, D): the maps that subtract what pose explains, and so the mean too."""
    terms, cross = moments[:, -POSE_TERMS:, -POSE_TERMS:], moments[:, -POSE_TERMS:, :-POSE_TERMS]
    explained = torch.linalg.solve(terms + _eye(terms) * (2e-3 * terms[:, :1, :1] + 1e-9), cross)
    return torch.cat([_eye(moments[:, POSE_TERMS:, POSE_TERMS:]).expand(len(moments), -1, -1), -explained], 1)


def _eye(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def _leading(scatter: Tensor, count: int) -> Tensor:
    return torch.linalg.eigh(scatter).eigenvectors.flip(-1)[..., :count]
