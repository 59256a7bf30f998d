"""A batch of photos at every halving of their size, to scan for faces and to crop them without aliasing."""

import math

import torch
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Detections, Faces
from vvtorch.ops.constants import literal

CROP = 144, 1.7
"""The pixels and span of the crop of a face that recognizers are given."""

_SMALLEST = 16
_FINEST_STEP = 0.8
"""A crop is read from the coarsest level on which its pixels are at least this far apart."""


class Pyramid:
    """`pyramid[k]` is the photos (B, C, H, W), reduced by 2ᵏ. A level is made when it is first needed.

    8-bit photos give levels of `dtype`, in [0, 1]. A large face never needs level 0, which is most of the pixels.
    """

    def __init__(self, photos: Tensor, dtype: torch.dtype = torch.float32) -> None:
        self.photos = photos
        self.dtype = dtype
        self._count = max(1, (min(photos.shape[-2:]) // _SMALLEST).bit_length())
        self._levels = {0: photos} if photos.is_floating_point() else {}

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, k: int) -> Tensor:
        if not 0 <= k < len(self):
            raise IndexError(k)
        if k not in self._levels:
            if self.photos.is_floating_point() or k > 1:
                self._levels[k] = _sums(self[k - 1]).mul_(0.25)
            else:
                counts = _sums(self.photos.short()) if k else self.photos
                self._levels[k] = counts.to(self.dtype).mul_(0.25**k / 255)
        return self._levels[k]

    def crop(self, photo: Tensor, where: Tensor, pixels: int, span: float) -> Tensor:
        """Crops (N, C, pixels, pixels) at frames `where` (N, 4) in photos `photo` (N,)."""
        grid = frames.unit_grid(pixels, span, where)
        least = tuple(_FINEST_STEP * pixels / span * 2**k for k in range(1, len(self)))
        choice = (where[:, 2:3] >= literal(where, least)).sum(1)
        needed = sorted(set(choice.tolist())) or [len(self) - 1]
        if len(needed) == 1:
            return self._read(needed[0], photo, where, grid)
        groups = [(choice == k).nonzero()[:, 0] for k in needed]
        crops = [self._read(k, photo[group], where[group], grid) for k, group in zip(needed, groups, strict=True)]
        return torch.cat(crops)[torch.cat(groups).argsort()]

    def faces(self, found: Detections, pixels: int, span: float) -> Faces:
        """Each face upright in the middle of a crop `pixels` square and `span` face units wide."""
        where = found.frame
        valid = ops.inside(frames.place_grid(frames.unit_grid(pixels, span, where), where), *self.photos.shape[-2:])
        landmarks = frames.landmarks_in_crop(frames.upright(found.landmarks, where), pixels, span)
        image = self.crop(found.photo, where, pixels, span)
        return Faces(
            image, valid, landmarks, found.pose, found.confidence, found.hidden, where[:, 2], found.uncertainty
        )

    def _read(self, k: int, photo: Tensor, where: Tensor, grid: Tensor) -> Tensor:
        points = frames.place_grid(grid, frames.scaled(where, 0.5**k))
        side = math.ceil(2 * _FINEST_STEP * math.sqrt(2) * grid.shape[-1]) + 4  # It holds any crop from level 0.
        count, channels, *size = self.photos.shape
        if k == 0 and 0 not in self._levels and side <= min(size) and len(photo) * side**2 < count * math.prod(size):
            return self._read_windows(photo, where, points, side)
        level = self[k]
        height, width = level.shape[-2:]
        if count > 1:
            points[:, 1].clamp_(0, height - 1).add_(height * photo[:, None, None])
        # One tall image serves any number of faces from any of the photos, and copies none of them.
        return ops.sample(level.transpose(0, 1).reshape(1, channels, count * height, width), points)

    def _read_windows(self, photo: Tensor, where: Tensor, points: Tensor, side: int) -> Tensor:
        """Small faces in large 8-bit photos. Only a square around each becomes floats."""
        height, width = self.photos.shape[-2:]
        furthest = literal(where, (width - side, height - side))
        corner = (where[:, :2].detach() - side / 2).round().clamp_min(0).minimum(furthest)
        left, top = corner.long().unbind(1)
        windows = self.photos.unfold(2, side, 1).unfold(3, side, 1)[photo, :, top, left]
        return ops.sample(windows.to(self.dtype), points - corner[..., None, None]).mul_(1 / 255)


def _sums(images: Tensor) -> Tensor:
    """The sum of each square of four pixels."""
    rows = images[..., 0:-1:2, :] + images[..., 1::2, :]
    return rows[..., 0:-1:2] + rows[..., 1::2]
