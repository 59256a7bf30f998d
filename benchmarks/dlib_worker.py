"""dlib in a process of its own, so that any build of it can be timed. It needs only dlib, NumPy and Pillow.

It runs dlib as the `face_recognition` package does: HOG with one upsampling, five points, and the ResNet. The first
argument is the folder of dlib's weights. Each line of input is a JSON list of [path, central], and is answered by a
line that lists their embeddings, with null where no face was found.
"""

import json
import sys

import dlib
import numpy as np
from PIL import Image


def serve(weights: str) -> None:
    """Say which build this is, and then answer until the input ends."""
    detector = dlib.get_frontal_face_detector()
    landmarker = dlib.shape_predictor(f"{weights}/shape_predictor_5_face_landmarks.dat")
    network = dlib.face_recognition_model_v1(f"{weights}/dlib_face_recognition_resnet_model_v1.dat")

    def describe(path: str, central: bool) -> list[float] | None:
        image = np.asarray(Image.open(path).convert("RGB"))
        boxes = detector(image, 1)
        if not boxes:
            return None
        if central:
            centre = dlib.point(image.shape[1] // 2, image.shape[0] // 2)
            subject = min(boxes, key=lambda box: dlib.length(box.center() - centre))
        else:
            subject = max(boxes, key=lambda box: box.area())
        return list(network.compute_face_descriptor(image, landmarker(image, subject)))

    print(json.dumps(f"dlib {dlib.__version__} {'with' if dlib.DLIB_USE_BLAS else 'without'} BLAS"), flush=True)
    for line in sys.stdin:
        print(json.dumps([describe(path, central) for path, central in json.loads(line)]), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
