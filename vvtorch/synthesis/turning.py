"""Parallel deformation (Beymer & Poggio, §4.2 and §5.2), with the prior as the example, so at any pose."""

from dataclasses import replace

import torch
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Faces
from vvtorch.nn.correspondence.vectorizer import Vectorizer
from vvtorch.nn.prior import Prior
from vvtorch.ops.chunking import chunk_size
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
        self.prior = prior
        self.symmetric = symmetric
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

    def frontal(self, faces: Faces) -> tuple[Faces, Tensor]:
        """Faces (N,) turned to the front, and (N, 1, H, W): how much of each pixel came from the other side."""
        texture, seen, filled = self._texture(faces)
        shape = self.deform(frames.upright(faces.landmarks), faces.pose, torch.zeros_like(faces.pose))
        views = self.draw(torch.cat([texture, filled], 1), shape, seen > _SEEN)
        return replace(views, image=views.image[:, :-1]), views.image[:, -1:]

    def _turned(self, faces: Faces, poses: Tensor) -> Faces:
        texture, seen, _ = (field[:, None] for field in self._texture(faces))
        novel = frames.upright(faces.landmarks)[:, None]
        standard = faces.pose[:, None]
        across = (standard[..., 0] * poses[:, 0].sign() < -_TURNED)[..., None, None]
        if self.symmetric and across.any():
            texture, seen = (torch.where(across[..., None], field.flip(-1), field) for field in (texture, seen))
            novel = torch.where(across, frames.mirrored(novel, self.prior.twin), novel)
            standard = frames.pose_of(novel)
        return self.draw(texture, self.deform(novel, standard, poses), seen > _SEEN)

    def _texture(self, faces: Faces) -> tuple[Tensor, Tensor, Tensor]:
        """The shape-free texture, how well each point of it was seen, and the share that is its mirror image's."""
        vectorized = self.vectorizer(faces)
        texture = vectorized.texture
        seen = self.vectorizer.enlarge(vectorized.seen)
        if not self.symmetric:
            return texture, seen, torch.zeros_like(seen)
        # Only the face and ears are symmetric. Around them, whatever the photo has there will do.
        head = self._head()
        filled = self.vectorizer.enlarge(from_other_side(vectorized) * head)
        around = (1 - head) * ops.sample(faces.valid.to(head), vectorized.shape, padding="zeros")
        seen = seen.lerp(seen.flip(-1), filled) + self.vectorizer.enlarge(around)
        return texture.lerp(texture.flip(-1), filled), seen, filled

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
