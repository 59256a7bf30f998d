"""The face finder: the detector proposes, and the landmarker checks and refines."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch import frames
from vvtorch.faces import Detections
from vvtorch.nn.detector import Detector
from vvtorch.nn.landmarker import Landmarker
from vvtorch.nn.light import to_grey
from vvtorch.nn.pyramid import Pyramid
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
        with torch.set_grad_enabled(torch.is_grad_enabled() and photos.photos.requires_grad):
            photo, where = self._propose(photos)
        first = self._look(photos, photo, where, both_ways=False)
        pursued = (first.confidence > _PURSUE).nonzero()[:, 0]
        found = self._look(photos, photo[pursued], first.frame[pursued], both_ways=True)
        if len(found) > 1:
            found = _without_repeats(found)
        return found[(found.confidence > _ACCEPT).nonzero()[:, 0]]

    def refine(self, photos: Pyramid, photo: Tensor, where: Tensor) -> Detections:
        """The landmarks of faces known to be near frames `where` (N, 4) in photos `photo` (N,)."""
        return self._look(photos, photo, self._look(photos, photo, where, both_ways=False).frame, both_ways=True)

    def _propose(self, photos: Pyramid) -> tuple[Tensor, Tensor]:
        scores, places = [], []
        for k in range(len(photos) > 1, len(photos)):
            logits, where = self.detector.scan(photos[k])
            scores.append(logits.where(logits == F.max_pool2d(logits, 3, 1, 1), -torch.inf).flatten(1))
            places.append(frames.scaled(where.flatten(1, 2), 2**k))
        score, place = torch.cat(scores, 1), torch.cat(places, 1)
        # A face covers more than 16 cells, so only a pattern can give more places than this.
        most = min(int((score > _PROPOSE).sum(1).max()) if len(score) else 0, score.shape[1] // 16 + 4)
        score, index = score.topk(most)
        place = place.take_along_dim(index[..., None], 1)
        photo, rank = ((score > _PROPOSE) & ~_rivals(place, reach=0.3, ratio=1.6).any(-1)).nonzero().unbind(1)
        return photo, place[photo, rank]

    def _look(self, photos: Pyramid, photo: Tensor, where: Tensor, *, both_ways: bool) -> Detections:
        def look(photo: Tensor, where: Tensor) -> tuple[Tensor, Tensor]:
            crops = photos.crop(photo, where, Landmarker.PIXELS, Landmarker.SPAN)
            logits, shape = self.landmarker(torch.cat([crops, crops.flip(-1)]) if both_ways else crops)
            if both_ways:
                own, other = shape.tensor_split(2)
                shape = own.lerp(frames.mirrored(other, self.landmarker.twin), 0.5)
                logits = logits.view(2, len(own)).mean(0)
            return frames.place(shape, where), logits

        size = chunk_size(Landmarker.PIXELS**2, where.device, 1 << 17)
        return Detections(photo, *in_chunks(look, size, photo, where))


def _without_repeats(found: Detections) -> Detections:
    """The best detection of each face, in the order of the photos, and largest first within each."""
    found = found[found.confidence.argsort(descending=True, stable=True)]
    where = found.frame.detach()
    repeat = (_rivals(where, reach=0.5, ratio=4.0) & (found.photo[:, None] == found.photo)).any(1)
    order = where[:, 2].argsort(descending=True, stable=True)
    order = order[found.photo[order].argsort(stable=True)]
    return found[order[~repeat[order]]]


def _rivals(where: Tensor, reach: float, ratio: float) -> Tensor:
    """(..., N, N): for frames (..., N, 4), the earlier ones within `reach` sizes and a factor of `ratio` in size."""
    x, y, size, _ = where.unsqueeze(-2).unbind(-1)
    larger, smaller = size.maximum(size.mT), size.minimum(size.mT)
    return ((torch.hypot(x - x.mT, y - y.mT) < reach * larger) & (larger < ratio * smaller)).tril(-1)
