"""The first half of the finder: a small convolutional net that proposes frames on one pyramid level."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch import ops
from vvtorch.nn.layers import Residual, channels_last
from vvtorch.nn.light import log_light
from vvtorch.ops.constants import constant
from vvtorch.ops.contract import wide


class Detector(nn.Module):
    """Scores every 8×8 cell for a face of `SIZES` pixels centred near it, and gives that face's frame."""

    STRIDE = 8
    SIZES = (20.0, 48.0)
    _TYPICAL = 32.0

    def __init__(self, channels: int = 32) -> None:
        super().__init__()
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

    def cells(self, out: Tensor) -> Tensor:
        """(h, w, 2): the centre of each cell of an output (B, h, w, ...), in the input's pixels."""
        return _cells(out, out.shape[1], out.shape[2])


@constant
def _cells(like: Tensor, rows: int, columns: int) -> Tensor:
    return ops.pixel_grid(rows, columns, like).permute(1, 2, 0).contiguous() * Detector.STRIDE - 0.5
