"""Fitting a threshold to any recognizer, from photos of known people."""

from vvtorch.calibration.calibrating import Calibration, calibrate
from vvtorch.calibration.examples import KINDS, Examples, describe
from vvtorch.calibration.fitting import fit_threshold
from vvtorch.calibration.report import Row, measure

__all__ = ["KINDS", "Calibration", "Examples", "Row", "calibrate", "describe", "fit_threshold", "measure"]
