"""Parallel deformation (Beymer & Poggio, §4.2 and §5.2), with the prior as the example, so at any pose."""

import torch
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Faces
from vvtorch.nn.prior import Prior
from vvtorch.nn.vectorizer import Vectorizer
from vvtorch.ops.contract import chunk_size
from vvtorch.synthesis.base import Synthesizer, pose_grid
from vvtorch.synthesis.mirror import from_other_side

_SEEN = 0.1
"""A surface that the photo showed at less than this share of its frontal area was not seen."""
_TURNED = 20.0
"""Past this yaw, a photo's mirror image is the better start for views to the other side."""


class PriorDeformation(Synthesizer):
    """Moves a face's shape as the prototype's moved between two poses, and carries its texture along.

    Views are `pixels` square. With `symmetric`, what the photo hid on one side is taken from the other,
    and a turned face is mirrored for views to its far side. Whatever stays unseen is left out
    of each view's `valid` (§7.2).
    """

    SPAN = 1.5 * Prior.SPAN
    """How wide a crop should be, in face units, to hold all that a turn can bring into view."""

    def __init__(self, prior: Prior, pixels: int = Prior.PIXELS, *, symmetric: bool = True) -> None:
        super().__init__()
        self.prior, self.symmetric = prior, symmetric
        self.vectorizer = Vectorizer(prior.reference, pixels, Prior.SPAN, smoothing=0.25, knots=Prior.PIXELS // 2)

    @property
    def crop(self) -> tuple[int, float]:
        """The pixels and span of the crops that suit it."""
        return self.vectorizer.pixels * 3 // 2, self.SPAN

    def forward(self, faces: Faces, poses: Tensor | None = None) -> Faces:
        """Faces at any pose, turned to each of `poses` (V, 2), or else to the paper's 5×3 grid."""
        poses = (pose_grid() if poses is None else poses).to(faces.pose)
        size = chunk_size(len(poses) * self.vectorizer.pixels**2, poses.device, 1 << 20)
        return Faces(*faces.in_chunks(lambda part: self._turned(part, poses).tensors(), size))

    def _turned(self, faces: Faces, poses: Tensor) -> Faces:
        vectorized = self.vectorizer(faces)
        texture, seen = vectorized.texture[:, None], self.vectorizer.enlarge(vectorized.seen)[:, None]
        novel, standard = frames.upright(faces.landmarks)[:, None], faces.pose[:, None]
        if self.symmetric:
            # Only the face and ears are symmetric. Around them, whatever the photo has there will do.
            head = self._head()
            share = self.vectorizer.enlarge(from_other_side(vectorized) * head)[:, None]
            around = (1 - head) * ops.sample(faces.valid.to(head), vectorized.shape, padding="zeros")
            texture, seen = texture.lerp(texture.flip(-1), share), seen.lerp(seen.flip(-1), share)
            seen = seen + self.vectorizer.enlarge(around)[:, None]
            across = (standard[..., 0] * poses[:, 0].sign() < -_TURNED)[..., None, None]
            texture, seen = (torch.where(across[..., None], x.flip(-1), x) for x in (texture, seen))
            novel = torch.where(across, frames.mirrored(novel, self.prior.twin), novel)
            standard = frames.pose_of(novel)
        return self.draw(texture, self.deform(novel, standard, poses), seen > _SEEN)

    def _head(self) -> Tensor:
        """(1, h, w): 1 on the face and the ears, and 0 around them."""
        margin = self.vectorizer.margin
        below_ears = frames.unit_grid(margin.shape[-1], Prior.SPAN, margin)[1] - frames.pivot(self.prior.reference)[1]
        return ((margin + 0.1 * torch.exp(-((below_ears / 0.2) ** 2))) * 25 + 1).clamp(0, 1)

    def deform(self, novel: Tensor, standard: Tensor, virtual: Tensor) -> Tensor:
        """Eq. 13: a shape (..., POINTS, 3) seen at the `standard` pose, taken to the `virtual` one."""
        return novel + (self.prior(virtual) - self.prior(standard))

    def draw(self, texture: Tensor, shape: Tensor, valid: Tensor | None = None) -> Faces:
        """Textures (..., C, H, W) on shapes (..., POINTS, 3) in face units, with every head in one place."""
        shape = shape + (frames.pivot(self.prior.reference) - frames.pivot(shape))[..., None, :]
        landmarks = frames.landmarks_in_crop(shape, self.vectorizer.pixels, Prior.SPAN)
        return Faces(*self.vectorizer.render(texture, landmarks, valid), landmarks, frames.pose_of(shape))
