"""What the patch recognizers share: from faces to half faces, and from patches back to a map of the face."""

import torch
from torch import Tensor, nn

from vvtorch import frames
from vvtorch.faces import Faces
from vvtorch.nn.correspondence.vectorizer import Vectorizer
from vvtorch.nn.light import detail, to_grey
from vvtorch.nn.prior import POSE_TERMS, pose_terms
from vvtorch.ops.chunking import chunk_size
from vvtorch.ops.constants import literal
from vvtorch.ops.precision import no_autocast
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.patches.halves import (
    HEIGHT,
    PATCHES,
    SLOW,
    SPAN,
    STRIDE,
    WIDTH,
    Halves,
    by_patch,
    left_halves,
)
from vvtorch.recognition.patches.whitened import Directions, GaborEnergy, WhitenedPatches

GABOR, GRADIENTS = 40, 24
"""The lengths of a patch's two descriptors of fine detail."""

_KNOTS = 12
"""The learnt deformation is a grid of this many points a side."""
_OUTLINE_EDGE = 0.05
"""In face units: the texture fades out over this distance, at the face's outline."""
_COVER_REACH = 0.04
"""In face units: how far around itself a covered landmark covers the texture."""
_MAYBE_COVERED, _SURELY_COVERED = 0.3, 0.7
"""Between these chances from the finder, a region fades out of the match."""
_DARKEST = 0.1
"""Added before the logarithm, as a share of the face's mean, so that the noise of deep shadow is not raised."""
_NOISE_VARIANCE = 1e-3
_MOST_DEVIATIONS = 4
_FACES_AT_ONCE = 12
"""On a CPU, this many faces' features stay in the cache."""


class Patches(Recognizer):
    """Warps each face, and its mirror image, to the frontal mean shape `reference` (POINTS, 3).

    A subclass writes `patches` and `project`.
    """

    agreement_span = SPAN

    outline: Tensor
    kept: Tensor
    near_landmark: Tensor

    def __init__(self, reference: Tensor) -> None:
        super().__init__()
        self.vectorizer = Vectorizer(reference, HEIGHT, SPAN, smoothing=0.1)
        self.register_buffer("outline", (self.vectorizer.margin / _OUTLINE_EDGE + 0.5).clamp(0, 1), persistent=False)
        on_face = by_patch(self.outline[..., : WIDTH // 2]).flatten()
        self.register_buffer("kept", on_face.argsort(descending=True, stable=True)[:PATCHES].sort().values)
        self.register_buffer("near_landmark", _nearness(reference), persistent=False)
        self.gabor = WhitenedPatches(GaborEnergy(), self.kept, GABOR)
        self.gradients = WhitenedPatches(Directions(), self.kept, GRADIENTS)
        # A finer way for faces to turn, which only training through the ops makes other than zero.
        self.deformation = nn.Parameter(torch.zeros(POSE_TERMS, 2, _KNOTS, _KNOTS))

    def halves(self, faces: Faces) -> Halves:
        """Each face's two virtual views, with what was covered left blank."""
        pose = pose_terms(faces.pose[:, None] * literal(faces.pose, ((1, 1), (-1, 1))))
        vectorized = self.vectorizer(faces, self._deformation_at(pose))
        uncovered = self._uncovered(faces.hidden)
        seen = vectorized.seen * uncovered
        share = self.vectorizer.enlarge(seen * self.outline) + 1e-4
        share = share / share.sum((2, 3), keepdim=True)

        # The log turns light into an offset, the blur removes the offset, and the division removes contrast.
        texture = to_grey(vectorized.texture).clamp_min(0)
        brightness = (texture * share).sum((2, 3), keepdim=True).clamp_min(1e-3)
        relative = 1 + (texture / brightness - 1) * self.vectorizer.enlarge(uncovered)
        fine = detail((relative + _DARKEST).log(), SLOW)
        variance = (fine.square() * share).sum((2, 3), keepdim=True)
        fine = (fine * (variance + _NOISE_VARIANCE).rsqrt()).clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        return Halves(left_halves(fine), left_halves(seen), pose)

    def weights(self, seen: Tensor) -> Tensor:
        """(N, PATCHES): how much of each patch was seen, from `Halves.seen` (N, 1, h, w)."""
        return by_patch(seen * self.outline[..., : WIDTH // 2]).flatten(1).index_select(1, self.kept)

    def patches(self, halves: Halves) -> Tensor:
        """(N, 2, PATCHES, F): each half's descriptors, each as long as its patch counts."""
        raise NotImplementedError

    def project(self, patches: Tensor) -> Tensor:
        """Unit vectors (N, D), from each face's patches (N, PATCHES, F)."""
        raise NotImplementedError

    def pooled(self, faces: Faces) -> Tensor:
        """(N, PATCHES, F): each face's patches, averaged over its two halves."""
        return faces.in_chunks(lambda part: [self.patches(self.halves(part)).mean(1)], self._chunk(faces))[0]

    def regional(self, faces: Faces) -> Tensor:
        """(N, PATCHES, F): what is known of each region on its own."""
        return self.pooled(faces)

    def _chunk(self, faces: Faces) -> int:
        return chunk_size(HEIGHT**2, faces.image.device, _FACES_AT_ONCE * HEIGHT**2)

    def _as_map(self, parts: Tensor) -> Tensor:
        """(N, 1, h, w): each patch's part (N, PATCHES) in a score, as a map of the face whose mean is that score."""
        rows, columns = HEIGHT // STRIDE, WIDTH // STRIDE
        half = parts.new_zeros(len(parts), rows * columns).index_copy(1, self.kept, parts).view(-1, 1, rows, columns)
        # A patch stands for both sides of the face, and each gets half. The last column is the midline.
        side, midline = half[..., :-1] / 2, half[..., -1:]
        whole = torch.cat([side, midline, side.flip(-1)], -1)
        return whole * whole.shape[-2:].numel()

    def _deformation_at(self, pose: Tensor) -> Tensor:
        """(N, 2, KNOTS, KNOTS). Half of it comes from the mirror image's pose, which keeps it symmetric."""
        own, mirrored = (pose[..., None, None, None] * self.deformation).sum(2).unbind(1)
        negate_x = literal(own, (((-1,),), ((1,),)))
        return own + mirrored.flip(-1) * negate_x

    @no_autocast
    def _uncovered(self, hidden: Tensor) -> Tensor:
        """(N, 1, h, w): 0 where a mask, sunglasses or a hand is in the way, from each landmark's chance (N, POINTS)."""
        chance = (hidden.to(self.near_landmark) @ self.near_landmark).view(-1, 1, HEIGHT // 4, HEIGHT // 4)
        covered = ((chance - _MAYBE_COVERED) / (_SURELY_COVERED - _MAYBE_COVERED)).clamp(0, 1)
        return 1 - self.vectorizer.enlarge(covered, HEIGHT // 2)


def _nearness(reference: Tensor) -> Tensor:
    """(POINTS, cells): the weights by which each cell of a coarse texture averages the landmarks around it."""
    cells = frames.unit_grid(HEIGHT // 4, SPAN, reference).flatten(1).T
    exponent = torch.cdist(reference[:, :2], cells).square() / (-2 * _COVER_REACH**2)
    # The floor keeps weights from going subnormal, which slows a matrix product.
    return (exponent - exponent.amax(0)).clamp_min(-20).softmax(0)
