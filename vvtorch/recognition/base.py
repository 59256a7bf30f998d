"""What every recognizer offers."""

from typing import Self

from torch import Tensor, nn

from vvtorch.faces import Faces


class Recognizer(nn.Module):
    """Describes each face once, as a row of numbers, and compares rows. Rows are what a gallery caches.

    A new recognizer needs only `describe`, and `compare` if its score is no dot product.
    """

    colour = False
    """Whether it wants faces in RGB. Otherwise they may come in grey, which is quicker."""

    @property
    def learns(self) -> bool:
        """Whether it has a `fit` of its own. Only then are prototypes gathered for it."""
        return type(self).fit is not Recognizer.fit

    def fit(self, examples: Faces) -> Self:
        """Learn from N prototypes in V views each, if there is anything to learn."""
        return self

    def describe(self, faces: Faces) -> Tensor:
        """(N, D): a row for each face."""
        raise NotImplementedError

    def describe_enrolled(self, faces: Faces) -> Tensor:
        """The rows to store. They may hold more than a probe's, and must also serve as probes."""
        return self.describe(faces)

    def compare(self, probes: Tensor, enrolled: Tensor) -> Tensor:
        """(P, E): the score of every probe row against every enrolled row. Higher is more alike."""
        return probes @ enrolled.T

    def likeness(self, probes: Tensor, enrolled: Tensor) -> Tensor:
        """(P, E): how alike the light is in each pair of rows, from −1 to 1, for the threshold."""
        return probes.new_zeros(len(probes), len(enrolled))

    def sketch(self, rows: Tensor) -> Tensor:
        """Short vectors whose products rank rows roughly as `compare` does. With none, every search is in full."""
        return rows[:, :0]

    def forward(self, probes: Faces, enrolled: Faces) -> Tensor:
        return self.compare(self.describe(probes), self.describe_enrolled(enrolled))
