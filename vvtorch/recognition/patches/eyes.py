"""The baseline that shows what virtual views add."""

import torch
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Faces
from vvtorch.nn.prior import Prior
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.patches.base import Patches

_EYES = [frames.LEFT_IRIS, frames.RIGHT_IRIS]


class EyeAligned(Recognizer):
    """The features of `patches`, on faces that are only shifted, rolled and scaled to put the eyes in place.

    Nothing is turned or masked, and left halves meet only left halves.
    """

    reference: Tensor

    def __init__(self, patches: Patches, prior: Prior) -> None:
        super().__init__()
        self.patches = patches
        self.register_buffer("reference", prior.reference)

    def describe(self, faces: Faces) -> Tensor:
        # Vectorizing a rigid copy of the reference shape is that alignment.
        transform = ops.fit_similarity(self.reference[_EYES, :2], faces.landmarks[:, _EYES, :2])
        depth = self.reference[:, 2:] * transform[:, None, :, 0].norm(dim=-1, keepdim=True)
        rigid = torch.cat([ops.transform_points(transform, self.reference[:, :2]), depth], -1)
        halves = self.patches.halves(Faces(faces.image, faces.valid, rigid, faces.pose))
        sides = self.patches.patches(halves).unbind(1)
        return torch.cat([self.patches.project(side) for side in sides], 1) / 2**0.5
