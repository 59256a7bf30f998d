"""dlib, the peer that does our whole job."""

from collections.abc import Iterable
from pathlib import Path

import dlib
import face_recognition_models as weights
import numpy as np
from PIL import Image


class Dlib:
    """dlib as the `face_recognition` package runs it: HOG with one upsampling, five points, and its ResNet."""

    TOLERANCE = 0.6

    def __init__(self) -> None:
        self.detector = dlib.get_frontal_face_detector()
        self.points = dlib.shape_predictor(weights.pose_predictor_five_point_model_location())
        self.net = dlib.face_recognition_model_v1(weights.face_recognition_model_location())

    def describe(self, path: Path) -> np.ndarray:
        """The embedding of the largest face in a file, or NaNs if it has none."""
        image = np.asarray(Image.open(path).convert("RGB"))
        if not (boxes := self.detector(image, 1)):
            return np.full(128, np.nan)
        return np.array(self.net.compute_face_descriptor(image, self.points(image, max(boxes, key=lambda b: b.area()))))

    def enroll(self, paths: Iterable[Path]) -> np.ndarray:
        """(E, 128)."""
        return np.stack([self.describe(path) for path in paths])

    def identify(self, path: Path, enrolled: np.ndarray) -> tuple[int | None, bool]:
        """The nearest enrolled face, and whether it is near enough to be named."""
        distances = np.nan_to_num(np.linalg.norm(enrolled - self.describe(path), axis=1), nan=np.inf)
        return int(distances.argmin()) if distances.min() < np.inf else None, distances.min() <= self.TOLERANCE
