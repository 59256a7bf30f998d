"""Embeddings as a gallery keeps them, in memory and in its file."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vvtorch.faces import Batch, Embeddings

_LONG = 1024
"""A vector of more numbers than this is kept in 8 bits, if scores are dot products. That moves a cosine by 1e-4."""
_HEADER = struct.Struct("<IHHB")
"""The lengths of the vector, the lighting and the quality, and the bytes of each number in the vector."""


@dataclass(frozen=True)
class Packed(Batch):
    """`Embeddings`, in a quarter to a half of the memory."""

    values: Tensor
    """(N, D), int8 or float16. The vector is `values × scale`."""
    scale: Tensor
    """(N, 1), float32."""
    lighting: Tensor
    quality: Tensor
    pose: Tensor
    """These three are float16."""

    def unpack(self, dtype: torch.dtype) -> Embeddings:
        """The embeddings, to within rounding."""
        vector = self.values.to(dtype, copy=True).mul_(self.scale.to(dtype))
        return Embeddings(vector, self.lighting.to(dtype), self.quality.to(dtype), self.pose.to(dtype))


def pack(embeddings: Embeddings, *, linear: bool) -> Packed:
    """Round embeddings for keeping. `linear` says that their scores are dot products, which forgive coarse rounding."""
    vector = embeddings.vector.detach().float()
    if linear and vector.shape[1] > _LONG:
        values, scale = to_8_bits(vector)
    else:
        values = vector.half()
        scale = vector.new_ones(len(vector), 1)
    measures = embeddings.lighting, embeddings.quality, embeddings.pose
    return Packed(values, scale, *(measure.detach().half() for measure in measures))


def to_8_bits(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Vectors (N, D) as int8 values (N, D) and the scales (N, 1) to multiply those by."""
    largest = vectors.abs().amax(1, keepdim=True) if vectors.shape[1] else vectors.new_ones(len(vectors), 1)
    scale = largest.float().clamp_min(1e-30) / 127
    return (vectors / scale).round().to(torch.int8), scale


def to_bytes(packed: Packed) -> list[bytes]:
    """Each embedding as the file keeps it: a header, and then its fields in order, little-endian."""
    sizes = packed.values.shape[1], packed.lighting.shape[1], packed.quality.shape[1], packed.values.element_size()
    layout = _layout(*sizes)
    records = np.zeros(len(packed), layout)
    records["header"] = np.void(_HEADER.pack(*sizes))
    for name, field in zip(Packed.__dataclass_fields__, packed.tensors(), strict=True):
        records[name] = field.numpy(force=True)
    return [record.tobytes() for record in records]


def from_bytes(blobs: Sequence[bytes]) -> Packed:
    """The way back, on the CPU, for at least one embedding. They must all be one model's."""
    records = np.frombuffer(b"".join(blobs), _layout(*_HEADER.unpack_from(blobs[0])))
    return Packed(*(torch.from_numpy(records[name].copy()) for name in Packed.__dataclass_fields__))


def _layout(vector: int, lighting: int, quality: int, width: int) -> np.dtype:
    return np.dtype(
        [
            ("header", f"V{_HEADER.size}"),
            ("values", "i1" if width == 1 else "<f2", (vector,)),
            ("scale", "<f4", (1,)),
            ("lighting", "<f2", (lighting,)),
            ("quality", "<f2", (quality,)),
            ("pose", "<f2", (2,)),
        ]
    )
