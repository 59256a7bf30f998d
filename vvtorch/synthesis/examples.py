"""Prototypes drawn from the prior, so that the example-based synthesizers run with no photos to learn from."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import ops
from vvtorch.faces import Faces
from vvtorch.nn.prior import Prior
from vvtorch.synthesis.people import SyntheticPeople
from vvtorch.synthesis.turning import PriorDeformation


def turning_examples(prior: Prior, poses: Tensor, people: int = 16) -> Faces:
    """(people, V): synthetic people at `poses` (V, 2)."""
    draw = SyntheticPeople(prior)
    poses = poses.to(prior.turning)
    views = Faces.cat([draw(list(range(people)), pose)[:, None] for pose in poses], 1)
    return Faces(views.image, views.valid, views.landmarks, poses.expand(people, -1, -1))


def smiling_examples(prior: Prior) -> Faces:
    """(1, 2): the mean prototype, neutral and smiling."""
    turn = PriorDeformation(prior)
    neutral, smiling = (turn.draw(prior.mean_texture, shape) for shape in (prior.reference, prior.smile_shape))
    image = torch.stack([neutral.image, prior.smile])
    landmarks = torch.stack([neutral.landmarks, smiling.landmarks])
    return Faces(image, neutral.valid.expand(2, -1, -1, -1), landmarks, image.new_zeros(2, 2))[None]


def lighting_examples(prior: Prior, lamps: Tensor, ambient: float = 0.35) -> Faces:
    """(1, V): the mean prototype as a Lambertian surface, lit from each of `lamps` (V, 2), given as yaw and pitch."""
    turn = PriorDeformation(prior)
    face = turn.draw(prior.mean_texture, prior.reference)
    depth = ops.blur(turn.vectorizer.enlarge(turn.vectorizer.spread(face.landmarks, axes=3)[2:]), 1.5)
    down, along = torch.gradient(depth[0])
    face_only = turn.vectorizer.enlarge((turn.vectorizer.margin * 6 + 0.4).clamp(0, 1))[0]
    normals = F.normalize(torch.stack([along * face_only, down * face_only, torch.ones_like(down)]), dim=0)
    yaw, pitch = lamps.to(depth).deg2rad().unbind(1)
    towards = torch.stack([-yaw.sin() * pitch.cos(), -pitch.sin(), yaw.cos() * pitch.cos()], 1)
    light = ambient + torch.tensordot(towards, normals, 1).clamp_min(0)[:, None]
    views = face.map(lambda x: x.expand(len(lamps), *x.shape))
    return Faces(face.image * light / (ambient + normals[2]), views.valid, views.landmarks, 0 * views.pose)[None]
