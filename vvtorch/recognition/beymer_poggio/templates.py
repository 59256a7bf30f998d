"""The 1995 paper's view-based recognizer (§6.1)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Faces
from vvtorch.nn.alignment import eye_normalised
from vvtorch.nn.correspondence import on_object
from vvtorch.nn.light import detail, log_light, to_grey
from vvtorch.ops.chunking import chunk_size, in_chunks
from vvtorch.recognition.base import Recognizer

PIXELS, EYES = 72, 30
"""Crops are this many pixels square, with the irises this far apart."""

_NOSE, _LEFT_LOBE, _RIGHT_LOBE, _LIPS = 4, 98, 327, 13
_POINTS = [frames.LEFT_IRIS, frames.RIGHT_IRIS, _NOSE, _LIPS, _LEFT_LOBE, _RIGHT_LOBE]
"""The centres of the four templates, and then the nose's lobes."""
_FRONTAL_YAW = 10.0
"""A view within this many degrees of the front is tried whichever way the probe looks."""


class TemplateRecognizer(Recognizer):
    """Registers each probe to each view, and correlates templates of the eyes, nose and mouth.

    Args:
        gradients: Correlate dx and dy and add the two, where otherwise grey levels are correlated.
        flow: Refine the three-point affine registration with optical flow.
        winnow: Try only the frontal views, and those that look the way the probe does. Others score −inf.
        evened: Even out light and local contrast before correlating. The paper, whose light was fixed, did not.
        box: The height and width of a template, in pixels.
        blur: The σ that crops are smoothed by.
        stiffness: The σ that a flow is smoothed by, at half the crops' size. A looser flow fits strangers too.
    """

    def __init__(
        self,
        *,
        gradients: bool = True,
        flow: bool = True,
        winnow: bool = True,
        evened: bool = False,
        box: Sequence[int] = (28, 36),
        blur: float = 0.5,
        stiffness: float = 6.0,
    ) -> None:
        super().__init__()
        self.gradients = gradients
        self.flow = flow
        self.winnow = winnow
        self.evened = evened
        self.box = tuple(box)
        self.blur = blur
        self.stiffness = stiffness

    def describe(self, faces: Faces) -> Tensor:
        faces = eye_normalised(faces, PIXELS, EYES)
        grey = to_grey(faces.image)
        seen = faces.valid & on_object(faces)
        # The face is continued past what was seen of it, so that its edge against the background is no feature.
        weight = seen.to(grey) + 1e-4
        continued = ops.blur(grey * weight, 2.0) / ops.blur(weight, 2.0)
        grey = ops.blur(grey.where(seen, continued), self.blur)
        # Bergen and Hingorani's flow, too, works on band-passed images.
        band = detail(log_light(grey), 4.0)
        band = 0.2 * band * (ops.blur(band.square(), 3.0) + 1e-3).rsqrt()
        parts = band if self.evened else grey, band, seen, faces.landmarks[:, _POINTS, :2], faces.pose
        return torch.cat([part.flatten(1).to(grey) for part in parts], 1)

    def compare(self, probes: Tensor, enrolled: Tensor) -> Tensor:
        scores = probes.new_full((len(probes), len(enrolled)), -torch.inf)
        probe_yaw, view_yaw = probes[:, -2], enrolled[:, -2]
        # A face that looks to the picture's left shows its right lobe.
        for side, lobe, looking in ((1, _RIGHT_LOBE, probe_yaw >= 0), (-1, _LEFT_LOBE, probe_yaw < 0)):
            rows = looking.nonzero()
            columns = ((view_yaw * side >= -_FRONTAL_YAW) | (not self.winnow)).nonzero()[:, 0]
            if len(rows) and len(columns):
                anchors = [_POINTS.index(point) for point in (frames.LEFT_IRIS, frames.RIGHT_IRIS, lobe)]
                scores[rows, columns] = self._all_pairs(probes[rows[:, 0]], enrolled[columns], anchors)
        return scores

    def _all_pairs(self, probes: Tensor, views: Tensor, anchors: list[int]) -> Tensor:
        pairs = chunk_size(PIXELS**2, probes.device, 1 << 21)

        def against(some_views: Tensor) -> list[Tensor]:
            def match(some_probes: Tensor) -> list[Tensor]:
                return [self._match(unpack(some_probes), unpack(some_views), anchors).T]

            return [in_chunks(match, pairs, probes)[0].T]

        return in_chunks(against, max(1, pairs // len(probes)), views)[0].T

    def _match(self, probes: Faces, views: Faces, anchors: list[int]) -> Tensor:
        """(V, P) scores. Only the templates' pixels of a probe are ever warped."""
        affine = ops.fit_affine(views.landmarks[:, None, anchors], probes.landmarks[:, anchors])

        def in_probe(points: Tensor, channel: int) -> Tensor:
            x, y, shift = affine[..., None, None].unbind(-3)
            points = (x * points[..., :1, :, :]).addcmul_(y, points[..., 1:, :, :]).add_(shift)
            return ops.sample(probes.image[:, channel, None], points)

        # The four boxes, one above the other, each a pixel larger for its gradients.
        box = ops.pixel_grid(self.box[0] + 1, self.box[1] + 1, affine)
        # The irises lie exactly between two pixels, where rounding noise must not pick the side.
        corners = (views.landmarks[:, :4] - box[:, -1, -1] / 2 + 0.01).round().mT
        boxes = moved = (corners[..., None, None] + box[:, None]).flatten(2, 3)[:, None]
        if self.flow:
            coarse = 2 * ops.pixel_grid(PIXELS // 2, PIXELS // 2, affine) + 0.5
            flow = ops.optical_flow(
                ops.sample(views.image[:, None, 1:], coarse),
                in_probe(coarse, 1),
                mask=views.valid[:, None, :, ::2, ::2],
            )
            moved = boxes.add(ops.sample(ops.blur(flow, self.stiffness), boxes / 2 - 0.25), alpha=2)
        templates = self._features(ops.sample(views.image[:, None, :1], boxes))
        seen = ops.sample(views.valid[:, None].to(affine), boxes).unflatten(-2, (4, -1)).movedim(-3, 1) > 0.5
        seen = seen[..., :-1, :-1] & seen[..., 1:, :-1] & seen[..., :-1, 1:]
        return ops.correlate(self._features(in_probe(moved, 0)), templates, view_mask=seen[:, None]).mean((1, 2, 4))

    def _features(self, boxes: Tensor) -> Tensor:
        """From stacked boxes (V, P, 1, 4h, w) to (V, features, 4, P, 1, h, w)."""
        grey = boxes.unflatten(-2, (4, -1)).movedim(-3, 1)
        corner = grey[..., :-1, :-1]
        if not self.gradients:
            return corner[:, None]
        return torch.stack([grey[..., :-1, 1:] - corner, grey[..., 1:, :-1] - corner], 1)


def unpack(rows: Tensor) -> Faces:
    """The crops in `TemplateRecognizer`'s rows: a channel to correlate, one for flow, and six landmarks."""
    image, valid, points, pose = rows.split([2 * PIXELS**2, PIXELS**2, 2 * len(_POINTS), 2], 1)
    image, valid = (x.unflatten(1, (-1, PIXELS, PIXELS)) for x in (image, valid))
    return Faces(image, valid > 0.5, points.unflatten(1, (-1, 2)), pose)
