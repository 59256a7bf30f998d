"""Linear classes (Beymer & Poggio, §4.1, §5.3 and §7.4)."""

from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from vvtorch import ops
from vvtorch.faces import Faces, Vectorized
from vvtorch.nn.basis import LinearBasis
from vvtorch.nn.correspondence import Correspondence, Segments, against, on_object, vectorize
from vvtorch.nn.stored import Stored
from vvtorch.synthesis.base import Synthesizer


class LinearClasses(Synthesizer):
    """Writes a face as a combination of prototypes at the standard view, and takes that combination at each other.

    between: vectorizes a novel face. offline: vectorizes the prototypes, one view at a time.
    texture, shape: how each finds its coefficients. With no `shape`, views keep the mean shape, as in §5.3.
    components: keep only this many axes of each view's KL basis (eq. 24).
    """

    mask: Tensor

    def __init__(
        self,
        between: Correspondence,
        offline: Correspondence | None = None,
        texture: LinearBasis | None = None,
        shape: LinearBasis | None = None,
        components: int | None = None,
    ) -> None:
        super().__init__()
        self.between, self.offline, self.components = between, offline or Segments(), components
        self.texture, self.shape = texture or LinearBasis(), shape
        self.reference, self.prototypes = Stored[Faces](), Stored[Vectorized]()

    def fit(self, examples: Faces) -> Self:
        self.between.fit(examples[:, 0])
        reference, found = vectorize(examples, self.offline)
        self.reference.set(reference)
        self.prototypes.set(replace(found, shape=self._reduced(found.shape), texture=self._reduced(found.texture)))
        self.register_buffer("mask", on_object(reference[0])[0])
        return self

    def forward(self, faces: Faces) -> Faces:
        novel, standard = against(self.reference.get()[0], faces, self.between), self.prototypes.get()[:, 0]
        beta = self.texture(self._masked(novel.texture), self._masked(standard.texture))
        alpha = self.shape(self._masked(novel.flow), self._masked(standard.flow)) if self.shape else None
        return self._views(faces, alpha, beta)

    def held_out(self, prototypes: Faces) -> Faces:
        standard = self.prototypes.get()[:, 0]
        alpha = self.shape.held_out(self._masked(standard.flow)) if self.shape else None
        return self._views(prototypes, alpha, self.texture.held_out(self._masked(standard.texture)))

    def _views(self, real: Faces, alpha: Tensor | None, beta: Tensor) -> Faces:
        """The real view, and then eqs. 7 and 11 at each of the others."""
        reference, prototypes = self.reference.get()[1:], self.prototypes.get()[:, 1:]
        views = reference.map(lambda x: x.expand(len(real), *x.shape))
        image, valid, landmarks = torch.tensordot(beta, prototypes.texture, 1), views.valid, views.landmarks
        if alpha is not None:
            flow = torch.tensordot(alpha, prototypes.flow, 1)
            (image, valid), landmarks = ops.fwarp(image, flow, valid), ops.move_points(flow, landmarks)
        first = replace(real, pose=self.reference.get().pose[0].expand_as(real.pose))
        return Faces.cat([first[:, None], Faces(image, valid, landmarks, views.pose)], 1)

    def _masked(self, fields: Tensor) -> Tensor:
        return (fields * self.mask).flatten(1)

    def _reduced(self, fields: Tensor) -> Tensor:
        """Fields (N, V, ...), with each virtual view's kept to its mean and leading axes."""
        if self.components is None:
            return fields
        standard, *virtual = (fields - fields.mean(0)).flatten(2).unbind(1)
        virtual = [ops.transfer(rows, rows, rows, rank=self.components) for rows in virtual]
        return fields.mean(0) + torch.stack([standard, *virtual], 1).view_as(fields)
