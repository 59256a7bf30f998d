"""The first half of the finder: a small convolutional net that proposes frames on one pyramid level."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch import ops
from vvtorch.nn.layers import Residual, channels_last
from vvtorch.nn.light import log_light
from vvtorch.ops.constants import constant, literal
from vvtorch.ops.contract import chunk_size, in_chunks, wide


class Detector(nn.Module):
    """Scores every 8×8 cell for a face of `SIZES` pixels centred near it, and gives that face's frame."""

    STRIDE = 8
    SIZES = (20.0, 48.0)
    _TYPICAL = 32.0
    _REACH = 4 * STRIDE
    """A cell depends on no pixel further off than this."""

    def __init__(self) -> None:
        super().__init__()
        channels = 32
        self.edges = nn.Parameter(torch.randn(channels, 1, 8, 8) / 8)
        self.body = nn.Sequential(
            nn.Conv2d(channels, channels, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            *(Residual(channels) for _ in range(3)),
        )
        self.head = nn.Linear(channels, 5)

    def forward(self, grey: Tensor) -> tuple[Tensor, Tensor]:
        """(B, 1, H, W) to logits (B, h, w) and frames (B, h, w, 4), in the pixels of `grey`."""
        # Filters with no mean, divided by their own energy, see neither exposure nor contrast.
        kernel = self.edges - self.edges.mean((2, 3), keepdim=True)
        padded = F.pad(log_light(grey), (4, 4, 4, 4), mode="replicate")
        edges = F.conv2d(channels_last(padded), channels_last(kernel), stride=4)
        energy = torch.linalg.vector_norm(edges.permute(0, 2, 3, 1), dim=-1)[:, None]
        out = self.head(self.body((edges / (energy / 4 + 0.125)).relu_()).permute(0, 2, 3, 1)).to(wide(grey))
        logits, offset, size, roll = out.split_with_sizes((1, 2, 1, 1), -1)
        centre = self.cells(out).add(offset, alpha=self.STRIDE)
        return logits.squeeze(-1), torch.cat([centre, self._TYPICAL * (size / 2).clamp(-1, 1).exp(), roll / 2], -1)

    def scan(self, grey: Tensor) -> list[Tensor]:
        """`forward` in bounded memory: small pictures a few at a time, and large ones in overlapping strips."""
        height, width = grey.shape[-2:]
        rows = max(256, chunk_size(width, grey.device, 1 << 19)) // self.STRIDE * self.STRIDE
        if height <= rows:
            return in_chunks(self, chunk_size(height * width, grey.device), grey)
        strips = []
        for top in range(0, height + 1, rows):
            start = max(0, top - self._REACH)
            logits, where = in_chunks(self, 1, grey[..., start : top + rows + self._REACH, :])
            own = slice((top - start) // self.STRIDE, (top + rows - start) // self.STRIDE)
            strips.append((logits[:, own], where[:, own] + literal(where, (0, start, 0, 0))))
        return [torch.cat(parts, 1) for parts in zip(*strips, strict=True)]

    def cells(self, out: Tensor) -> Tensor:
        """(h, w, 2): the centre of each cell of an output (B, h, w, ...), in the input's pixels."""
        return _cells(out, out.shape[1], out.shape[2])


@constant
def _cells(like: Tensor, rows: int, columns: int) -> Tensor:
    return ops.pixel_grid(rows, columns, like).permute(1, 2, 0).contiguous() * Detector.STRIDE - 0.5
