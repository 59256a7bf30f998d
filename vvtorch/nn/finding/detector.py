"""The first half of the shipped finder: a small convolutional net that proposes where faces may be."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch import ops
from vvtorch.nn.layers import Residual, channels_last
from vvtorch.nn.light import log_light
from vvtorch.ops.chunking import chunk_size, join
from vvtorch.ops.constants import literal
from vvtorch.ops.precision import wide
from vvtorch.parts import Part

CELL = 8
"""The detector gives one answer for each square of this many pixels."""
BORDER = CELL // 2
"""The pixels by which a picture's edges are repeated before it is filtered. It is also the filters' stride."""

_REACH = 4 * CELL
"""A cell depends on no pixel further off than this."""
_CHANNELS = 32
_BLOCKS = 3
_OUTPUTS = 5
"""For each anchor: the log odds of a face, and its offset in x and y, size and roll."""
_NOISE_FLOOR = 0.125
"""Added to the edges' energy, so that the grain of a flat wall is not raised to full contrast."""
_STRIP_PIXELS = 1 << 18
"""How many pixels a CPU scans at once, so that the features stay in its cache."""
_FEWEST_STRIP_ROWS = 256
"""Strips overlap by twice `_REACH`, which thinner ones would spend most of their time on."""


class Detector(Part):
    """Scores every 8×8 cell for a face centred near it, and gives that face's frame.

    Args:
        anchors: The typical size in pixels of the faces that each of its heads looks for. The first head covers an
            octave, from 20 to 48 pixels, so that a pyramid covers all larger sizes. The second covers the octave
            below, less reliably, and saves scanning four times the pixels.
    """

    def __init__(self, anchors: Sequence[float] = (32.0, 14.0)) -> None:
        super().__init__()
        self.anchors = tuple(anchors)
        self.edges = nn.Parameter(torch.randn(_CHANNELS, 1, CELL, CELL) / CELL)
        self.body = nn.Sequential(
            nn.Conv2d(_CHANNELS, _CHANNELS, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            *(Residual(_CHANNELS) for _ in range(_BLOCKS)),
        )
        self.head = nn.Linear(_CHANNELS, _OUTPUTS * len(self.anchors))

    def forward(self, grey: Tensor, inside: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Scan whole pictures.

        Args:
            grey: (B, 1, H, W).
            inside: (B, 1, H // 4 + 1, W // 4 + 1), 0 at the half cells to treat as lying past a picture's edge.

        Returns:
            Log odds (B, h, w, anchors) and frames (B, h, w, anchors, 4) in the pixels of `grey`, with h = H // 8 + 1.
        """
        outputs = self._outputs(F.pad(grey, (BORDER,) * 4, mode="replicate"), inside)
        centres = cell_centres(outputs)[:, :, None]
        return outputs[..., 0], frames_of(outputs, centres, literal(outputs, self.anchors))

    def scan(self, sheet: Tensor, inside: Tensor) -> Tensor:
        """Scan a mosaic of pictures in bounded memory, with the same result as if each were scanned alone.

        Args:
            sheet: (8 h + 4, 8 w + 4), grey pictures with their borders repeated, each starting on a cell.
            inside: (2 h, 2 w), 1 at the half cells that belong to a picture and 0 between pictures.

        Returns:
            (h, w, anchors, 5): each cell's log odds, and then what `frames_of` takes.
        """
        height, width = sheet.shape[0] - BORDER, sheet.shape[1]
        rows = max(_FEWEST_STRIP_ROWS, chunk_size(width, sheet.device, _STRIP_PIXELS)) // CELL * CELL
        strips = []
        for top in range(0, height, rows):
            start = max(0, top - _REACH)
            stop = top + rows + _REACH
            strip = sheet[None, None, start : stop + BORDER]
            outputs = self._outputs(strip, inside[None, None, start // BORDER : stop // BORDER])
            first = (top - start) // CELL
            strips.append(outputs[0, first : first + rows // CELL])
        return join(strips)

    def _outputs(self, bordered: Tensor, inside: Tensor | None) -> Tensor:
        """(B, h, w, anchors, 5). Features are zeroed outside `inside`, as a convolution's own padding is."""
        # Filters with no mean, divided by their own energy, see neither exposure nor contrast.
        kernel = self.edges - self.edges.mean((2, 3), keepdim=True)
        edges = F.conv2d(channels_last(log_light(bordered)), channels_last(kernel), stride=BORDER)
        energy = torch.linalg.vector_norm(edges.permute(0, 2, 3, 1), dim=-1)[:, None]
        inside = torch.ones_like(energy) if inside is None else inside.to(energy.dtype)
        gain = inside / (energy / 4 + _NOISE_FLOOR)
        # This is the scan's largest tensor, and fresh memory for a second one costs more than the convolution did.
        features = (edges * gain if edges.requires_grad else edges.mul_(gain)).relu_()
        cells_inside = inside[..., ::2, ::2].contiguous()
        for layer in self.body:
            features = layer(features * cells_inside if isinstance(layer, Residual) else features)
        outputs = self.head(features.permute(0, 2, 3, 1)).to(wide(bordered))
        return outputs.unflatten(-1, (len(self.anchors), _OUTPUTS))


def frames_of(outputs: Tensor, centres: Tensor, anchors: Tensor) -> Tensor:
    """The frames (..., 4) that a detector's outputs (..., 5) stand for, at cell centres (..., 2) and anchors (...)."""
    _, offset, size, roll = outputs.split_with_sizes((1, 2, 1, 1), -1)
    size = anchors[..., None] * (size / 2).clamp(-1, 1).exp()
    return torch.cat([centres + CELL * offset, size, roll / 2], -1)


def cell_centres(outputs: Tensor) -> Tensor:
    """(h, w, 2): the centre of each cell of a detector's output (B, h, w, ...), in the picture's pixels."""
    return ops.pixel_grid(outputs.shape[1], outputs.shape[2], outputs).permute(1, 2, 0) * CELL - 0.5
