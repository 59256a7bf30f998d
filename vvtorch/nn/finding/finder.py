"""The shipped face finder: a small detector scans every photo's pyramid, and the landmarker checks what it proposes."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import frames
from vvtorch.faces import Detections
from vvtorch.nn.finding.cascade import NEEDED, SMALL, SMALLEST, CascadeFinder
from vvtorch.nn.finding.detector import CELL, Detector, frames_of
from vvtorch.nn.finding.landmarker import Landmarker
from vvtorch.nn.finding.mosaic import Level, Mosaic, mosaics
from vvtorch.nn.finding.pyramid_list import PyramidList
from vvtorch.nn.pyramid import Pyramid
from vvtorch.ops.constants import literal

_FIRST_HEAD_FROM = 20
"""The detector's first head finds faces from this many pixels, and its second from half as many."""
_THUMBNAIL = 128 * 128
"""A photo of no more pixels than this costs so little that it is always scanned at full size."""
_SMALL_PHOTO = 1 << 20
"""One of no more than this is scanned at full size before it is given up on."""
_CELLS_A_PROPOSAL, _SPARE_PROPOSALS = 12, 4
"""Even in a dense crowd a face takes more cells than this, so only a pattern can give more proposals."""


class Finder(CascadeFinder):
    """Finds faces at any yaw out to full profile, within about ±40° of each quarter turn.

    A photo is scanned at half size and below. If that shows a face narrower than 40 pixels, or none in a photo
    of up to a megapixel, it is scanned at full size too.

    Args:
        detector: Proposes places. By default an untrained one; `vvtorch.pretrained().finder` is trained.
        landmarker: Checks each, and reads its landmarks.
        smallest: The width in pixels of the smallest face to look for. Below 20, every photo is scanned at full
            size. Each doubling from 40 makes the scan four times as fast. It may be changed at any time.
        quarter_turns: Whether a photo with no upright face is tried at its other three quarter turns.
        needed: The log odds that a face needs from the landmarker.
        proposing: The log odds that a place needs from each of the detector's heads.
    """

    def __init__(
        self,
        detector: Detector | None = None,
        landmarker: Landmarker | None = None,
        smallest: float = SMALLEST,
        quarter_turns: bool = True,
        needed: float = NEEDED,
        proposing: Sequence[float] = (0.0, 1.0),
    ) -> None:
        super().__init__(landmarker or Landmarker(), smallest, quarter_turns, needed)
        self.detector = detector or Detector()
        self.proposing = tuple(proposing)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def propose(self, photos: PyramidList) -> tuple[Tensor, Tensor]:
        """Scan each photo's levels, from the coarsest that can show the `smallest` face."""
        pyramids = []
        for start, pyramid in photos:
            finest = self._finest_level(pyramid)
            levels = [Level(pyramid[k], start, 2**k, anchors=1) for k in range(finest, len(pyramid))]
            if self.smallest < _FIRST_HEAD_FROM * 2**finest:
                levels[0] = levels[0]._replace(anchors=len(self.detector.anchors))
            pyramids.append(levels)
        return self._scan(pyramids, len(photos))

    def propose_more(self, photos: PyramidList, found: Detections, *, likely: bool) -> tuple[Tensor, Tensor]:
        """Scan at full size the photos that proved to have small faces, and the small photos that showed none."""
        crowds = set(found.photo[frames.size_of(found.landmarks) < SMALL].tolist())
        with_a_face = set(found.photo.tolist())
        pyramids = []
        for start, pyramid in photos:
            if self.smallest >= SMALL or self._finest_level(pyramid) == 0:
                continue
            worth_a_look = likely and pyramid.photos.shape[-2:].numel() <= _SMALL_PHOTO
            for photo in range(start, start + len(pyramid.photos)):
                if photo in crowds or (worth_a_look and photo not in with_a_face):
                    pyramids.append([Level(pyramid[0][photo - start, None], photo, reduction=1, anchors=1)])
        return self._scan(pyramids, len(photos)) if pyramids else super().propose_more(photos, found, likely=likely)

    def _finest_level(self, pyramid: Pyramid) -> int:
        level = max(0, math.floor(math.log2(self.smallest / _FIRST_HEAD_FROM)))
        second_head_will_do = self.smallest >= _FIRST_HEAD_FROM and len(self.detector.anchors) > 1
        if second_head_will_do and pyramid.photos.shape[-2:].numel() > _THUMBNAIL:
            level = max(level, 1)
        return min(level, len(pyramid) - 1)

    def _scan(self, pyramids: list[list[Level]], photos: int) -> tuple[Tensor, Tensor]:
        """The photo (N,) and frame (N, 4) of each proposal in some levels of that many photos, the likeliest first."""
        # The scan is most of the memory, so it keeps a graph only for photos that ask for a gradient.
        wanted = any(levels[0].pictures.requires_grad for levels in pyramids)
        with torch.set_grad_enabled(torch.is_grad_enabled() and wanted):
            by_sheet = [self._peaks(mosaic) for mosaic in mosaics(pyramids)]
        photo, where, margin = (torch.cat(parts) for parts in zip(*by_sheet, strict=True))

        most = [_SPARE_PROPOSALS] * photos
        for finest, *_ in pyramids:
            for index in range(len(finest.pictures)):
                most[finest.first_photo + index] += math.prod(finest.cells) // _CELLS_A_PROPOSAL
        order = margin.argsort(descending=True, stable=True)
        order = order[photo[order].argsort(stable=True)]
        photo = photo[order]
        rank = torch.arange(len(photo), device=photo.device) - torch.searchsorted(photo, photo)
        kept = (rank < photo.new_tensor(most)[photo]).nonzero()[:, 0]
        return photo[kept], where[order[kept]]

    def _peaks(self, mosaic: Mosaic) -> tuple[Tensor, Tensor, Tensor]:
        """The cells that score above their neighbours: photo (N,), frame (N, 4), and log odds (N,) to spare."""
        inside = mosaic.owner >= 0
        outputs = self.detector.scan(mosaic.sheet, inside)
        margin = outputs[..., 0].detach() - literal(outputs, self.proposing)
        margin = margin.where(inside[::2, ::2, None], -torch.inf)
        row, column, anchor = (margin > 0).nonzero().unbind(1)

        bordered = F.pad(margin, (0, 0, 1, 1, 1, 1), value=-torch.inf)
        highest_near = bordered.unfold(0, 3, 1).unfold(1, 3, 1)[row, column, anchor].amax((1, 2))
        margin = margin[row, column, anchor]
        top, left, photo, reduction, anchors = mosaic.pictures[mosaic.owner[2 * row, 2 * column]].unbind(1)
        peak = ((margin == highest_near) & (anchor < anchors)).nonzero()[:, 0]

        centres = torch.stack([column - left, row - top], 1).to(outputs.dtype) * CELL - 0.5
        where = frames_of(outputs[row, column, anchor], centres, literal(outputs, self.detector.anchors)[anchor])
        return photo[peak], frames.scaled(where, reduction.to(where.dtype))[peak], margin[peak]
