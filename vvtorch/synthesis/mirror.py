"""Virtual views from symmetry (Beymer & Poggio, §5)."""

from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Faces, Vectorized
from vvtorch.nn.prior import Prior
from vvtorch.synthesis.base import Synthesizer


def mirror(faces: Faces, twin: Tensor) -> Faces:
    """Each face as if turned the other way. `twin` is the prior's pairing of left and right landmarks."""
    landmarks = frames.mirrored(faces.landmarks, twin, faces.image.shape[-1])
    pose = torch.stack([-faces.pose[..., 0], faces.pose[..., 1]], -1)
    return Faces(faces.image.flip(-1), faces.valid.flip(-1), landmarks, pose)


class Mirrored(Synthesizer):
    """The views of `inner`, and the mirror images of those that are turned, or of all if none is.

    From view m4 and its eight neighbours, that completes the paper's 5×3 grid.

    Args:
        inner: Makes the views to one side.
        prior: Pairs the landmarks of the two sides.
        doubled: Each prototype's mirror image is one more prototype. `fit` then needs the views to both sides.
    """

    def __init__(self, inner: Synthesizer, prior: Prior, doubled: bool = False) -> None:
        super().__init__()
        self.inner = inner
        self.prior = prior
        self.doubled = doubled

    def fit(self, examples: Faces) -> Self:
        self.inner.fit(self._doubled(examples) if self.doubled else examples)
        return self

    def _doubled(self, examples: Faces) -> Faces:
        """(2 N, views to the standard view's side)."""
        mirrored = mirror(examples, self.prior.twin)
        poses = examples.pose[0]
        distance, opposite = torch.cdist(poses, mirrored.pose[0]).min(1)
        if distance.max() > 1:
            raise ValueError("the prototypes cannot be doubled: some of their views have no opposite")
        return Faces.cat([examples, mirrored[:, opposite]])[:, poses[:, 0] * poses[0, 0] >= 0]

    def forward(self, faces: Faces) -> Faces:
        return self._completed(self.inner(faces))

    def held_out(self, prototypes: Faces) -> Faces:
        return self._completed(self.inner.held_out(prototypes))

    def _completed(self, views: Faces) -> Faces:
        views = replace(views, landmarks=views.landmarks[..., : frames.POINTS, :])
        turned = (views.pose[..., 0] != 0).any(0)
        return Faces.cat([views, mirror(views[:, turned | ~turned.any()], self.prior.twin)], 1)


def from_other_side(faces: Vectorized) -> Tensor:
    """(N, 1, h, w): how much of each point to take from its mirror image, because that side was seen better."""
    seen = ops.blur(faces.seen, faces.seen.shape[-1] / 50)
    hidden = -torch.nn.functional.max_pool2d(-faces.seen, 5, 1, 2)
    poor = ops.blur(torch.minimum(seen, hidden), faces.seen.shape[-1] / 60)
    return ((poor.flip(-1) - poor - 0.15) / 0.3).clamp(0, 1) * ((0.7 - poor) / 0.25).clamp(0, 1)
