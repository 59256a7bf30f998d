"""The 1995 paper's feature finder (§6.1), which matches templates of the eyes and nose."""

import math
from collections.abc import Sequence
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Detections, Faces
from vvtorch.nn.alignment import eye_frame, eye_normalised
from vvtorch.nn.finding.base import FaceFinder
from vvtorch.nn.light import detail, log_light, to_grey
from vvtorch.nn.pyramid import Pyramid
from vvtorch.nn.stored import Stored
from vvtorch.ops.constants import literal

_PIXELS, _EYES, _COARSE = 72, 30, 3
"""Exemplars are eye-normalised crops of this size. The scan sees them `_COARSE` times smaller."""
_WINDOW = (..., slice(3, 51), slice(12, 60))
_ROLLS = (-0.5, -0.25, 0.0, 0.25, 0.5)
_PLACES, _EXEMPLARS = 8, 4


class TemplateFinder(FaceFinder):
    """Finds the one best face in each photo, whose eyes are between two shares of the photo's short side apart.

    Each pose's mean template is correlated over position, scale and roll. At the best places, optical flow from
    the nearest exemplars carries over their landmarks, among them the irises and nose lobes.
    """

    templates: Tensor

    def __init__(self, smallest: float = 0.1, largest: float = 0.3) -> None:
        super().__init__()
        self.shares = [smallest * 1.2**step for step in range(round(math.log(largest / smallest, 1.2)) + 1)]
        self.exemplars = Stored[Faces]()

    def fit(self, examples: Faces) -> Self:
        """Take templates from N people at V poses."""
        faces = eye_normalised(examples, _PIXELS, _EYES)
        fine = _detail(to_grey(faces.image), _EYES)
        self.exemplars.set(Faces(fine, faces.valid, faces.landmarks, faces.pose).flatten())
        coarse = F.avg_pool2d(fine.mean(0)[_WINDOW], _COARSE)
        coarse = coarse - coarse.mean((2, 3), keepdim=True)
        self.register_buffer("templates", coarse / coarse.square().sum((2, 3), keepdim=True).sqrt())
        return self

    def find(self, pyramids: Sequence[Pyramid]) -> list[Detections]:
        """One detection for each grey photo. Its confidence is a correlation."""
        return [self._best_face(photos) for photos in pyramids]

    def refine(self, photos: Pyramid, photo: Tensor, where: Tensor) -> Detections:
        """As `FaceFinder.refine`, starting from the exemplars' mean shape."""
        mean_shape = frames.upright(self.exemplars.get().landmarks).mean(0)
        return self._settle(photos, photo, frames.place(mean_shape, where))

    def _best_face(self, photos: Pyramid) -> Detections:
        photo = torch.arange(len(photos.photos), device=photos.photos.device)
        found = self._fit_exemplars(photos, photo.repeat_interleave(_PLACES), self._scan(photos, photo).flatten(0, 1))
        found = found[found.confidence.view(-1, _PLACES).argmax(1) + _PLACES * photo]
        return self._settle(photos, photo, found.landmarks)

    def _settle(self, photos: Pyramid, photo: Tensor, landmarks: Tensor) -> Detections:
        """Fit the exemplars twice, each time at the eyes that were last found."""
        first = self._fit_exemplars(photos, photo, eye_frame(landmarks))
        return self._fit_exemplars(photos, photo, eye_frame(first.landmarks))

    def _scan(self, photos: Pyramid, photo: Tensor) -> Tensor:
        """(B, PLACES, 4): the eye frames at which a template correlates best."""
        height, width = photos.photos.shape[-2:]
        eyes = _EYES / _COARSE
        scores = []
        places = []
        like = self.exemplars.get().pose
        for share in self.shares:
            size = share * min(height, width)
            pixels = math.ceil(max(height, width) * eyes / size)
            where = literal(like, tuple((width / 2, height / 2, size, roll) for roll in _ROLLS)).repeat(len(photo), 1)
            crops = photos.crop(photo.repeat_interleave(len(_ROLLS)), where, pixels, pixels / eyes)
            points = frames.place_grid(frames.unit_grid(pixels, pixels / eyes, where), where)
            fine = _detail(crops, eyes)
            side = self.templates.shape[-1]
            mean, square = F.avg_pool2d(torch.cat([fine, fine.square()], 1), side, 1).split(1, 1)
            score = F.conv2d(fine, self.templates).amax(1, keepdim=True) / (square - mean.square() + 1e-3).sqrt()
            score = score.where(score == F.max_pool2d(score, 3, 1, 1), -torch.inf)
            # From a window's corner to the centre of the crop that it belongs to.
            top, left = (round((_PIXELS / 2 - edge.start) / _COARSE) for edge in _WINDOW[1:])
            centres = points[..., top : top + score.shape[-2], left : left + score.shape[-1]].permute(0, 2, 3, 1)
            rest = where[:, None, None, 2:].expand_as(centres)
            scores.append(score.view(len(photo), -1))
            places.append(torch.cat([centres, rest], -1).view(len(photo), -1, 4))
        return torch.cat(places, 1).take_along_dim(torch.cat(scores, 1).topk(_PLACES).indices[..., None], 1)

    def _fit_exemplars(self, photos: Pyramid, photo: Tensor, where: Tensor) -> Detections:
        crops = _detail(photos.crop(photo, where, _PIXELS, _PIXELS / _EYES), _EYES)
        exemplars = self.exemplars.get()
        rough = ops.correlate(*(F.avg_pool2d(x[_WINDOW], _COARSE) for x in (crops, exemplars.image)), shift=1)
        nearest = exemplars[rough.topk(min(_EXEMPLARS, len(exemplars))).indices]
        flow = ops.optical_flow(nearest.image, crops[:, None])
        warped, _ = ops.bwarp(crops[:, None], flow)
        fit = ops.correlate(warped[_WINDOW][:, :, None], nearest.image[_WINDOW][:, :, None]).mean((1, 2, 3))
        shape = (ops.move_points(flow, nearest.landmarks).mean(1) - (_PIXELS - 1) / 2) / _EYES
        return Detections(photo, frames.place(shape, where), fit + rough.amax(1))


def _detail(grey: Tensor, eyes: float) -> Tensor:
    return detail(log_light(grey), eyes / 4)
