"""People who do not exist, drawn from the prior. They are easier to tell apart than people in photos."""

import torch
from torch import Tensor, nn

from vvtorch import ops
from vvtorch.faces import Faces
from vvtorch.nn.prior import Prior
from vvtorch.synthesis.turning import PriorDeformation


class SyntheticPeople(nn.Module):
    """Each whole number is one person, with a shape, a texture and marks on the skin of their own."""

    def __init__(self, prior: Prior) -> None:
        super().__init__()
        self.prior, self.turn = prior, PriorDeformation(prior)

    def forward(self, people: list[int], poses: Tensor) -> Faces:
        """One RGB view of each of N people, at their own pose in `poses` (N, 2), or all at one pose (2,)."""
        prior, cells = self.prior, Prior.PIXELS // 2
        sizes = [Prior.COMPONENTS, Prior.COMPONENTS, cells**2, 2 * cells**2]
        draws = torch.stack([torch.randn(sum(sizes), generator=torch.Generator().manual_seed(p)) for p in people])
        shape, colour, marks, bend = draws.to(prior.turning).split(sizes, 1)
        shape = prior.reference + torch.tensordot(shape, prior.shape_axes, 1)
        texture = prior.mean_texture + 0.8 * torch.tensordot(colour, prior.texture_axes, 1)
        # A dozen axes span few people. Small bends and marks stand in for the detail that they leave out.
        vectorizer = self.turn.vectorizer
        skin = (vectorizer.margin * 12).clamp(0, 1)
        bend = ops.blur(bend.unflatten(1, (2, cells, cells)), 2.5) * skin * 7
        marks = ops.blur(marks.unflatten(1, (1, cells, cells)), 0.9) * skin * 0.13
        texture, _ = ops.bwarp(texture * (1 + vectorizer.enlarge(marks)), vectorizer.enlarge(bend))
        poses = poses.to(shape)
        faces = self.turn.draw(texture.clamp(0, 1), self.turn.deform(shape, torch.zeros_like(poses), poses))
        return Faces(faces.image.where(faces.valid, 0.75), faces.valid, faces.landmarks, faces.pose)
