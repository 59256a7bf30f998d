"""A recognizer whose vectors go through one more step, such as turning or whitening."""

from dataclasses import replace

from torch import Tensor

from vvtorch.faces import Embeddings, Faces
from vvtorch.parts import Part
from vvtorch.recognition.base import Recognizer


class Adapted(Recognizer):
    """Changes a linear recognizer's vectors, and leaves its scores dot products.

    Args:
        recognizer: Describes the faces.
        change: Takes their vectors (N, D) and poses (N, 2), and gives vectors (N, D).
    """

    def __init__(self, recognizer: Recognizer, change: Part) -> None:
        super().__init__()
        if not recognizer.linear:
            raise ValueError(f"a {type(recognizer).__name__} cannot be adapted; expected scores that are dot products")
        self.recognizer = recognizer
        self.change = change
        self.colour = recognizer.colour
        self.crop = recognizer.crop
        self.agreement_span = recognizer.agreement_span

    def describe(self, faces: Faces) -> Tensor:
        return self.change(self.recognizer.describe(faces), faces.pose)

    def describe_enrolled(self, faces: Faces) -> Tensor:
        return self.change(self.recognizer.describe_enrolled(faces), faces.pose)

    def embed(self, faces: Faces, enrolled: bool = False) -> Embeddings:
        embeddings = self.recognizer.embed(faces, enrolled)
        return replace(embeddings, vector=self.change(embeddings.vector, embeddings.pose))

    def coarse(self, vectors: Tensor) -> Tensor:
        return self.recognizer.coarse(vectors)

    def agreement(self, probes: Faces, enrolled: Faces) -> Tensor:
        """The recognizer's own maps, with what the change adds to each score spread over them."""
        scores = (self.describe(probes) * self.describe_enrolled(enrolled)).sum(1)
        return with_mean(self.recognizer.agreement(probes, enrolled), scores)


def with_mean(maps: Tensor, means: Tensor) -> Tensor:
    """Maps (N, 1, h, w) shifted to have those `means` (N,). Cells at 0 were not compared, and stay there."""
    compared = (maps != 0).to(maps)
    lacking = means - maps.mean((1, 2, 3))
    return maps + compared * (lacking / compared.mean((1, 2, 3)).clamp_min(1e-6)).view(-1, 1, 1, 1)
