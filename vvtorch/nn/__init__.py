"""Modules with state."""

from vvtorch.nn.alignment import eye_normalised
from vvtorch.nn.basis import CrossValidatedBasis, LinearBasis, RegularizationNetwork
from vvtorch.nn.correspondence import Correspondence, ImageVectorizer, OpticalFlow, Points, Segments, vectorize
from vvtorch.nn.correspondence.vectorizer import Vectorizer
from vvtorch.nn.finding.base import FaceFinder
from vvtorch.nn.finding.finder import Finder
from vvtorch.nn.finding.template_finder import TemplateFinder
from vvtorch.nn.gabor import GaborBank
from vvtorch.nn.prior import Prior
from vvtorch.nn.rbf import GaussianRBF

__all__ = [
    "Correspondence",
    "CrossValidatedBasis",
    "FaceFinder",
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
