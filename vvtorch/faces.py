"""Typed batches of faces, which is what the stages hand to each other."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.ops.chunking import in_chunks

_NOT_GIVEN: Any = None
"""The default of a field that `__post_init__` fills in, so that every field is a tensor afterwards."""


@dataclass(frozen=True)
class Batch:
    """Tensors that share their first axis."""

    def tensors(self) -> list[Tensor]:
        """The fields, in order."""
        return [getattr(self, name) for name in self.__dataclass_fields__]

    def __len__(self) -> int:
        return self.tensors()[0].shape[0]

    def __getitem__(self, index: Any) -> Self:
        """Some of the items, still as a batch."""
        index = [index] if isinstance(index, int) else index
        return self.map(lambda value: value[index])

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        """The batch with every tensor changed alike."""
        return type(self)(*map(change, self.tensors()))

    def in_chunks(self, op: Callable[[Self], Sequence[Tensor]], size: int) -> list[Tensor]:
        """Apply `op` to `size` items at a time, and join each of its results."""
        return in_chunks(lambda *part: op(type(self)(*part)), size, *self.tensors())

    def flatten(self) -> Self:
        """N people in V views as N × V items."""
        return self.map(lambda value: value.flatten(0, 1))

    def to(self, device: torch.device | str) -> Self:
        """The same batch on another device."""
        return self.map(lambda value: value.to(device))

    @classmethod
    def cat(cls, batches: Sequence[Self], dim: int = 0) -> Self:
        """One batch from several."""
        fields = zip(*(batch.tensors() for batch in batches), strict=True)
        return cls(*(torch.cat(field, dim) for field in fields))

    def _default(self, name: str, value: float, shape: Sequence[int], like: Tensor) -> None:
        """Fill a field that was not given with one value, which takes no memory."""
        if getattr(self, name) is None:
            object.__setattr__(self, name, like.new_full((), value).expand(tuple(shape)))


@dataclass(frozen=True)
class Detections(Batch):
    """The faces in a batch of photos, in the order of the photos, and largest first within each."""

    photo: Tensor
    """(N,): the index of each face's photo."""
    landmarks: Tensor
    """(N, POINTS, 3): x, y and depth, in that photo's pixels."""
    confidence: Tensor
    """(N,): the log odds that it is a face."""
    hidden: Tensor = _NOT_GIVEN
    """(N, POINTS): the chance that something covers each landmark. 0 from a finder that cannot tell."""
    uncertainty: Tensor = _NOT_GIVEN
    """(N,): how far off the finder expects its landmarks to be, in face units. 0 from a finder that cannot tell."""

    def __post_init__(self) -> None:
        self._default("hidden", 0, (*self.confidence.shape, frames.POINTS), self.landmarks)
        self._default("uncertainty", 0, self.confidence.shape, self.landmarks)

    def largest(self) -> Self:
        """The first face of each photo that has one."""
        starts_a_photo = self.photo.diff(prepend=self.photo[:1] - 1)
        return self[starts_a_photo.nonzero()[:, 0]]

    @property
    def frame(self) -> Tensor:
        """(N, 4): centre, size and roll; see `vvtorch.frames`."""
        return frames.frame_of(self.landmarks)

    @property
    def pose(self) -> Tensor:
        """(N, 2): yaw and pitch, in degrees."""
        return frames.pose_of(self.landmarks)

    @property
    def box(self) -> Tensor:
        """(N, 4): x0, y0, x1, y1, from the forehead to the chin. It can pass the photo's edges."""
        return torch.cat(self.landmarks[..., :2].aminmax(dim=1), 1)


@dataclass(frozen=True)
class Faces(Batch):
    """Upright crops of one face each. A virtual view is one too; N people in V views lead with (N, V)."""

    image: Tensor
    """(N, C, S, S)."""
    valid: Tensor
    """(N, 1, S, S): the pixels that were seen."""
    landmarks: Tensor
    """(N, POINTS, 3), in the crop's pixels."""
    pose: Tensor
    """(N, 2): yaw and pitch, in degrees."""
    confidence: Tensor = _NOT_GIVEN
    """(N,): the finder's log odds that it is a face. Infinite if not given."""
    hidden: Tensor = _NOT_GIVEN
    """(N, POINTS): the chance that something covers each landmark. 0 if not given."""
    size: Tensor = _NOT_GIVEN
    """(N,): the face's width in the pixels of its photo. Infinite if not given."""
    uncertainty: Tensor = _NOT_GIVEN
    """(N,): how far off the finder expects the landmarks to be, in face units. 0 if not given."""

    def __post_init__(self) -> None:
        leading = self.pose.shape[:-1]
        self._default("confidence", math.inf, leading, self.landmarks)
        self._default("hidden", 0, (*leading, frames.POINTS), self.landmarks)
        self._default("size", math.inf, leading, self.landmarks)
        self._default("uncertainty", 0, leading, self.landmarks)


@dataclass(frozen=True)
class Vectorized(Batch):
    """Faces in correspondence with one reference (Beymer & Poggio, §2)."""

    shape: Tensor
    """(N, 2, h, w): where in its crop each point of the reference lies, in the crop's pixels."""
    texture: Tensor
    """(N, C, H, W): the crop, warped to the reference's shape."""
    seen: Tensor
    """(N, 1, h, w): from 0 where the surface is hidden or off the photo, to 1 where it faces the camera."""
    pose: Tensor
    """(N, 2): the yaw and pitch of the crop."""

    @property
    def flow(self) -> Tensor:
        """The paper's relative shape, where the reference and the crop have one size."""
        return self.shape - ops.pixel_grid(self.shape.shape[-2], self.shape.shape[-1], self.shape)


@dataclass(frozen=True)
class Embeddings(Batch):
    """What a recognizer makes of faces: a vector to compare, and what the threshold needs to know of each photo."""

    vector: Tensor
    """(N, D): whose face it is."""
    lighting: Tensor
    """(N, L): unit vectors, whose product is high for two photos that were lit alike."""
    quality: Tensor
    """(N, Q): sharpness, resolution, what is covered, and so on; see `vvtorch.recognition.quality`."""
    pose: Tensor
    """(N, 2): yaw and pitch, in degrees."""
