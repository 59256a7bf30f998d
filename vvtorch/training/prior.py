"""Fitting the prior."""

import torch
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.data.images import read_image
from vvtorch.data.prototypes import Prototypes
from vvtorch.faces import Detections
from vvtorch.nn.correspondence.vectorizer import Vectorizer
from vvtorch.nn.prior import Prior, pose_terms
from vvtorch.nn.pyramid import Pyramid
from vvtorch.training.groups import group_means


def fit_prior(prototypes: Prototypes) -> Prior:
    """Learn how faces turn from each prototype's changes of pose, and how they differ from frontal photos."""
    prior = Prior()
    prior.twin = prototypes.twin()
    shapes = frames.upright(prototypes.landmarks)
    smiling = torch.tensor([record.expression != "neutral" for record in prototypes.records])
    sitter = (prototypes.person * 2 + smiling).unique(return_inverse=True)[1]

    # Every photo also counts mirrored, as another sitter, which makes the prior symmetric.
    both = torch.cat([shapes, frames.mirrored(shapes, prior.twin)])
    sitter = torch.cat([sitter, sitter + sitter.max() + 1])
    terms = pose_terms(frames.pose_of(both))[:, 1:]
    values = both.flatten(1)
    # Only differences within a sitter count, so that who was photographed at a pose is not learnt as turning.
    weight = sitter.bincount()[sitter, None] ** -0.25
    change, moved = ((x - group_means(x, sitter)[sitter]) * weight for x in (terms, values))
    turning = ops.coefficients(moved.T, change.T, ridge=1e-3).T
    neutral = sitter[~smiling.repeat(2)].unique()
    standard = group_means(values - terms @ turning, sitter)[neutral]
    prior.turning = torch.cat([standard.mean(0, keepdim=True), turning]).view_as(prior.turning)
    prior.shape_axes = _axes(standard).view_as(prior.shape_axes)

    frontal = (prototypes.pose == 0).all(1)
    textures = _textures(prototypes[frontal & ~smiling], prior.reference)
    prior.mean_texture = textures.mean(0)
    prior.texture_axes = _axes(textures.flatten(1)).view_as(prior.texture_axes)
    prior.smile_shape = prior.reference.clone()
    prior.smile = prior.mean_texture.clone()
    # The mean of a few faces would still look like them.
    if len(prototypes.person[frontal & smiling].unique()) >= 8:
        shape = both[(frontal & smiling).repeat(2)].mean(0)
        prior.smile_shape = shape + frames.pivot(prior.reference) - frames.pivot(shape)
        prior.smile = _textures(prototypes[frontal & smiling], prior.smile_shape).mean(0)
    return prior


def _axes(vectors: Tensor) -> Tensor:
    """The leading principal axes, one standard deviation long. They are too few to rebuild anybody's photo."""
    # There are few vectors and they are long, so the tall matrix is the quick one to decompose.
    axes, spread, _ = torch.linalg.svd((vectors - vectors.mean(0)).T, full_matrices=False)
    scaled = (axes * spread / len(vectors) ** 0.5).T[: min(Prior.COMPONENTS, len(vectors) // 8)]
    return torch.nn.functional.pad(scaled, (0, 0, 0, Prior.COMPONENTS - len(scaled)))


def _textures(frontal: Prototypes, reference: Tensor) -> Tensor:
    """Their textures in the shape `reference`, and the mirror images."""
    vectorizer = Vectorizer(reference, Prior.PIXELS, Prior.SPAN)
    textures = []
    for record, landmarks in zip(frontal.records, frontal.landmarks, strict=True):
        found = Detections(torch.zeros(1, dtype=torch.long), landmarks[None], torch.zeros(1))
        faces = Pyramid(read_image(frontal.root / record.file)[None]).faces(found, 256, 3.0)
        textures.append(vectorizer(faces).texture)
    return torch.cat(textures + [texture.flip(-1) for texture in textures])
