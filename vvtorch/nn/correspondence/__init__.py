"""Pixelwise correspondence between faces, and the shape and texture that follow from it."""

from vvtorch.nn.correspondence.matchers import (
    Correspondence,
    ImageVectorizer,
    OpticalFlow,
    Points,
    Segments,
    against,
    on_object,
    vectorize,
)
from vvtorch.nn.correspondence.vectorizer import Vectorizer

__all__ = [
    "Correspondence",
    "ImageVectorizer",
    "OpticalFlow",
    "Points",
    "Segments",
    "Vectorizer",
    "against",
    "on_object",
    "vectorize",
]
