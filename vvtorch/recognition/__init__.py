"""Describing faces, and comparing them."""

from vvtorch.recognition.adapted import Adapted
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.beymer_poggio.coefficients import CoefficientRecognizer
from vvtorch.recognition.beymer_poggio.shifts import ShiftedPatches
from vvtorch.recognition.beymer_poggio.templates import TemplateRecognizer
from vvtorch.recognition.duvdevani_bar.regions import RegionalViewspace
from vvtorch.recognition.duvdevani_bar.viewspace import SingleRBF, Viewspace
from vvtorch.recognition.embedding import Embedding
from vvtorch.recognition.fusion import Fused
from vvtorch.recognition.networks import Network
from vvtorch.recognition.patches.eyes import EyeAligned
from vvtorch.recognition.patches.recognizer import PatchRecognizer
from vvtorch.recognition.thresholds.base import FixedThreshold, ThresholdRule
from vvtorch.recognition.thresholds.calibrated import CalibratedThreshold
from vvtorch.recognition.thresholds.cohort import CohortThreshold
from vvtorch.recognition.thresholds.lighting import Threshold
from vvtorch.recognition.turning import Turning, fit_turning
from vvtorch.recognition.views import VirtualViews
from vvtorch.recognition.whitening import Whitening, fit_whitening

__all__ = [
    "Adapted",
    "CalibratedThreshold",
    "CoefficientRecognizer",
    "CohortThreshold",
    "Embedding",
    "EyeAligned",
    "FixedThreshold",
    "Fused",
    "Network",
    "PatchRecognizer",
    "Recognizer",
    "RegionalViewspace",
    "ShiftedPatches",
    "SingleRBF",
    "TemplateRecognizer",
    "Threshold",
    "ThresholdRule",
    "Turning",
    "Viewspace",
    "VirtualViews",
    "Whitening",
    "fit_turning",
    "fit_whitening",
]
