"""What every recognizer offers."""

from torch import Tensor, nn

from vvtorch.faces import Faces


class Recognizer(nn.Module):
    """Describes each face once, as a row of numbers, and compares rows. Rows are what a gallery caches."""

    def describe(self, faces: Faces) -> Tensor:
        """(N, D): a row for each face."""
        raise NotImplementedError

    def compare(self, probes: Tensor, enrolled: Tensor) -> Tensor:
        """(P, E): the score of every probe row against every enrolled row. Higher is more alike."""
        raise NotImplementedError

    def forward(self, probes: Faces, enrolled: Faces) -> Tensor:
        return self.compare(self.describe(probes), self.describe(enrolled))
