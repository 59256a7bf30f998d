"""Parallel deformation of pose, light or expression, from prototypes' photos (Beymer & Poggio, §4.2, §5.2, §7.3)."""

from functools import partial
from typing import Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Faces
from vvtorch.nn.basis import LinearBasis
from vvtorch.nn.correspondence import Correspondence, Segments, on_object, vectorize
from vvtorch.nn.stored import Stored
from vvtorch.ops.warp import MAX_STRETCH
from vvtorch.synthesis.base import Synthesizer

Choice = int | Literal["closest", "combination"]

_DARK = 0.02
"""Added to both sides of a ratio of grey levels, so that black does not divide."""
_SHADING_BLUR = 0.7
"""In pixels. It keeps small errors of correspondence from passing for changes of light."""

# A head is one surface, so it stretches where a flow jumps, and does not tear.
_fwarp = partial(ops.fwarp, max_stretch=MAX_STRETCH)


class ParallelDeformation(Synthesizer):
    """Warps a face as a prototype's changed between its standard view and each other view.

    Args:
        between: Relates two people.
        within: Relates two views of one prototype. None if the views share one shape.
        prototype: The index of one (eq. 13), the `closest` in shape, or the `combination` that rebuilds the
            shape (eq. 12).
        shading: Also multiply by the ratio in which the prototypes' grey levels changed (§7.3.1).
    """

    shapes: Tensor
    """(N, 2, H, W): the flow from the reference to each prototype's standard view."""
    deformations: Tensor
    """(N, V, 2, H, W): the flow from each prototype's standard view to its others, on the reference's grid."""
    depth: Tensor
    poses: Tensor
    mask: Tensor
    ratio: Tensor

    def __init__(
        self, between: Correspondence, within: Correspondence | None, prototype: Choice = 0, *, shading: bool = False
    ) -> None:
        super().__init__()
        if not isinstance(prototype, int) and prototype not in ("closest", "combination"):
            raise ValueError(f"prototype is {prototype!r}; expected an index, 'closest' or 'combination'")
        self.between = between
        self.within = within
        self.prototype = prototype
        self.shading = shading
        self.basis = LinearBasis(ridge=1.0)
        self.reference = Stored[Faces]()

    def fit(self, examples: Faces) -> Self:
        self.between.fit(examples[:, 0])
        if isinstance(self.prototype, int):
            examples = examples[self.prototype]
        reference, standard = vectorize(examples[:, 0], self.between)
        # On one grid, the prototypes' flows can be combined.
        deformations, _ = ops.bwarp(self._flows(examples), standard.flow[:, None])

        self.reference.set(reference)
        self.register_buffer("mask", on_object(reference))
        self.register_buffer("shapes", standard.flow)
        self.register_buffer("deformations", deformations)
        self.register_buffer("depth", _depth(reference, examples.landmarks.mean(0)))
        self.register_buffer("poses", examples.pose[0])
        if self.shading:
            self.register_buffer("ratio", self._shading_ratio(reference, examples))
        return self

    def forward(self, faces: Faces) -> Faces:
        shape = self.between(self.reference.get(), faces)
        deformation = torch.tensordot(self._coefficients(shape), self.deformations, 1)

        # Move the deformation onto the novel face (the paper's fwarp-vect), and then warp that face by it.
        depth = self.depth.expand(len(faces), -1, -1, -1, -1)
        carried, known = _fwarp(torch.cat([deformation, depth], 2), shape[:, None])
        flow, depth = carried.split([2, 1], 2)
        image, valid = _fwarp(faces.image[:, None], flow, faces.valid[:, None], known, depth=depth)

        if self.shading:
            virtual_shape, _ = _fwarp(shape[:, None], deformation, depth=self.depth)
            change, _ = _fwarp(self.ratio - 1, virtual_shape)
            image = ((image + _DARK) * (1 + change) - _DARK).clamp(0, 1)
        landmarks = ops.move_points(flow, faces.landmarks[:, None])
        return Faces(image, valid, landmarks, self.poses.expand(len(faces), -1, -1))

    def _flows(self, examples: Faces) -> Tensor:
        """(N, V, 2, H, W): from the standard view to each, concatenated over the views that lie between them."""
        if self.within is None:
            return examples.image.new_zeros(*examples.image.shape[:2], 2, *examples.image.shape[-2:])
        apart = torch.cdist(examples.pose[0], examples.pose[0])
        from_standard = apart[0]
        # Each view is reached from its nearest neighbour among those that are nearer to the standard view.
        previous = apart.where(from_standard < from_standard[:, None], torch.inf).argmin(1).tolist()
        steps = self.within(examples[:, previous], examples)
        flows = {0: torch.zeros_like(steps[:, 0])}
        for view in from_standard.argsort(stable=True).tolist()[1:]:
            flows[view], _ = ops.concat_flows(flows[previous[view]], steps[:, view])
        return torch.stack([flows[view] for view in range(len(flows))], 1)

    def _shading_ratio(self, reference: Faces, examples: Faces) -> Tensor:
        """(V, C, H, W): the prototypes' mean in each real view, over their mean standard view warped to that shape."""
        back, _ = ops.invert_flow(self.deformations.mean(0), depth=self.depth, max_stretch=MAX_STRETCH)
        to_examples, _ = ops.concat_flows(back, self.shapes[:, None] + self.deformations)
        real, _ = ops.bwarp(examples.image, to_examples)
        warped, _ = ops.bwarp(reference.image, back)
        return (ops.blur(real.mean(0), _SHADING_BLUR) + _DARK) / (ops.blur(warped, _SHADING_BLUR) + _DARK)

    def _coefficients(self, shape: Tensor) -> Tensor:
        """(B, N): how much each prototype's deformation counts for each novel shape (B, 2, H, W)."""
        novel = (shape * self.mask).flatten(1)
        prototypes = (self.shapes * self.mask).flatten(1)
        if self.prototype != "combination":
            closest = torch.cdist(novel, prototypes).argmin(1)
            return F.one_hot(closest, len(prototypes)).to(novel)
        # Shapes are relative to the mean, so the mean takes what the coefficients leave of a sum of 1.
        alpha = self.basis(novel, prototypes)
        return alpha + (1 - alpha.sum(1, keepdim=True)) / len(prototypes)


def _depth(reference: Faces, landmarks: Tensor) -> Tensor:
    """(V, 1, H, W): how far from the camera each pixel of the reference is in each view, which settles folds (§7.2).

    A pixel takes the depth of its nearest landmark (V, K, 2 or 3), and recedes with its distance from it.
    """
    height, width = reference.image.shape[-2:]
    pixels = ops.pixel_grid(height, width, landmarks).flatten(1).T
    distance, nearest = torch.cdist(pixels, reference.landmarks[: frames.POINTS, :2]).min(1)
    depth = landmarks[:, nearest, 2:].sum(-1)  # 0 for landmarks that have no third axis.
    return (depth + distance).view(-1, 1, height, width)


def virtual_lighting(between: Correspondence | None = None) -> ParallelDeformation:
    """The synthesizer of §7.3.1. Fit it to prototypes that keep still while the light moves."""
    return ParallelDeformation(between or Segments(), None, "combination", shading=True)


def virtual_expression(between: Correspondence | None = None) -> ParallelDeformation:
    """The synthesizer of §7.3.2. Fit it to prototypes with a neutral face, and then other expressions."""
    return ParallelDeformation(between or Segments(), Segments(), "combination", shading=True)
