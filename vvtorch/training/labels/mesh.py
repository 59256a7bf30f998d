"""MediaPipe's face mesh, which labels the photos that are not profiles."""

import math
from typing import Self

import numpy as np
from PIL import Image, ImageOps

from vvtorch.errors import UsageError

_MARGIN = 0.25
"""MediaPipe misses a face that fills its picture, so this share of the picture is added on each side."""
_SMALLEST_SIDE = 250
"""Smaller pictures are enlarged to at least this many pixels."""
_MOST_FACES = 3


class FaceMesh:
    """Reads landmarks from photos. Use it in a `with` block, which frees MediaPipe's graph."""

    def __init__(self) -> None:
        try:
            from mediapipe.python.solutions import face_mesh
        except ImportError:
            raise UsageError("labelling needs MediaPipe: pip install '.[labels]', on Python 3.11 or 3.12") from None
        self.graph = face_mesh.FaceMesh(static_image_mode=True, refine_landmarks=True, max_num_faces=_MOST_FACES)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.graph.close()

    def __call__(self, photo: Image.Image) -> np.ndarray | None:
        """The landmarks (POINTS, 3) of the face nearest the middle, in the photo's pixels. None if it has no face."""
        zoom = math.ceil(_SMALLEST_SIDE / max(photo.size))
        enlarged = photo.convert("RGB").resize((photo.width * zoom, photo.height * zoom), Image.Resampling.BICUBIC)
        for margin in (0, round(_MARGIN * max(enlarged.size))):
            if meshes := self._meshes(ImageOps.expand(enlarged, margin, "grey")):
                middle = np.array(enlarged.size) / 2 + margin
                central = min(meshes, key=lambda mesh: np.linalg.norm(mesh[:, :2].mean(0) - middle))
                # MediaPipe counts from a pixel's corner, and vvtorch from its centre.
                return ((central - [margin, margin, 0]) / zoom - [0.5, 0.5, 0]).astype(np.float32)
        return None

    def _meshes(self, picture: Image.Image) -> list[np.ndarray]:
        faces = self.graph.process(np.asarray(picture)).multi_face_landmarks or []
        to_pixels = np.array([picture.width, picture.height, picture.width])
        return [np.array([(point.x, point.y, point.z) for point in face.landmark]) * to_pixels for face in faces]
