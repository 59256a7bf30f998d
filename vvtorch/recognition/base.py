"""What every recognizer offers."""

import functools
from typing import Any, Self

import torch
from torch import Tensor

from vvtorch.faces import Embeddings, Faces
from vvtorch.nn.pyramid import CROP
from vvtorch.parts import Part
from vvtorch.recognition.occlusion import CELLS, agreement_by_occlusion
from vvtorch.recognition.quality import measure_lighting, measure_quality


class Recognizer(Part):
    """Describes each face once, as a vector, and compares vectors.

    A new recognizer needs only `describe`, and `compare` if its score is no dot product.
    """

    colour = False
    """Whether it wants faces in RGB. Otherwise they may come in grey, which is quicker."""
    crop: tuple[int, float] = CROP
    """The crop that it wants: pixels a side, and width in face units."""
    agreement_span = 1.2
    """How many face units wide the map of `agreement` is."""
    learns = False
    """Whether `fit` does anything. Only then are prototypes gathered for it. Defining `fit` sets it."""
    linear = True
    """Whether its score is the dot product of two vectors. Defining `compare` or `score` clears it."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        defined = vars(cls).keys()
        if "fit" in defined and "learns" not in defined:
            cls.learns = True
        if {"compare", "score"} & defined and "linear" not in defined:
            cls.linear = False

    def fit(self, examples: Faces) -> Self:
        """Learn from N prototypes in V views each, if there is anything to learn."""
        return self

    def describe(self, faces: Faces) -> Tensor:
        """The vectors (N, D) of faces (N,)."""
        raise NotImplementedError

    def describe_enrolled(self, faces: Faces) -> Tensor:
        """The vectors to store. They may hold more than a probe's, and must also serve as probes."""
        return self.describe(faces)

    def compare(self, probes: Tensor, enrolled: Tensor) -> Tensor:
        """The scores (P, E) of vectors (P, D) against vectors (E, D). Higher is more alike."""
        return probes @ enrolled.T

    def embed(self, faces: Faces, enrolled: bool = False) -> Embeddings:
        """Describe faces, and measure what a threshold needs to know of their photos.

        Args:
            faces: (N,).
            enrolled: Whether they are to be stored, and so go through `describe_enrolled`.

        Returns:
            (N,).
        """
        vector = self.describe_enrolled(faces) if enrolled else self.describe(faces)
        return Embeddings(vector, measure_lighting(faces), measure_quality(faces), faces.pose)

    def score(self, probes: Embeddings, enrolled: Embeddings) -> Tensor:
        """The scores (P, E) that galleries and evaluations use. Override it to use more than the vectors."""
        return self.compare(probes.vector, enrolled.vector)

    def coarse(self, vectors: Tensor) -> Tensor:
        """Short vectors (N, d), whose products rank faces roughly as `score` does, for a large gallery's shortlist.

        By default there are none, with d = 0. The gallery then ranks by the whole vectors.
        """
        return vectors[:, :0]

    def agreement(self, probes: Faces, enrolled: Faces) -> Tensor:
        """Where each of N pairs of faces agree.

        Args:
            probes: (N,).
            enrolled: (N,), the other face of each pair.

        Returns:
            (N, 1, h, w): maps on the frontal face, `agreement_span` face units wide. A map's mean is its pair's score.
        """

        def against(other: Embeddings, versions: Faces) -> Tensor:
            return self.score(self.embed(versions), other)[:, 0]

        others = self.embed(enrolled, enrolled=True)
        maps = [
            agreement_by_occlusion(functools.partial(against, others[pair]), probes[pair], self.agreement_span)
            for pair in range(len(probes))
        ]
        return torch.stack(maps) if maps else probes.image.new_zeros(0, 1, CELLS, CELLS)

    def forward(self, probes: Faces, enrolled: Faces) -> Tensor:
        """The scores (P, E) of faces (P,) against faces (E,)."""
        return self.score(self.embed(probes), self.embed(enrolled, enrolled=True))
