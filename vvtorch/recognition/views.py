"""View-based recognition from one photo: any synthesizer in front of any recognizer."""

import torch
from torch import Tensor

from vvtorch.faces import Faces
from vvtorch.nn.alignment import eye_normalised
from vvtorch.ops.chunking import chunk_size
from vvtorch.recognition.base import Recognizer
from vvtorch.synthesis import Synthesizer


class VirtualViews(Recognizer):
    """Stores every view that `synthesizer` makes of an eye-normalised face, and gives a probe its best among them.

    An enrolled vector is the number of views, and then `recognizer`'s vector for each. A probe has one view.
    """

    def __init__(self, synthesizer: Synthesizer, recognizer: Recognizer) -> None:
        super().__init__()
        self.synthesizer = synthesizer
        self.recognizer = recognizer
        self.colour = recognizer.colour
        self.crop = recognizer.crop

    def describe(self, faces: Faces) -> Tensor:
        return self.describe_views(faces[:, None])

    def describe_enrolled(self, faces: Faces) -> Tensor:
        def describe(part: Faces) -> list[Tensor]:
            return [self.describe_views(self.synthesizer(eye_normalised(part)))]

        size = chunk_size(faces.image.shape[1:].numel(), faces.image.device)
        return faces.in_chunks(describe, size)[0]

    def describe_views(self, views: Faces) -> Tensor:
        """The vectors (N, 1 + V × D) of N people, from views (N, V) that are at hand, real or virtual."""
        people, count = views.pose.shape[:2]
        vectors = self.recognizer.describe(views.flatten()).unflatten(0, (people, count))
        return torch.cat([vectors.new_full((people, 1), count), vectors.flatten(1)], 1)

    def compare(self, probes: Tensor, enrolled: Tensor) -> Tensor:
        views = _by_view(enrolled)
        scores = self.recognizer.compare(_by_view(probes)[:, 0], views.flatten(0, 1))
        return scores.unflatten(1, views.shape[:2]).amax(2)

    def coarse(self, vectors: Tensor) -> Tensor:
        mean_view = _by_view(vectors).mean(1)
        coarse = self.recognizer.coarse(mean_view)
        return mean_view if self.recognizer.linear and not coarse.shape[1] else coarse


def _by_view(vectors: Tensor) -> Tensor:
    """(N, V, D), from vectors that start with their number of views."""
    count = round(vectors[0, 0].item())
    return vectors[:, 1:].unflatten(1, (count, -1))
