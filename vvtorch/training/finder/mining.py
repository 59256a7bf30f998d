"""Hard negatives: the places in faceless pictures that the finder takes for faces."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor
from tqdm import tqdm

from vvtorch import frames
from vvtorch.faces import Batch
from vvtorch.nn.finding.detector import Detector
from vvtorch.nn.finding.finder import Finder
from vvtorch.nn.finding.landmarker import Landmarker
from vvtorch.training.finder.backgrounds import Backgrounds

_VIEW_PIXELS = 96
_AT_ONCE = 64
_KEPT_A_VIEW = 1
"""On average. A busy view gives more, and a plain one none."""
_HARD_SHARE = 0.1


@dataclass(frozen=True)
class FalseFaces(Batch):
    """N places in the backgrounds. They are cropped when drawn, so any number fit in memory."""

    tile: Tensor
    """(N,)."""
    frame: Tensor
    """(N, 4)."""


def anywhere_in(backgrounds: Backgrounds, count: int) -> FalseFaces:
    """Random places, for a landmarker to start on."""
    return FalseFaces(*backgrounds.views(count, _VIEW_PIXELS // 3))


@torch.no_grad()
def mistakes_of(finder: Finder, backgrounds: Backgrounds, views: int) -> FalseFaces:
    """What both nets come nearest to taking for faces, in about that many random views of the backgrounds."""
    return _hardest_for(finder.landmarker, backgrounds, _proposed_by(finder.detector, backgrounds, views))


def _proposed_by(detector: Detector, backgrounds: Backgrounds, views: int) -> FalseFaces:
    """What the detector likes best in random views."""
    found = []
    for _ in tqdm(range(0, views, _AT_ONCE), "false faces", disable=None):
        tile, view = backgrounds.views(_AT_ONCE, _VIEW_PIXELS)
        pictures = backgrounds.crop(tile, view, _VIEW_PIXELS, 1)
        logits, where = (output.cpu() for output in detector(pictures.to(detector.edges.device)))
        highest_near = F.max_pool2d(logits.movedim(3, 1), 3, 1, 1).movedim(1, 3)
        peaks = logits.where(logits == highest_near, -torch.inf)
        best = peaks.flatten().topk(_KEPT_A_VIEW * _AT_ONCE).indices
        picture = best // peaks[0].numel()
        found.append(FalseFaces(tile[picture], _in_tile(where.view(-1, 4)[best], view[picture])))
    return FalseFaces.cat(found)


def _hardest_for(landmarker: Landmarker, backgrounds: Backgrounds, candidates: FalseFaces) -> FalseFaces:
    """The candidates that the landmarker likes best, as they are and where it moves them, and as many others."""

    def look(part: FalseFaces) -> tuple[Tensor, Tensor]:
        crops = backgrounds.crop(part.tile, part.frame, landmarker.pixels, landmarker.SPAN)
        reading = landmarker(crops.to(landmarker.mean.device))
        return reading.logits.cpu(), frames.frame_of(frames.place(reading.shape.cpu(), part.frame))

    logits, moved = candidates.in_chunks(look, _AT_ONCE)
    hard = logits.topk(round(_HARD_SHARE * len(logits))).indices
    easy = torch.randperm(len(logits))[: len(hard)]
    return FalseFaces.cat([candidates[hard], FalseFaces(candidates.tile[hard], moved[hard]), candidates[easy]])


def _in_tile(where: Tensor, view: Tensor) -> Tensor:
    """Take frames (N, 4) from the pixels of views to those of their tiles."""
    x, y, size, roll = where.unbind(1)
    middle = (_VIEW_PIXELS - 1) / 2
    in_view_units = torch.stack([x - middle, y - middle, size], 1) / _VIEW_PIXELS
    # `place` scales a third coordinate as it should a size.
    return torch.cat([frames.place(in_view_units[:, None], view)[:, 0], (roll + view[:, 3])[:, None]], 1)
