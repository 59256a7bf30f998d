"""Grouping faces that have no name, by average linkage.

Two groups join while the pairs of faces between them pass, on average, the score that the model's threshold needs of
each. So blurred faces do not flock together, and no single look-alike can chain two people.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.faces import Embeddings
from vvtorch.model import Model
from vvtorch.ops.chunking import chunks

_RIVALS = 1
"""A pair is held to the threshold of a gallery of this many people. On held-out training people, one gives a pairwise
precision of 98% at a recall of 51%, and two give 99% at 33%."""
_UNCALIBRATED_RIVALS = 30
"""The same for a threshold that has not been calibrated, which names nobody in a small gallery."""
_BLOCK = 5000
"""The most faces that are linked at once. Their table of pairs takes 300 MB."""
_NEIGHBOURS = 8
"""More faces than that are first split into blocks, which keep each face with this many of its nearest."""
_ROWS = 500
"""How many rows of a table of pairs are worked out at a time."""


@torch.inference_mode()
def group(
    model: Model,
    embeddings: Embeddings,
    pictures: Sequence[int] | None = None,
    *,
    rate: float | None = None,
    threshold: float | None = None,
) -> list[list[int]]:
    """Group faces by person.

    Args:
        model: The model that described them.
        embeddings: (N,).
        pictures: A number for each face's picture. Two faces of one picture count as different people.
        rate: The share of strangers that may be named, 0.02 unless given. A lower one gives smaller, purer groups.
        threshold: A fixed mean score that two groups need, in place of a rate.

    Returns:
        The places of each group's faces, with the largest group first, and the most typical face first in each.
        A face that is like no other is a group of its own.
    """
    owners = torch.tensor(range(len(embeddings)) if pictures is None else pictures, device=model.device)
    groups = []
    for block in _blocks(model, embeddings):
        margins = _margins(model, embeddings[block], owners[block], rate, threshold)
        groups += [[block[place] for place in places] for places in _link(margins)]
    return sorted(groups, key=lambda places: (-len(places), min(places)))


def _margins(
    model: Model, faces: Embeddings, owners: Tensor, rate: float | None, threshold: float | None
) -> np.ndarray:
    """(N, N), symmetric: by how much each pair passes the score that it needs."""
    margins = np.empty((len(faces), len(faces)), np.float32)
    for rows in chunks(len(faces), _ROWS):
        probes = faces[rows]
        scores = model.recognizer.score(probes, faces)
        together = owners[rows, None] == owners
        if threshold is not None:
            needed = scores.new_tensor(threshold)
        elif model.threshold.needs_cohort:
            others = scores.masked_fill(together, -torch.inf)
            needed = model.needed(probes, faces, others, _UNCALIBRATED_RIVALS, rate, distinct=False)[:, None]
        else:
            needed = model.needed_pairwise(probes, faces, _RIVALS, rate)
        # A pair that cannot be judged, or that shares a picture, counts as much against a group as a cosine can.
        margins[rows] = (scores - needed).masked_fill(together, -1).nan_to_num(-1).clamp(-1, 1).numpy(force=True)
    return (margins + margins.T) / 2


def _link(margins: np.ndarray) -> list[list[int]]:
    # Importing these takes a third of a second, which a sort with nothing new does not need.
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(margins) < 2:
        return [[place] for place in range(len(margins))]
    distances = 1 - squareform(margins, checks=False)
    labels = fcluster(linkage(distances, "average"), 1, "distance")
    by_label = np.argsort(labels, kind="stable")
    groups = np.split(by_label, np.flatnonzero(np.diff(labels[by_label])) + 1)
    return [places[np.argsort(-margins[np.ix_(places, places)].sum(1), kind="stable")].tolist() for places in groups]


def _blocks(model: Model, embeddings: Embeddings) -> list[list[int]]:
    """The faces in blocks of at most `_BLOCK`. The most alike are joined first, so a person's faces share a block."""
    from scipy.cluster.hierarchy import DisjointSet

    count = len(embeddings)
    if count <= _BLOCK:
        return [list(range(count))] if count else []
    sets = DisjointSet(range(count))
    for one, other in _nearest_pairs(model, embeddings):
        # Only a few faces at a time may join a large set, which leaves room for a person's poorest photos.
        smaller, larger = sorted((sets.subset_size(one), sets.subset_size(other)))
        if smaller + larger <= (_BLOCK if smaller <= _NEIGHBOURS else _BLOCK // 2):
            sets.merge(one, other)
    blocks: list[list[int]] = [[]]
    for subset in sorted(sets.subsets(), key=len, reverse=True):
        if blocks[-1] and len(blocks[-1]) + len(subset) > _BLOCK // 2:
            blocks.append([])
        blocks[-1] += sorted(subset)
    return blocks


def _nearest_pairs(model: Model, embeddings: Embeddings) -> list[list[int]]:
    """Each face with each of its nearest, by the cosine of their coarse vectors, most alike first."""
    vectors = model.recognizer.coarse(embeddings.vector)
    vectors = F.normalize(vectors if vectors.shape[1] else embeddings.vector, dim=1)
    nearest = [(vectors[rows] @ vectors.T).topk(_NEIGHBOURS + 1) for rows in chunks(len(vectors), _ROWS)]
    cosines, others = (torch.cat(field).flatten() for field in zip(*nearest, strict=True))
    order = cosines.argsort(descending=True, stable=True)
    return torch.stack([order // (_NEIGHBOURS + 1), others[order]], 1).tolist()
