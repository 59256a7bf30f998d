"""View-based recognition from one photo: any synthesizer in front of any recognizer."""

import torch
from torch import Tensor

from vvtorch.faces import Faces
from vvtorch.nn.alignment import eye_normalised
from vvtorch.ops.contract import chunk_size
from vvtorch.recognition.base import Recognizer
from vvtorch.synthesis import Synthesizer


class VirtualViews(Recognizer):
    """Stores every view that `synthesizer` makes of an eye-normalised face, and gives a probe its best among them.

    An enrolled row is a count of views, and then `recognizer`'s row for each. A probe has one view.
    """

    def __init__(self, synthesizer: Synthesizer, recognizer: Recognizer) -> None:
        super().__init__()
        self.synthesizer, self.recognizer, self.colour = synthesizer, recognizer, recognizer.colour

    def describe(self, faces: Faces) -> Tensor:
        return self.describe_views(faces[:, None])

    def describe_enrolled(self, faces: Faces) -> Tensor:
        size = chunk_size(faces.image.shape[1:].numel(), faces.image.device)
        return faces.in_chunks(lambda part: [self.describe_views(self.synthesizer(eye_normalised(part)))], size)[0]

    def describe_views(self, views: Faces) -> Tensor:
        """Rows for N people from views (N, V) that are at hand, real or virtual."""
        people, count = views.pose.shape[:2]
        rows = self.recognizer.describe(views.flatten()).unflatten(0, (people, count))
        return torch.cat([rows.new_full((people, 1), count), rows.flatten(1)], 1)

    def compare(self, probes: Tensor, enrolled: Tensor) -> Tensor:
        first, views = (rows[:, 1:].unflatten(1, (int(rows[0, 0].detach()), -1)) for rows in (probes, enrolled))
        return self.recognizer.compare(first[:, 0], views.flatten(0, 1)).unflatten(1, views.shape[:2]).amax(2)
