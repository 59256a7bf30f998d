"""Recognition by linear-class coefficients, with no view synthesized (Beymer & Poggio, §7.4)."""

from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.faces import Faces, Vectorized
from vvtorch.nn.alignment import eye_normalised
from vvtorch.nn.basis import LinearBasis
from vvtorch.nn.correspondence import Correspondence, Segments, against, on_object, vectorize
from vvtorch.nn.light import to_grey
from vvtorch.nn.stored import Stored
from vvtorch.recognition.base import Recognizer

_CROP = 72, 26


class CoefficientRecognizer(Recognizer):
    """Writes a face's shape and texture in the prototypes at the nearest pose, and compares the (α, β) by cosine.

    `shape` is the share of the score that goes to α.
    """

    mask: Tensor

    def __init__(self, correspondence: Correspondence | None = None, ridge: float = 0.3, shape: float = 0.3) -> None:
        super().__init__()
        self.correspondence = correspondence or Segments()
        self.basis = LinearBasis(ridge)
        self.shares = (shape, 1 - shape)
        self.reference = Stored[Faces]()
        self.prototypes = Stored[Vectorized]()

    def fit(self, examples: Faces) -> Self:
        reference, prototypes = vectorize(eye_normalised(examples, *_CROP), self.correspondence)
        self.reference.set(reference)
        self.prototypes.set(prototypes)
        self.register_buffer("mask", on_object(reference))
        return self

    def describe(self, faces: Faces) -> Tensor:
        reference = self.reference.get()
        prototypes = self.prototypes.get()
        nearest = torch.cdist(faces.pose, reference.pose).argmin(1)
        novel = against(reference[nearest], eye_normalised(faces, *_CROP), self.correspondence)
        rows = faces.pose.new_empty(len(faces), 2 * len(prototypes))
        for view in nearest.unique().tolist():
            here, mask = nearest == view, self.mask[view]
            pairs = zip(_vectors(novel[here], mask), _vectors(prototypes[:, view], mask), self.shares, strict=True)
            parts = [F.normalize(self.basis(x - p.mean(0), p - p.mean(0)), dim=1) * share**0.5 for x, p, share in pairs]
            rows[here] = torch.cat(parts, 1)
        return rows


def _vectors(faces: Vectorized, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Shape, and texture with no brightness or contrast of its own."""
    texture = to_grey(faces.texture)[..., mask[0]].flatten(1)
    return faces.flow[..., mask[0]].flatten(1), F.normalize(texture - texture.mean(1, keepdim=True), dim=1)
