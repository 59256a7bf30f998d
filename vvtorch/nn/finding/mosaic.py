"""Many pyramid levels on one sheet, so that the detector runs once however many sizes there are."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.nn.finding.detector import BORDER, CELL
from vvtorch.ops.chunking import chunk_size

_SHEET_PIXELS = 1 << 19
"""On a CPU, a sheet is closed once it has this many pixels, so that its memory is reused and stays in the cache."""


class Level(NamedTuple):
    """One level of one pyramid."""

    pictures: Tensor
    """(B, 1, H, W)."""
    first_photo: int
    """The number of the photo that its first picture shows."""
    reduction: int
    """How many of a photo's pixels one of its own covers, each way."""
    anchors: int
    """How many of the detector's heads are to look at it."""

    @property
    def cells(self) -> tuple[int, int]:
        """The rows and columns of cells that one picture takes, with an empty one of each to keep it from the next."""
        height, width = self.pictures.shape[-2:]
        return height // CELL + 2, width // CELL + 2


class Mosaic:
    """Levels side by side. The pictures of one level form a column, so that one copy places them all.

    Attributes:
        sheet: (8 h + 4, 8 w + 4), the pictures, each with its border repeated.
        owner: (2 h, 2 w), the picture that each half cell belongs to, or −1.
        pictures: (K, 5), for each picture: its first row and column of cells, photo, reduction and anchors.
    """

    def __init__(self, levels: Sequence[Level]) -> None:
        blocks = [(len(level.pictures) * level.cells[0], level.cells[1]) for level in levels]
        corners, (rows, columns) = pack(blocks)
        self.sheet = levels[0].pictures.new_zeros(CELL * rows + BORDER, CELL * columns + BORDER)
        owner = np.full((2 * rows, 2 * columns), -1, np.int32)
        pictures: list[tuple[int, ...]] = []
        for level, (top, left) in zip(levels, corners, strict=True):
            self._paste(level, top, left)
            height, width = (side // BORDER + 1 for side in level.pictures.shape[-2:])
            for index in range(len(level.pictures)):
                row = top + index * level.cells[0]
                owner[2 * row : 2 * row + height, 2 * left : 2 * left + width] = len(pictures)
                pictures.append((row, left, level.first_photo + index, level.reduction, level.anchors))
        self.owner = torch.from_numpy(owner).to(self.sheet.device)
        self.pictures = torch.tensor(pictures, device=self.sheet.device)

    def _paste(self, level: Level, top: int, left: int) -> None:
        bordered = F.pad(level.pictures, (BORDER,) * 4, mode="replicate")[:, 0]
        count, height, width = bordered.shape
        pitch = CELL * level.cells[0]
        column = self.sheet[CELL * top : CELL * top + count * pitch, CELL * left : CELL * left + width]
        column.view(count, pitch, width)[:, :height] = bordered


def mosaics(pyramids: Sequence[Sequence[Level]]) -> Iterator[Mosaic]:
    """Lay out each pyramid's levels, finest first. Those under half as wide as a sheet's widest start another sheet.

    Otherwise one panorama and one tall strip would make a sheet that is nearly all empty.
    """
    levels: list[Level] = []
    for pyramid in sorted(pyramids, key=lambda pyramid: -pyramid[0].cells[1]):
        most = chunk_size(1, pyramid[0].pictures.device, _SHEET_PIXELS)
        is_full = sum(level.pictures.numel() for level in levels) >= most
        if levels and (is_full or 2 * pyramid[0].cells[1] < levels[0].cells[1]):
            yield Mosaic(levels)
            levels = []
        levels += pyramid
    yield Mosaic(levels)


def pack(blocks: Sequence[tuple[int, int]]) -> tuple[list[tuple[int, int]], tuple[int, int]]:
    """Place rectangles without overlap: the tallest first, each in the newest gap that holds it.

    Args:
        blocks: Heights and widths.

    Returns:
        The top and left of each, and the height and width of the whole.
    """
    # The widest two fit side by side, as a pyramid's finest levels should.
    widest = sum(sorted(width for _, width in blocks)[-2:])
    gaps = [(0, 0, math.inf, widest)]
    corners = [(0, 0)] * len(blocks)
    for index in sorted(range(len(blocks)), key=blocks.__getitem__, reverse=True):
        height, width = blocks[index]
        gap = next(gap for gap in reversed(gaps) if height <= gap[2] and width <= gap[3])
        top, left, gap_height, gap_width = gap
        corners[index] = top, left
        below = top + height, left, gap_height - height, gap_width
        beside = top, left + width, height, gap_width - width
        gaps[gaps.index(gap)] = below
        gaps.append(beside)
    bottom = max(top + height for (top, _), (height, _) in zip(corners, blocks, strict=True))
    right = max(left + width for (_, left), (_, width) in zip(corners, blocks, strict=True))
    return corners, (bottom, right)
