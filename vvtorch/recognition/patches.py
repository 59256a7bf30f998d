"""The default recognizer: virtual views at the standard pose, compared patch by patch."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch.faces import Batch, Faces
from vvtorch.nn.light import detail, to_grey
from vvtorch.nn.prior import POSE_TERMS, pose_terms
from vvtorch.nn.vectorizer import Vectorizer
from vvtorch.ops.constants import literal
from vvtorch.ops.contract import chunk_size, no_autocast
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.descriptor import HEIGHT, LEARNT, STRIDE, WIDTH, Descriptor
from vvtorch.recognition.lighting import Lighting
from vvtorch.recognition.whitened import Directions, GaborEnergy, WhitenedPatches

SPAN, PATCHES, NUISANCES = 1.2, 60, 400
_FEATURES, _SHARES = (LEARNT, 40, 24), (0.35, 0.5, 0.15)
"""For the learnt, Gabor and gradient descriptors of a patch: their lengths, and their shares of its cosine."""
_SKETCH = (12, 16, 0)
"""How much of each a sketch keeps. Training puts the most telling features first."""
_KNOTS = 12
SLOW = 8.0
"""What changes over more than this many pixels of a texture is put down to the light."""
VECTOR = PATCHES * sum(_FEATURES)


@dataclass(frozen=True)
class Halves(Batch):
    """The left half of a shape-free texture, and of its mirror image."""

    texture: Tensor
    """(N, 2, 1, HEIGHT, WIDTH)."""
    seen: Tensor
    """The same at half the size, from 0 to 1."""
    pose: Tensor
    """(N, 2, POSE_TERMS): the terms of the pose that each was seen at."""


class PatchRecognizer(Recognizer):
    """Turns each face, and its mirror image, to the frontal mean shape `reference`, and describes its patches.

    A patch has a learnt descriptor, which is coarse but survives bad photos, and two of fine detail.

    Patches count by how well they were seen, and the view and its mirror image are averaged into one vector.
    Two faces score the cosine of their vectors, so all pairs are one matrix product.

    A row is that vector, and then a description of the light, for the threshold.
    """

    outline: Tensor
    kept: Tensor

    def __init__(self, reference: Tensor) -> None:
        super().__init__()
        self.vectorizer, self.descriptor = Vectorizer(reference, HEIGHT, SPAN, smoothing=0.1), Descriptor()
        self.register_buffer("outline", (self.vectorizer.margin * 20 + 0.5).clamp(0, 1), persistent=False)
        # The patches that lie mostly on the face. Their number is fixed, so that rows have one width.
        cover = _by_patch(self.outline[..., : WIDTH // 2]).flatten()
        self.register_buffer("kept", cover.argsort(descending=True, stable=True)[:PATCHES].sort().values)
        self.gabor = WhitenedPatches(GaborEnergy(), self.kept, _FEATURES[1])
        self.gradients = WhitenedPatches(Directions(), self.kept, _FEATURES[2])
        # What gradient training can add: each descriptor's weight in each patch, and a finer way for faces to turn.
        self.emphasis = nn.Parameter(torch.zeros(len(_FEATURES), PATCHES, 1))
        self.deformation = nn.Parameter(torch.zeros(POSE_TERMS, 2, _KNOTS, _KNOTS))
        self.lighting = Lighting()
        self.nuisance = nn.Parameter(torch.zeros(NUISANCES, VECTOR))

    def halves(self, faces: Faces) -> Halves:
        """Each face's two virtual views, with light and contrast evened out. Fields lead with (N, 2)."""
        pose = pose_terms(faces.pose[:, None] * literal(faces.pose, ((1, 1), (-1, 1))))
        # Half of the deformation comes from the mirror image's pose, which keeps it symmetric.
        own, mirrored = (pose[..., None, None, None] * self.deformation).sum(2).unbind(1)
        vectorized = self.vectorizer(faces, own.addcmul(mirrored.flip(-1), literal(own, (((-1,),), ((1,),)))))
        texture, seen = to_grey(vectorized.texture).clamp_min(0), vectorized.seen
        share = self.vectorizer.enlarge(seen * self.outline) + 1e-4
        share = share / share.sum((2, 3), keepdim=True)
        # The log turns light into an offset, the blur removes the offset, and the division removes contrast.
        light = (texture / (texture * share).sum((2, 3), keepdim=True).clamp_min(1e-3) + 0.1).log()
        fine = detail(light, SLOW)
        fine = (fine * ((fine.square() * share).sum((2, 3), keepdim=True) + 1e-3).rsqrt()).clamp(-4, 4)
        return Halves(left_halves(fine), left_halves(seen), pose)

    def weights(self, seen: Tensor) -> Tensor:
        """(N, PATCHES): how much of each patch was seen, from `Halves.seen` (N, 1, h, w)."""
        return _by_patch(seen * self.outline[..., : WIDTH // 2]).flatten(1).index_select(1, self.kept)

    def patches(self, halves: Halves) -> tuple[Tensor, Tensor]:
        """Unit vectors (N, 2, PATCHES, F), and their weights (N, 2, PATCHES)."""
        texture, seen, pose = (x.to(self.nuisance) for x in halves.flatten().tensors())
        learnt = self.descriptor(texture, seen).index_select(1, self.kept)
        parts = learnt, self.gabor(texture, pose), self.gradients(texture, pose)
        gains = self.emphasis.exp() * literal(pose, _SHARES).sqrt().view(-1, 1, 1)
        vectors = torch.cat([part * gain for part, gain in zip(parts, gains.unbind(), strict=True)], -1)
        return vectors.view(-1, 2, PATCHES, sum(_FEATURES)), self.weights(seen).view(-1, 2, PATCHES)

    def pooled(self, halves: Halves) -> tuple[Tensor, Tensor]:
        """Each face's weighted patches, averaged over its two views (N, VECTOR), and its lighting."""
        vectors, weights = self.patches(halves)
        light = self.lighting(halves.texture.to(self.nuisance), halves.pose[:, 0].to(self.nuisance))
        return (vectors * weights[..., None]).mean(1).flatten(1), light

    @no_autocast
    def steadied(self, vectors: Tensor) -> Tensor:
        """Unit vectors: pooled ones, shrunk along the axes on which one person's photos differ most."""
        return F.normalize(vectors.addmm(vectors @ self.nuisance.T, self.nuisance, alpha=-1), dim=1)

    def describe(self, faces: Faces) -> Tensor:
        size = chunk_size(HEIGHT**2, faces.image.device, 12 * HEIGHT**2)
        return self.rows(*faces.in_chunks(lambda part: self.pooled(self.halves(part)), size))

    def rows(self, vectors: Tensor, light: Tensor) -> Tensor:
        """Whole rows, from what `pooled` gives."""
        return torch.cat([self.steadied(vectors), light], 1)

    @no_autocast
    def compare(self, probes: Tensor, enrolled: Tensor) -> Tensor:
        return probes[:, :VECTOR] @ enrolled[:, :VECTOR].T

    @no_autocast
    def likeness(self, probes: Tensor, enrolled: Tensor) -> Tensor:
        return probes[:, VECTOR:] @ enrolled[:, VECTOR:].T

    def sketch(self, rows: Tensor) -> Tensor:
        parts = rows[:, :VECTOR].unflatten(1, (PATCHES, -1)).split(list(_FEATURES), -1)
        return F.normalize(torch.cat([p[..., :n] for p, n in zip(parts, _SKETCH, strict=True)], -1).flatten(1), dim=1)

    def agreement(self, first: Tensor, second: Tensor) -> Tensor:
        """(N, 1, h, w): each patch's part in the cosine of N pairs of rows, as a map whose mean is that cosine."""
        half = first.new_zeros(len(first), HEIGHT // STRIDE * (WIDTH // STRIDE))
        half[:, self.kept] = (first * second)[:, :VECTOR].unflatten(1, (PATCHES, -1)).sum(-1) * PATCHES
        half = half.unflatten(1, (1, HEIGHT // STRIDE, -1))
        return torch.cat([half, half[..., :-1].flip(-1)], -1)


def left_halves(maps: Tensor) -> Tensor:
    """(N, 2, C, h, w): the left half of square maps (N, C, h, h), and of their mirror images."""
    width = maps.shape[-1] * WIDTH // HEIGHT
    return torch.stack([maps[..., :width], maps[..., -width:].flip(-1)], 1)


def _by_patch(maps: Tensor) -> Tensor:
    """Average maps at half the texture's resolution around the centre of each patch."""
    return F.avg_pool2d(maps, STRIDE // 2, padding=STRIDE // 4)[..., :-1, :-1]
