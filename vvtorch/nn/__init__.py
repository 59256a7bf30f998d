"""Modules with state."""

from vvtorch.nn.finder import Finder
from vvtorch.nn.gabor import GaborBank
from vvtorch.nn.prior import Prior
from vvtorch.nn.rbf import GaussianRBF
from vvtorch.nn.vectorizer import Vectorizer

__all__ = ["Finder", "GaborBank", "GaussianRBF", "Prior", "Vectorizer"]
