"""Describing faces, and comparing them."""

from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.coefficients import CoefficientRecognizer
from vvtorch.recognition.embedding import Embedding
from vvtorch.recognition.eyes import EyeAligned
from vvtorch.recognition.patches import PatchRecognizer
from vvtorch.recognition.regions import RegionalViewspace
from vvtorch.recognition.shifts import ShiftedPatches
from vvtorch.recognition.templates import TemplateRecognizer
from vvtorch.recognition.threshold import Threshold
from vvtorch.recognition.views import VirtualViews
from vvtorch.recognition.viewspace import SingleRBF, Viewspace

__all__ = [
    "CoefficientRecognizer",
    "Embedding",
    "EyeAligned",
    "PatchRecognizer",
    "Recognizer",
    "RegionalViewspace",
    "ShiftedPatches",
    "SingleRBF",
    "TemplateRecognizer",
    "Threshold",
    "Viewspace",
    "VirtualViews",
]
