"""People who do not exist, drawn from the prior. They are easier to tell apart than people in photos."""

import torch
from torch import Tensor, nn

from vvtorch import ops
from vvtorch.faces import Faces
from vvtorch.nn.prior import Prior
from vvtorch.synthesis.turning import PriorDeformation

_CELLS = Prior.PIXELS // 2
"""Bends and marks are drawn on a grid of this many cells a side."""
_TEXTURE_SPREAD = 0.8
"""In standard deviations of the prototypes. At 1, too many colours leave the range [0, 1]."""
_BEND_BLUR, _BEND_GAIN = 2.0, 9.0
"""White noise that is blurred and scaled by these moves the features by about a pixel."""
_MARK_BLUR, _MARK_GAIN = 0.9, 0.16
"""And by these, makes freckles that change the skin's brightness by a few percent."""
_SKIN_EDGE = 1 / 12
"""Both fade out over this much of a face unit, at the face's outline."""
_BACKDROP = 0.75


class SyntheticPeople(nn.Module):
    """Each whole number is one person, with a shape, a texture and marks on the skin of their own."""

    def __init__(self, prior: Prior) -> None:
        super().__init__()
        self.prior = prior
        self.turn = PriorDeformation(prior)

    def forward(self, people: list[int], poses: Tensor) -> Faces:
        """Draw one RGB view of each of N people.

        Args:
            people: Their numbers.
            poses: Yaw and pitch in degrees: (N, 2) for a pose each, or (2,) for all alike.
        """
        prior = self.prior
        sizes = [Prior.COMPONENTS, Prior.COMPONENTS, _CELLS**2, 2 * _CELLS**2]
        draws = torch.stack([torch.randn(sum(sizes), generator=torch.Generator().manual_seed(p)) for p in people])
        alpha, beta, marks, bend = draws.to(prior.turning).split(sizes, 1)

        shape = prior.reference + torch.tensordot(alpha, prior.shape_axes, 1)
        texture = prior.mean_texture + _TEXTURE_SPREAD * torch.tensordot(beta, prior.texture_axes, 1)
        texture = self._detailed(texture, marks, bend)

        poses = poses.to(shape)
        faces = self.turn.draw(texture, self.turn.deform(shape, torch.zeros_like(poses), poses))
        return Faces(faces.image.where(faces.valid, _BACKDROP), faces.valid, faces.landmarks, faces.pose)

    def _detailed(self, texture: Tensor, marks: Tensor, bend: Tensor) -> Tensor:
        """A dozen axes span few people. Small bends and marks stand in for the detail that they leave out."""
        vectorizer = self.turn.vectorizer
        skin = (vectorizer.margin / _SKIN_EDGE).clamp(0, 1)
        bend = ops.blur(bend.unflatten(1, (2, _CELLS, _CELLS)), _BEND_BLUR) * skin * _BEND_GAIN
        # Faces are nearly symmetric.
        bend = (bend + bend.flip(-1) * bend.new_tensor([-1, 1])[:, None, None]) / 2**0.5
        marks = ops.blur(marks.unflatten(1, (1, _CELLS, _CELLS)), _MARK_BLUR) * skin * _MARK_GAIN
        texture, _ = ops.bwarp(texture * (1 + vectorizer.enlarge(marks)), vectorizer.enlarge(bend))
        return texture.clamp(0, 1)
