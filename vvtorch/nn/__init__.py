"""Modules with state."""

from vvtorch.nn.alignment import eye_normalised
from vvtorch.nn.basis import LinearBasis, RegularizationNetwork
from vvtorch.nn.correspondence import Correspondence, ImageVectorizer, OpticalFlow, Points, Segments, vectorize
from vvtorch.nn.finder import Finder
from vvtorch.nn.gabor import GaborBank
from vvtorch.nn.prior import Prior
from vvtorch.nn.rbf import GaussianRBF
from vvtorch.nn.template_finder import TemplateFinder
from vvtorch.nn.vectorizer import Vectorizer

__all__ = [
    "Correspondence",
    "Finder",
    "GaborBank",
    "GaussianRBF",
    "ImageVectorizer",
    "LinearBasis",
    "OpticalFlow",
    "Points",
    "Prior",
    "RegularizationNetwork",
    "Segments",
    "TemplateFinder",
    "Vectorizer",
    "eye_normalised",
    "vectorize",
]
