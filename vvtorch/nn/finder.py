"""The face finder: the detector proposes, and the landmarker checks and refines."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch import frames
from vvtorch.faces import Detections
from vvtorch.nn.detector import Detector
from vvtorch.nn.landmarker import Landmarker
from vvtorch.nn.pyramid import Pyramid, to_grey
from vvtorch.ops.contract import chunk_size, expect, in_chunks

_PROPOSE, _PURSUE, _ACCEPT = -0.5, -1.0, 3.0
"""The log odds that a place needs from the detector, from the first look at it, and from the last."""


class Finder(nn.Module):
    """Finds every face from about 40 pixels wide, within about ±35° of roll and ±60° of yaw."""

    def __init__(self, detector: Detector | None = None, landmarker: Landmarker | None = None) -> None:
        super().__init__()
        self.detector, self.landmarker = detector or Detector(), landmarker or Landmarker()
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, photos: Tensor | Pyramid) -> Detections:
        """The faces in grey or RGB photos (B, C, H, W). Landmarks are differentiable in the photos."""
        if not isinstance(photos, Pyramid):
            expect("photos", photos, "B, C, H, W")
            photos = Pyramid(to_grey(photos))
        # The scan is most of the memory, so it keeps a graph only for photos that ask for a gradient.
        with torch.set_grad_enabled(torch.is_grad_enabled() and photos.levels[0].requires_grad):
            photo, where = self._propose(photos)
        found = self._look(photos, photo, where, both_ways=False)
        found = found[found.confidence > _PURSUE]
        found = self._look(photos, found.photo, found.frame, both_ways=True)
        found = found[found.confidence > _ACCEPT]
        where = found.frame.detach()
        rivals = found.photo[:, None] == found.photo
        keep = _unrivalled(where, found.confidence.detach(), rivals, reach=0.5, ratio=4.0)
        found = found[keep][where[keep, 2].argsort(descending=True, stable=True)]
        return found[found.photo.argsort(stable=True)]

    def refine(self, photos: Pyramid, photo: Tensor, where: Tensor) -> Detections:
        """The landmarks of faces known to be near frames `where` (N, 4) in photos `photo` (N,)."""
        return self._look(photos, photo, self._look(photos, photo, where, both_ways=False).frame, both_ways=True)

    def _propose(self, photos: Pyramid) -> tuple[Tensor, Tensor]:
        scores, places = [], []
        for k, level in list(enumerate(photos.levels))[len(photos.levels) > 1 :]:
            logits, where = in_chunks(self.detector, chunk_size(level.shape[-2:].numel(), level.device), level)
            scores.append(logits.where(logits == F.max_pool2d(logits, 3, 1, 1), -torch.inf).flatten(1))
            where = torch.cat([(where[..., :2] + 0.5) * 2**k - 0.5, where[..., 2:3] * 2**k, where[..., 3:]], -1)
            places.append(where.flatten(1, 2))
        score, place = torch.cat(scores, 1), torch.cat(places, 1)
        # A face covers more than 16 cells, so only a pattern can give more places than this.
        most = min(int((score > _PROPOSE).sum(1).max()) if len(score) else 0, score.shape[1] // 16 + 4)
        score, index = score.topk(most)
        place = place.take_along_dim(index[..., None], 1)
        keep = (score > _PROPOSE) & _unrivalled(place, score, True, reach=0.3, ratio=1.6)
        return keep.nonzero()[:, 0], place[keep]

    def _look(self, photos: Pyramid, photo: Tensor, where: Tensor, *, both_ways: bool) -> Detections:
        def look(photo: Tensor, where: Tensor) -> tuple[Tensor, Tensor]:
            crops, _ = photos.crop(photo, where, Landmarker.PIXELS, Landmarker.SPAN)
            logits, shape = self.landmarker(torch.cat([crops, crops.flip(-1)]) if both_ways else crops)
            if both_ways:
                count = len(crops)
                logits = (logits[:count] + logits[count:]) / 2
                shape = (shape[:count] + frames.mirrored(shape[count:], self.landmarker.twin)) / 2
            return frames.place(shape, where), logits

        return Detections(
            photo, *in_chunks(look, chunk_size(Landmarker.PIXELS**2, where.device, 1 << 17), photo, where)
        )


def _unrivalled(where: Tensor, score: Tensor, rivals: Tensor | bool, reach: float, ratio: float) -> Tensor:
    """Which frames (..., N, 4) have no better rival within `reach` sizes, and a factor of `ratio` in size."""
    x, y, size, _ = where.unbind(-1)
    larger, smaller = size[..., None].maximum(size[..., None, :]), size[..., None].minimum(size[..., None, :])
    close = torch.hypot(x[..., None] - x[..., None, :], y[..., None] - y[..., None, :]) < reach * larger
    rank = score.argsort(descending=True, stable=True).argsort()
    return ~(close & (larger < ratio * smaller) & (rank[..., None, :] < rank[..., None]) & rivals).any(-1)
