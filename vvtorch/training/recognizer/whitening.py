"""Whitening each patch of filter responses by how one person's photos differ there."""

import torch
from torch import Tensor

from vvtorch.nn.prior import POSE_TERMS
from vvtorch.recognition.patches.whitened import WhitenedPatches

_RIDGE = 0.1
"""Added to the variation within a person, as a share of its mean, so that quiet axes are not trusted too far."""


@torch.no_grad()
def fit_whitening(part: WhitenedPatches, halves: Tensor, pose: Tensor, who: Tensor, weights: Tensor, axes: int) -> None:
    """Fit to N halves and their `pose` terms, of identities `who` (N,), whose patches count by `weights` (N, K).

    Only the first `axes` principal axes of each patch are used.
    """
    patches, size, features = part.weight.shape
    device = part.weight.device
    identities = int(who.max()) + 1
    moments = torch.zeros(patches, size, size, dtype=torch.float64, device=device)
    sums = moments.new_zeros(patches, size, identities)
    counts = moments.new_zeros(patches, 1, identities)
    for index in torch.arange(len(who)).split(256):
        x = part.inputs(part.responses(halves[index].to(device).float()), pose[index].to(device))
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


def _less_pose(moments: Tensor) -> Tensor:
    """(K, D + POSE_TERMS, D): the maps that subtract what pose explains, and so the mean too."""
    terms = moments[:, -POSE_TERMS:, -POSE_TERMS:]
    cross = moments[:, -POSE_TERMS:, :-POSE_TERMS]
    explained = torch.linalg.solve(terms + _eye(terms) * (2e-3 * terms[:, :1, :1] + 1e-9), cross)
    return torch.cat([_eye(moments[:, POSE_TERMS:, POSE_TERMS:]).expand(len(moments), -1, -1), -explained], 1)


def _eye(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def _leading(scatter: Tensor, count: int) -> Tensor:
    return torch.linalg.eigh(scatter).eigenvectors.flip(-1)[..., :count]
