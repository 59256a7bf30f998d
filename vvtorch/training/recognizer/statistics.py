"""All of the recognizer that has a closed form."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.recognition import PatchRecognizer
from vvtorch.recognition.patches.halves import Halves
from vvtorch.training.groups import group_means
from vvtorch.training.recognizer.examples import Examples
from vvtorch.training.recognizer.whitening import fit_whitening

_GABOR_AXES, _GRADIENT_AXES = 128, 64
"""How many principal axes of a patch's responses are used."""
_PRINCIPAL_AXES = 1200
"""The same, of a whole face's descriptors."""
_LEARNT_RIDGE, _FINE_RIDGE = 0.5, 0.3
"""Added to the variation within a person, as a share of its mean. The net has seen these people, and needs more."""
_AT_ONCE = 32


@torch.no_grad()
def fit_statistics(recognizer: PatchRecognizer, examples: Examples, halves: Halves) -> None:
    """Fit the whitening of each patch, and then the two projections, to the examples and their `halves`."""
    device = recognizer.kept.device
    clean = ~examples.spoilt
    paired = clean & _has_second_photo(examples)
    texture, seen, pose = halves[paired].flatten().tensors()
    # The two halves of a face are two identities, or its asymmetry would be whitened away.
    who = (2 * examples.person[paired].unique(return_inverse=True)[1][:, None] + torch.arange(2)).flatten()
    weights = torch.cat([recognizer.weights(part.to(device).float()).cpu() for part in seen.split(8 * _AT_ONCE)])
    fit_whitening(recognizer.gabor, texture, pose.float(), who, weights, _GABOR_AXES)
    fit_whitening(recognizer.gradients, texture, pose.float(), who, weights, _GRADIENT_AXES)

    learnt, fine = recognizer.by_descriptor(pooled(recognizer, halves))
    for axes, vectors, ridge in (
        (recognizer.learnt_axes, learnt, _LEARNT_RIDGE),
        (recognizer.fine_axes, fine, _FINE_RIDGE),
    ):
        fitted = _projection(F.normalize(vectors, dim=1), examples, ridge)[:, : axes.shape[1]]
        axes[:, : fitted.shape[1]] = fitted / fitted.square().mean().sqrt()


@torch.no_grad()
def pooled(recognizer: PatchRecognizer, halves: Halves) -> Tensor:
    """(N, PATCHES, F): `recognizer.pooled`, from stored halves."""

    def pool(part: Halves) -> list[Tensor]:
        return [recognizer.patches(part.map(lambda field: field.to(recognizer.fine_axes))).mean(1)]

    return halves.in_chunks(pool, _AT_ONCE)[0]


def _has_second_photo(examples: Examples) -> Tensor:
    photos = examples.person[~examples.spoilt].bincount(minlength=int(examples.person.max()) + 1)
    return photos[examples.person] > 1


def _projection(vectors: Tensor, examples: Examples, ridge: float) -> Tensor:
    """(D, axes), the most telling first. They whiten vectors (N, D) by how one person's photos and the sets differ."""
    if len(vectors) < _PRINCIPAL_AXES:
        principal = torch.linalg.svd(vectors, full_matrices=False).Vh.T
    else:
        principal = _leading(vectors.T @ vectors, _PRINCIPAL_AXES)
    reduced = vectors @ principal
    person = examples.person.to(vectors.device)
    source = examples.source.to(vectors.device)
    # A person counts by the root of their number of photos.
    photos = person.bincount()[person]
    weight = _has_second_photo(examples).to(vectors) / photos.sqrt()
    unbiased = photos / (photos - 1).clamp_min(1)
    changes = (reduced - group_means(reduced, person)[person]) * (weight * unbiased).sqrt()[:, None]
    sets = group_means(reduced, source)[source]
    nuisance = changes.T @ changes / weight.sum() + sets.T @ sets / len(sets)

    variances, axes = torch.linalg.eigh(nuisance)
    whiten = axes * (variances + ridge * variances.mean()).rsqrt()
    whitened = reduced @ whiten
    return principal @ whiten @ _leading(whitened.T @ whitened, _PRINCIPAL_AXES)


def _leading(scatter: Tensor, count: int) -> Tensor:
    return torch.linalg.eigh(scatter).eigenvectors.flip(-1)[:, :count]
