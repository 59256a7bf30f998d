"""Correlation of small patches that may each shift, in place of a flow for each pair."""

import torch
from torch import Tensor

from vvtorch import ops
from vvtorch.faces import Faces
from vvtorch.nn.alignment import eye_normalised
from vvtorch.nn.light import to_grey
from vvtorch.ops.chunking import chunk_size, in_chunks
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.beymer_poggio.templates import EYES, PIXELS


class ShiftedPatches(Recognizer):
    """The mean, over a grid of patches `size` pixels wide, of each one's best correlation within `shift` pixels."""

    def __init__(self, size: int = 16, shift: int = 3) -> None:
        super().__init__()
        self.size = size
        self.shift = shift

    def describe(self, faces: Faces) -> Tensor:
        faces = eye_normalised(faces, PIXELS, EYES)
        gradient = torch.cat(torch.gradient(to_grey(faces.image), dim=(2, 3)), 1) * faces.valid
        length = gradient.square().sum(1, keepdim=True).add(1e-8).sqrt()
        return (gradient / (length + ops.blur(length, 4.0) + 1e-3))[..., 2:66, 8:64].flatten(1)

    def compare(self, probes: Tensor, enrolled: Tensor) -> Tensor:
        views = self._patches(enrolled)

        def part(rows: Tensor) -> list[Tensor]:
            return [ops.correlate(self._patches(rows), views, shift=self.shift).mean(0)]

        return in_chunks(part, chunk_size(len(enrolled), probes.device, 1 << 17), probes)[0]

    def _patches(self, rows: Tensor) -> Tensor:
        """(K, N, 2, size, size), overlapping by half."""
        grid = rows.unflatten(1, (2, 64, 56)).unfold(2, self.size, self.size // 2).unfold(3, self.size, self.size // 2)
        return grid.flatten(2, 3).movedim(2, 0)
