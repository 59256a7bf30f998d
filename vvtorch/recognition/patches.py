"""The default recognizer: virtual views at the standard pose, compared patch by patch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import ops
from vvtorch.faces import Faces
from vvtorch.nn.pyramid import to_grey
from vvtorch.nn.vectorizer import Vectorizer
from vvtorch.ops.contract import chunk_size, in_chunks, no_autocast
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.descriptor import FEATURES, HEIGHT, STRIDE, WIDTH, Descriptor

SPAN, COHORT = 1.2, 240
_SKETCH = 12
"""A sketch keeps this many of each patch's features. Training puts the most telling ones first."""


class PatchRecognizer(Recognizer):
    """Turns each face, and its mirror image, to the frontal mean shape `reference`, and describes its patches.

    Two faces score the mean cosine of their patches, weighted by how well both were seen, over all four pairings
    of view and mirror image. That is linear in each side, so all pairs are one matrix product. The score is then
    counted in standard deviations above what each of the two faces scores against a cohort of prototypes.

    A row holds the weighted patch vectors, the weights, and that mean and deviation.
    """

    outline: Tensor
    cohort: Tensor
    kept: Tensor

    def __init__(self, reference: Tensor) -> None:
        super().__init__()
        self.vectorizer, self.descriptor = Vectorizer(reference, HEIGHT, SPAN, smoothing=0.1), Descriptor()
        self.register_buffer("outline", (self.vectorizer.margin * 20 + 0.5).clamp(0, 1), persistent=False)
        # The patches that lie mostly on the face. Their number is fixed, so that rows have one width.
        cover = _by_patch(self.outline[..., : WIDTH // 2]).flatten()
        self.register_buffer("kept", cover.argsort(descending=True, stable=True)[:60].sort().values)
        self.width = len(self.kept) * (FEATURES + 1) + 2
        self.register_buffer("cohort", torch.zeros(COHORT, self.width))

    def halves(self, faces: Faces) -> tuple[Tensor, Tensor]:
        """The left halves (N, 2, 1, HEIGHT, WIDTH) of each texture and its mirror image, and what was seen of them."""
        vectorized = self.vectorizer(faces)
        texture, seen = to_grey(vectorized.texture).clamp_min(0), vectorized.seen
        share = self.vectorizer.enlarge(seen * self.outline) + 1e-4
        share = share / share.sum((2, 3), keepdim=True)
        # The log turns light into an offset, the blur removes the offset, and the division removes contrast.
        light = (texture / (texture * share).sum((2, 3), keepdim=True).clamp_min(1e-3) + 0.1).log()
        detail = light - ops.blur(light, 8.0)
        detail = (detail * ((detail.square() * share).sum((2, 3), keepdim=True) + 1e-3).rsqrt()).clamp(-4, 4)
        return _left_halves(detail, WIDTH), _left_halves(seen, WIDTH // 2)

    def patches(self, halves: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
        """Unit vectors (..., K, FEATURES) and weights (..., K) for the patches of halves (..., 1, HEIGHT, WIDTH)."""
        vectors = self.descriptor(halves.flatten(0, -4), seen.flatten(0, -4))[:, self.kept]
        weights = _by_patch(seen.flatten(0, -4) * self.outline[..., : WIDTH // 2]).flatten(1)[:, self.kept]
        return vectors.unflatten(0, halves.shape[:-3]), weights.unflatten(0, halves.shape[:-3])

    def describe(self, faces: Faces) -> Tensor:
        def part(*fields: Tensor) -> list[Tensor]:
            return [self.pooled(*self.patches(*self.halves(Faces(*fields))))]

        size = chunk_size(HEIGHT**2, faces.image.device, 12 * HEIGHT**2)
        return self.standardised(in_chunks(part, size, faces.image, faces.valid, faces.landmarks, faces.pose)[0])

    def pooled(self, vectors: Tensor, weights: Tensor) -> Tensor:
        """Rows without their cohort statistics, from the patches (N, views, K, ...) of each face's views."""
        return torch.cat([(vectors * weights[..., None]).mean(1).flatten(1), weights.mean(1)], 1)

    def standardised(self, pooled: Tensor) -> Tensor:
        """Whole rows: `pooled`, with the mean and the deviation of its cosines against the cohort."""
        cosines = self.cosines(pooled, self.cohort)
        mean = cosines.mean(1, keepdim=True)
        return torch.cat([pooled, mean, ((cosines - mean).square().mean(1, keepdim=True) + 1e-4).sqrt()], 1)

    @no_autocast
    def cosines(self, first: Tensor, second: Tensor) -> Tensor:
        """(P, E): the weighted mean cosine of the patches, for every pair of rows."""
        vectors, weights = slice(0, len(self.kept) * FEATURES), slice(len(self.kept) * FEATURES, self.width - 2)
        # The constant draws the score towards zero when the two faces show little of the same surface.
        return (first[:, vectors] @ second[:, vectors].T) / (first[:, weights] @ second[:, weights].T).add_(0.5)

    def compare(self, probes: Tensor, enrolled: Tensor) -> Tensor:
        def part(rows: Tensor) -> list[Tensor]:
            cosines = self.cosines(rows, enrolled)
            ours, theirs = (cosines - rows[:, -2:-1]) / rows[:, -1:], (cosines - enrolled[:, -2]) / enrolled[:, -1]
            return [ours.lerp(theirs, 0.5)]

        return in_chunks(part, chunk_size(len(enrolled), probes.device, 1 << 22), probes)[0]

    def sketch(self, rows: Tensor) -> Tensor:
        """Short unit vectors whose products rank rows roughly as `compare` does."""
        vectors = rows[:, : len(self.kept) * FEATURES].unflatten(1, (len(self.kept), FEATURES))
        return F.normalize(vectors[..., :_SKETCH].flatten(1), dim=1)

    def agreement(self, first: Faces, second: Faces) -> Tensor:
        """(N, 1, h, w): each patch's cosine within each of N pairs, weighted as in the score, over the texture."""
        (a, a_weight), (b, b_weight) = (self.patches(*self.halves(faces)) for faces in (first, second))
        b = (b * b_weight[..., None]).sum(1, keepdim=True) / b_weight.sum(1, keepdim=True).clamp_min(1)[..., None]
        halves = a.new_zeros(len(a), 2, HEIGHT // STRIDE * (WIDTH // STRIDE))
        halves[..., self.kept] = (a * b).sum(-1) * a_weight
        left, right = halves.unflatten(-1, (HEIGHT // STRIDE, -1)).split(1, 1)
        return torch.cat([left[..., :-1], (left[..., -1:] + right[..., -1:]) / 2, right[..., :-1].flip(-1)], -1)


def _left_halves(maps: Tensor, width: int) -> Tensor:
    return torch.stack([maps[..., :width], maps[..., -width:].flip(-1)], 1)


def _by_patch(maps: Tensor) -> Tensor:
    """Average maps at half the texture's resolution around the centre of each patch."""
    return F.avg_pool2d(maps, STRIDE // 2, padding=STRIDE // 4)[..., :-1, :-1]
