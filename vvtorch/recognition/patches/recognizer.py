"""The default recognizer: virtual views at the standard pose, compared patch by patch."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch.faces import Faces
from vvtorch.ops.precision import no_autocast
from vvtorch.recognition.patches.base import GABOR, GRADIENTS, Patches
from vvtorch.recognition.patches.descriptor import Descriptor
from vvtorch.recognition.patches.halves import PATCHES, Halves

_LEARNT_AXES, _FINE_AXES = 384, 640
FEATURES = _LEARNT_AXES + _FINE_AXES
"""The length of a face's vector."""

_GRADIENT_GAIN = 0.55
"""Gradients change more with the light than Gabor magnitudes do, and count for less."""


class PatchRecognizer(Patches):
    """Describes each patch of a face's two halves in two ways, and projects each way to a part of one unit vector.

    The learnt descriptor survives bad photos and turns. The fine one, of Gabor magnitudes and gradients, tells
    look-alikes apart. Patches count by how well they were seen, and two faces score the cosine of their vectors.

    Args:
        reference: (POINTS, 3), the frontal mean shape.
        descriptor: By default an untrained one; `vvtorch.pretrained().recognizer` is trained.
        share: The learnt descriptor's part in a score.
    """

    def __init__(self, reference: Tensor, descriptor: Descriptor | None = None, share: float = 0.45) -> None:
        super().__init__(reference)
        self.descriptor = descriptor or Descriptor()
        self.share = share
        self.learnt_axes = nn.Parameter(torch.zeros(PATCHES * self.descriptor.features, _LEARNT_AXES))
        self.fine_axes = nn.Parameter(torch.zeros(PATCHES * (GABOR + GRADIENTS), _FINE_AXES))

    def patches(self, halves: Halves) -> Tensor:
        texture, seen, pose = halves.flatten().tensors()
        energy = self.gabor.responses(texture)
        vectors, trust = self.descriptor(texture, energy, seen, self.kept)
        # The net trusts fewer patches than serve new people best, so its trust is tempered.
        learnt = F.normalize(vectors, dim=-1) * (trust[..., None] + 1e-6).sqrt()
        fine = self.gabor.whiten(energy, pose), _GRADIENT_GAIN * self.gradients(texture, pose)
        joined = torch.cat([learnt, *fine], -1)
        return (joined * self.weights(seen)[..., None]).unflatten(0, (-1, 2))

    def by_descriptor(self, patches: Tensor) -> list[Tensor]:
        """The learnt part and the fine part of patches (N, PATCHES, F), each as (N, PATCHES × its own F)."""
        return [part.flatten(1) for part in patches.split([self.descriptor.features, GABOR + GRADIENTS], -1)]

    @no_autocast
    def project(self, patches: Tensor) -> Tensor:
        parts = zip(self.by_descriptor(patches), self._projections(), strict=True)
        return torch.cat([F.normalize(part @ axes, dim=1) * share**0.5 for part, (axes, share) in parts], 1)

    def describe(self, faces: Faces) -> Tensor:
        return self.project(self.pooled(faces))

    @no_autocast
    def agreement(self, probes: Faces, enrolled: Faces) -> Tensor:
        """(N, 1, h, w): each patch's part in the cosine of N pairs of faces, as a map whose mean is that cosine."""
        first, second = self.pooled(probes), self.pooled(enrolled)
        return self._as_map((self._parts(first, second) + self._parts(second, first)) / 2)

    def _parts(self, first: Tensor, second: Tensor) -> Tensor:
        """(N, PATCHES): a score is linear in the `first` face's patches, so it splits exactly among them."""
        parts = []
        pairs = zip(self.by_descriptor(first), self.by_descriptor(second), self._projections(), strict=True)
        for own, other, (axes, share) in pairs:
            length = (own @ axes).norm(dim=1, keepdim=True).clamp_min(1e-12)
            slope = F.normalize(other @ axes, dim=1) @ axes.T / length
            parts.append(share * (own * slope).unflatten(1, (PATCHES, -1)).sum(-1))
        return torch.stack(parts).sum(0)

    def _projections(self) -> list[tuple[Tensor, float]]:
        return [(self.learnt_axes, self.share), (self.fine_axes, 1 - self.share)]
