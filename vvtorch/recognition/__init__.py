"""Describing faces, and comparing them."""

from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.eyes import EyeAligned
from vvtorch.recognition.patches import PatchRecognizer
from vvtorch.recognition.threshold import Threshold

__all__ = ["EyeAligned", "PatchRecognizer", "Recognizer", "Threshold"]
