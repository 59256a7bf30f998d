"""Virtual views from symmetry (Beymer & Poggio, §5)."""

import torch
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Faces, Vectorized


def mirror(faces: Faces, twin: Tensor) -> Faces:
    """Each face as if turned the other way. `twin` is the prior's pairing of left and right landmarks."""
    landmarks = frames.mirrored(faces.landmarks, twin, faces.image.shape[-1])
    pose = torch.stack([-faces.pose[..., 0], faces.pose[..., 1]], -1)
    return Faces(faces.image.flip(-1), faces.valid.flip(-1), landmarks, pose)


def from_other_side(faces: Vectorized) -> Tensor:
    """(N, 1, h, w): how much of each point to take from its mirror image, because that side was seen better."""
    seen = ops.blur(faces.seen, faces.seen.shape[-1] / 50)
    hidden = -torch.nn.functional.max_pool2d(-faces.seen, 5, 1, 2)
    poor = ops.blur(torch.minimum(seen, hidden), faces.seen.shape[-1] / 60)
    return ((poor.flip(-1) - poor - 0.15) / 0.3).clamp(0, 1) * ((0.7 - poor) / 0.25).clamp(0, 1)
