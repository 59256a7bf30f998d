"""The recognizer that model files of format 1 hold. It is here so that they open, and score as they always did."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch.faces import Embeddings, Faces
from vvtorch.nn.layers import Residual, channels_last
from vvtorch.nn.prior import POSE_TERMS
from vvtorch.ops.constants import literal
from vvtorch.ops.precision import no_autocast
from vvtorch.recognition.patches.base import GABOR, GRADIENTS, Patches
from vvtorch.recognition.patches.halves import HEIGHT, PATCHES, WIDTH, Halves
from vvtorch.recognition.quality import measure_quality

_LEARNT = 32
_FEATURES = _LEARNT, GABOR, GRADIENTS
_SHARES = 0.35, 0.5, 0.15
"""Each descriptor's share of a patch's cosine."""
_COARSE = 12, 16, 0
"""How much of each a coarse embedding keeps. The most telling features come first."""
_NUISANCES = 400
_LIGHTING_FEATURES, _LIGHTING_STEP = 64, 4


class StudioRecognizer(Patches):
    """Its vector is all the patches' descriptors, shrunk along the axes on which one person's photos differ most."""

    def __init__(self, reference: Tensor) -> None:
        super().__init__(reference)
        self.descriptor = _Descriptor()
        self.emphasis = nn.Parameter(torch.zeros(len(_FEATURES), PATCHES, 1))
        shading = 2 * HEIGHT * WIDTH // _LIGHTING_STEP**2
        self.lighting = nn.ParameterDict({"weight": torch.zeros(shading + POSE_TERMS, _LIGHTING_FEATURES)})
        self.nuisance = nn.Parameter(torch.zeros(_NUISANCES, PATCHES * sum(_FEATURES)))

    def patches(self, halves: Halves) -> Tensor:
        texture, seen, pose = halves.flatten().tensors()
        learnt = self.descriptor(texture, seen).index_select(1, self.kept)
        parts = learnt, self.gabor(texture, pose), self.gradients(texture, pose)
        gains = self.emphasis.exp() * literal(pose, _SHARES).sqrt().view(-1, 1, 1)
        vectors = torch.cat([part * gain for part, gain in zip(parts, gains.unbind(), strict=True)], -1)
        return (vectors * self.weights(seen)[..., None]).view(-1, 2, PATCHES, sum(_FEATURES))

    @no_autocast
    def project(self, patches: Tensor) -> Tensor:
        vectors = patches.flatten(1)
        return F.normalize(vectors - vectors @ self.nuisance.T @ self.nuisance, dim=1)

    def describe(self, faces: Faces) -> Tensor:
        return self.project(self.pooled(faces))

    def regional(self, faces: Faces) -> Tensor:
        return self.describe(faces).unflatten(1, (PATCHES, -1))

    def embed(self, faces: Faces, enrolled: bool = False) -> Embeddings:
        def look(part: Faces) -> list[Tensor]:
            halves = self.halves(part)
            shading = F.avg_pool2d(halves.texture[:, :, 0], _LIGHTING_STEP).flatten(1)
            lighting = torch.cat([shading, halves.pose[:, 0]], 1) @ self.lighting["weight"]
            return [self.patches(halves).mean(1), F.normalize(lighting.to(shading.dtype), dim=1)]

        patches, lighting = faces.in_chunks(look, self._chunk(faces))
        return Embeddings(self.project(patches), lighting, measure_quality(faces), faces.pose)

    def coarse(self, vectors: Tensor) -> Tensor:
        parts = vectors.unflatten(1, (PATCHES, -1)).split(list(_FEATURES), -1)
        leading = [part[..., :kept] for part, kept in zip(parts, _COARSE, strict=True)]
        return F.normalize(torch.cat(leading, -1).flatten(1), dim=1)

    def agreement(self, probes: Faces, enrolled: Faces) -> Tensor:
        return self._as_map((self.regional(probes) * self.regional(enrolled)).sum(-1))


class _Descriptor(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, 16, 6, stride=2, padding=2)
        self.unseen = nn.Parameter(torch.zeros(16, 1, 1))
        self.body_in = nn.Conv2d(16, 32, 3, stride=2, padding=1)
        self.place = nn.Parameter(torch.zeros(1, 32, HEIGHT // 4, WIDTH // 4))
        self.body = nn.Sequential(
            Residual(32),
            nn.Conv2d(32, 96, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            Residual(96),
            Residual(96, kernel=1),
        )
        self.head = nn.Linear(96, _LEARNT)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, halves: Tensor, seen: Tensor) -> Tensor:
        seen = channels_last(seen)
        edges = self.stem(channels_last(halves)).relu_() * (2 * seen).clamp_max(1) + seen * self.unseen
        patches = self.body(self.body_in(edges).add_(self.place, alpha=5).relu_())
        return F.normalize(self.head(patches.permute(0, 2, 3, 1).flatten(1, 2)).to(halves.dtype), dim=-1)
