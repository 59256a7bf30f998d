"""Linear classes (Beymer & Poggio, §4.1, §5.3 and §7.4)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from vvtorch import ops
from vvtorch.faces import Faces, Vectorized
from vvtorch.nn.basis import LinearBasis
from vvtorch.nn.correspondence import Correspondence, Segments, against, on_object, vectorize
from vvtorch.nn.stored import Stored
from vvtorch.ops.warp import MAX_STRETCH
from vvtorch.synthesis.base import Synthesizer

_BLEND = 0.06
"""Regions blend into each other over about this share of a crop."""


class LinearClasses(Synthesizer):
    """Writes a face as a combination of prototypes at the standard view, and takes that combination at each other.

    Args:
        between: Vectorizes a novel face.
        offline: Vectorizes the prototypes, one view at a time.
        texture: Finds the coefficients of the texture.
        shape: Finds those of the shape. With none, views keep the mean shape, as in §5.3.
        components: Keep only this many axes of each view's KL basis (eq. 24).
        regions: Landmarks, around each of which the texture gets coefficients of its own. By default it has one set.
        residual: Also carry over what the prototypes cannot rebuild of a texture. The paper drops that.
    """

    masks: Tensor
    """(V, R, 1, H, W): each region's share of each pixel, in each view."""
    mask: Tensor

    def __init__(
        self,
        between: Correspondence,
        offline: Correspondence | None = None,
        texture: LinearBasis | None = None,
        shape: LinearBasis | None = None,
        components: int | None = None,
        regions: Sequence[int] = (),
        residual: bool = False,
    ) -> None:
        super().__init__()
        self.between = between
        self.offline = offline or Segments()
        self.texture = texture or LinearBasis()
        self.shape = shape
        self.components = components
        self.regions = tuple(regions)
        self.residual = residual
        self.reference = Stored[Faces]()
        self.prototypes = Stored[Vectorized]()

    def fit(self, examples: Faces) -> Self:
        self.between.fit(examples[:, 0])
        reference, found = vectorize(examples, self.offline)
        self.reference.set(reference)
        self.prototypes.set(replace(found, shape=self._reduced(found.shape), texture=self._reduced(found.texture)))
        self.register_buffer("mask", on_object(reference[0])[0])
        self.register_buffer("masks", self._regions(reference))
        return self

    def forward(self, faces: Faces) -> Faces:
        novel = against(self.reference.get()[0], faces, self.between)
        standard = self.prototypes.get()[:, 0]
        alpha = self.shape(self._masked(novel.flow), self._masked(standard.flow)) if self.shape else None
        betas = [
            self.texture(self._masked(novel.texture * root), self._masked(standard.texture * root))
            for root in self.masks[0].sqrt()
        ]
        return self._views(faces, novel.texture, alpha, betas)

    def held_out(self, prototypes: Faces) -> Faces:
        standard = self.prototypes.get()[:, 0]
        own = slice(len(prototypes))  # Their mirror images may follow.
        alpha = self.shape.held_out(self._masked(standard.flow))[own] if self.shape else None
        betas = [self.texture.held_out(self._masked(standard.texture * root))[own] for root in self.masks[0].sqrt()]
        return self._views(prototypes, standard.texture[own], alpha, betas)

    def _views(self, real: Faces, texture: Tensor, alpha: Tensor | None, betas: list[Tensor]) -> Faces:
        """The real view, and then eqs. 7 and 11 at each of the others."""
        reference = self.reference.get()
        prototypes = self.prototypes.get()
        by_region = zip(betas, self.masks.unbind(1), strict=True)
        rebuilt = torch.stack([torch.tensordot(beta, prototypes.texture, 1) * mask for beta, mask in by_region]).sum(0)
        image = rebuilt[:, 1:]
        if self.residual:
            to_standard = self.offline(reference[1:], reference[0])
            image = image + ops.bwarp(texture[:, None] - rebuilt[:, :1], to_standard)[0]

        views = reference[1:].map(lambda field: field.expand(len(real), *field.shape))
        valid, landmarks = views.valid, views.landmarks
        if alpha is not None:
            flow = torch.tensordot(alpha, prototypes.flow[:, 1:], 1)
            image, valid = ops.fwarp(image, flow, valid, max_stretch=MAX_STRETCH)
            landmarks = ops.move_points(flow, landmarks)
        first = replace(real, pose=reference.pose[0].expand_as(real.pose))
        return Faces.cat([first[:, None], Faces(image, valid, landmarks, views.pose)], 1)

    def _regions(self, reference: Faces) -> Tensor:
        """Each pixel belongs, softly, to the nearest of the `regions`."""
        if not self.regions:
            return torch.ones_like(reference.image[:, None, :1])
        height, width = reference.image.shape[-2:]
        centres = reference.landmarks[:, list(self.regions), :2, None, None]
        distance = (ops.pixel_grid(height, width, centres) - centres).square().sum(2, keepdim=True)
        return (distance / (-2 * (_BLEND * width) ** 2)).softmax(1)

    def _masked(self, fields: Tensor) -> Tensor:
        return (fields * self.mask).flatten(1)

    def _reduced(self, fields: Tensor) -> Tensor:
        """Fields (N, V, ...), with each virtual view's kept to its mean and leading axes."""
        if self.components is None:
            return fields
        standard, *virtual = (fields - fields.mean(0)).flatten(2).unbind(1)
        virtual = [ops.transfer(rows, rows, rows, rank=self.components) for rows in virtual]
        return fields.mean(0) + torch.stack([standard, *virtual], 1).view_as(fields)
