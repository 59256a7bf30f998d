"""The peers that do our whole job, from a file to an embedding: dlib, and SCRFD with MobileFaceNet on onnxruntime."""

import hashlib
import importlib.util
import json
import os
import subprocess
import sys
import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from PIL import Image
from skimage.transform import SimilarityTransform


class Peer(ABC):
    """Another system that describes faces."""

    name: str
    dimensions: int

    @abstractmethod
    def describe(self, paths: Sequence[Path], central: bool = False) -> np.ndarray:
        """(N, D): the embedding of each file's largest face, or of its most `central`. NaNs where it has none."""

    @abstractmethod
    def scores(self, probes: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
        """(P, E): higher for more alike, and −inf where either face was not found."""

    def describe_cached(self, paths: Sequence[Path], central: bool, cache: Path) -> np.ndarray:
        """As `describe`, but it keeps the embeddings in the folder `cache`, by the files' content."""
        store = cache / f"{self.name}.npz"
        known: dict[str, np.ndarray] = {}
        if store.is_file():
            with np.load(store) as arrays:
                known = dict(zip(arrays["keys"].tolist(), arrays["embeddings"], strict=True))
        keys = [f"{hashlib.sha256(path.read_bytes()).hexdigest()} {central}" for path in paths]
        if missing := {key: path for key, path in zip(keys, paths, strict=True) if key not in known}:
            known.update(zip(missing, self.describe(list(missing.values()), central), strict=True))
            cache.mkdir(parents=True, exist_ok=True)
            draft = cache / f"{self.name}.{os.getpid()}.npz"
            np.savez(draft, keys=list(known), embeddings=np.stack(list(known.values())))
            draft.replace(store)
        return np.stack([known[key] for key in keys])


class Dlib(Peer):
    """dlib under the interpreter `python`, which may be another environment's. It inherits this process's cores."""

    name = "dlib"
    dimensions = 128
    DEFAULT_THRESHOLD = -0.6
    """A distance of 0.6, the tolerance that dlib and `face_recognition` advise."""

    def __init__(self, python: Path | str = sys.executable, threads: int = 1) -> None:
        package = importlib.util.find_spec("face_recognition_models")
        if package is None or package.origin is None:
            raise ModuleNotFoundError("dlib's weights are missing; install vvtorch[peers]")
        weights = Path(package.origin).with_name("models")
        limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
        self._worker = subprocess.Popen(
            [python, "-I", Path(__file__).with_name("dlib_worker.py"), weights],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | limits,
        )
        weakref.finalize(self, self._worker.communicate)
        self.build: str = json.loads(self._answer())

    def describe(self, paths: Sequence[Path], central: bool = False) -> np.ndarray:
        print(json.dumps([[str(path), central] for path in paths]), file=self._worker.stdin, flush=True)
        faceless = [np.nan] * self.dimensions
        return np.array([embedding or faceless for embedding in json.loads(self._answer())], dtype=np.float32)

    def scores(self, probes: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
        squares = (probes**2).sum(1)[:, None] + (enrolled**2).sum(1) - 2 * probes @ enrolled.T
        return np.nan_to_num(-np.sqrt(squares.clip(0)), nan=-np.inf)

    def _answer(self) -> str:
        assert self._worker.stdout is not None
        if not (line := self._worker.stdout.readline()):
            raise RuntimeError("dlib's process ended; its error is above")
        return line


class Scrfd:
    """InsightFace's SCRFD detector, with that project's default thresholds."""

    SIDE = 320
    STRIDES = (8, 16, 32)
    ANCHORS = 2
    """At each place of each stride's grid."""
    LEAST_SCORE = 0.5
    MOST_OVERLAP = 0.4

    def __init__(self, path: Path, threads: int = 1) -> None:
        self.session = _session(path, threads)
        grids = [np.mgrid[: self.SIDE : stride, : self.SIDE : stride][::-1].reshape(2, -1).T for stride in self.STRIDES]
        self.centres = np.concatenate(grids).repeat(self.ANCHORS, 0)
        self.strides = np.repeat(self.STRIDES, [self.ANCHORS * len(grid) for grid in grids])[:, None]

    def __call__(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Find the faces in RGB bytes (H, W, 3).

        Returns:
            Boxes (N, 4) as left, top, right and bottom; and points (N, 5, 2): the eyes, the nose's tip and the
            mouth's corners. Both are in the image's pixels, the surest face first.
        """
        scale = self.SIDE / max(image.shape[:2])
        scaled = cv2.resize(image, None, fx=scale, fy=scale)
        square = np.zeros((self.SIDE, self.SIDE, 3), np.float32)
        square[: scaled.shape[0], : scaled.shape[1]] = scaled
        pixels = (square.transpose(2, 0, 1)[None] - 127.5) / 128
        outputs = self.session.run(None, {self.session.get_inputs()[0].name: pixels})
        scores, margins, offsets = (np.concatenate(outputs[start : start + 3]) for start in (0, 3, 6))

        sure = scores[:, 0] >= self.LEAST_SCORE
        centres, strides = self.centres[sure], self.strides[sure]
        margins = margins[sure] * strides
        corners = centres - margins[:, :2]
        sizes = margins[:, :2] + margins[:, 2:]
        points = centres[:, None] + (offsets[sure] * strides).reshape(-1, 5, 2)
        kept = list(
            cv2.dnn.NMSBoxes(np.hstack([corners, sizes]).tolist(), scores[sure, 0].tolist(), 0, self.MOST_OVERLAP)
        )
        return np.hstack([corners, corners + sizes])[kept] / scale, points[kept] / scale


class OnnxPeer(Peer):
    """`scrfd.onnx` and `mobilefacenet.onnx` from the folder `models`, aligned as InsightFace aligns."""

    name = "onnx"
    dimensions = 128
    SIDE = 112
    TEMPLATE = np.array(
        [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
    )
    """Where ArcFace's crop has the five points."""
    MEAN = np.array([0.485, 0.456, 0.406], np.float32)
    DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)

    def __init__(self, models: Path, threads: int = 1) -> None:
        self.detector = Scrfd(models / "scrfd.onnx", threads)
        self.network = _session(models / "mobilefacenet.onnx", threads)

    def describe(self, paths: Sequence[Path], central: bool = False) -> np.ndarray:
        return np.stack([self._describe(path, central) for path in paths])

    def scores(self, probes: np.ndarray, enrolled: np.ndarray) -> np.ndarray:
        return np.nan_to_num(probes @ enrolled.T, nan=-np.inf)

    def embed(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The unit embedding (128,) of the face with those five points (5, 2) in RGB bytes (H, W, 3)."""
        transform = SimilarityTransform.from_estimate(points, self.TEMPLATE)
        crop = cv2.warpAffine(image, transform.params[:2], (self.SIDE, self.SIDE))
        pixels = (crop.astype(np.float32) / 255 - self.MEAN) / self.DEVIATION
        embedding = self.network.run(None, {"input": pixels.transpose(2, 0, 1)[None]})[0][0]
        return embedding / np.linalg.norm(embedding)

    def _describe(self, path: Path, central: bool) -> np.ndarray:
        image = np.asarray(Image.open(path).convert("RGB"))
        boxes, points = self.detector(image)
        if not len(boxes):
            return np.full(self.dimensions, np.nan, np.float32)
        if central:
            off_centre = (boxes[:, :2] + boxes[:, 2:] - image.shape[1::-1]) / 2
            subject = np.linalg.norm(off_centre, axis=1).argmin()
        else:
            subject = (boxes[:, 2:] - boxes[:, :2]).prod(1).argmax()
        return self.embed(image, points[subject])


def _session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3  # SCRFD's file declares outputs for another size of picture, and would be warned of.
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Or it takes the next contestant's cores.
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
