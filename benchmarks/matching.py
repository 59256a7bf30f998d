"""Comparing faces that are already cropped, beside OpenCV one pair at a time. Needs no face set."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from benchmarks.harness import gemm_rate, race
from benchmarks.options import Options
from vvtorch import ops
from vvtorch.faces import Faces
from vvtorch.nn.light import to_grey
from vvtorch.recognition import TemplateRecognizer
from vvtorch.recognition.beymer_poggio import templates
from vvtorch.synthesis import SyntheticPeople

PEER_PAIRS = 20, 20
_RELATIVE = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP


def _people(draw: SyntheticPeople, count: int) -> Faces:
    parts = [draw(list(range(start, min(start + 32, count))), torch.randn(1, 2) * 12) for start in range(0, count, 32)]
    faces = Faces.cat(parts)
    return Faces(to_grey(faces.image), faces.valid, faces.landmarks, faces.pose)


def _bytes(images: Tensor) -> np.ndarray:
    return images.clamp(0, 1).mul(255).byte().contiguous().numpy(force=True)


def _opencv_pairs(probes: Tensor, views: Tensor, *, halved: bool) -> Callable[[], np.ndarray]:
    """The paper's steps for each pair: a three-point affine, DIS flow, a warp, and four templates on dx and dy.

    With `halved`, the flow is found at half the size, as ours is.
    """
    solver, size = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_ULTRAFAST), (templates.PIXELS,) * 2
    height, width = TemplateRecognizer().box
    sides = [
        list(zip(_bytes(faces.image[:, 0]), faces.landmarks.numpy(force=True), strict=True))
        for faces in map(templates.unpack, (probes, views))
    ]

    def patches(image: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
        corners = np.clip(points[:4] - (width / 2, height / 2), 0, templates.PIXELS - width).astype(int)
        gradients = [cv2.Sobel(image, cv2.CV_32F, dx, 1 - dx, ksize=1) for dx in (0, 1)]
        return [gradient[y : y + height, x : x + width] for gradient in gradients for x, y in corners]

    def flow(view: np.ndarray, probe: np.ndarray) -> np.ndarray:
        found = solver.calc(view, cv2.pyrDown(probe) if halved else probe, None)  # type: ignore[call-overload]
        return cv2.resize(2 * found, size) if halved else found

    def score() -> np.ndarray:
        scores = np.zeros((len(probes), len(views)))
        for column, (view, marks) in enumerate(sides[1]):
            stored, view = patches(view, marks), cv2.pyrDown(view) if halved else view
            for row, (probe, points) in enumerate(sides[0]):
                moved = cv2.warpAffine(probe, cv2.getAffineTransform(points[[0, 1, 4]], marks[[0, 1, 4]]), size)
                moved = cv2.remap(moved, flow(view, moved), None, _RELATIVE)  # type: ignore[call-overload]
                pairs = zip(patches(moved, marks), stored, strict=True)
                scores[row, column] = sum(cv2.matchTemplate(a, b, cv2.TM_CCOEFF_NORMED)[0, 0] for a, b in pairs)
        return scores

    return score


@torch.inference_mode()
def run(options: Options) -> Iterator[dict[str, Any]]:
    """`speedup` is OpenCV's best time over ours. OpenCV's pairs are timed on a sample, as each costs the same."""
    device = options.device
    model = options.load_model()
    paper = TemplateRecognizer(winnow=False)
    people = _people(SyntheticPeople(model.prior), 930)
    rows, crops = model.recognizer.describe(people), paper.describe(people)
    some = (620, 930) if device.type == "cuda" else (620, 10)
    calls: dict[str, Callable[[], object]] = {
        "default": lambda: model.recognizer.compare(rows[:620], rows),
        "paper's": lambda: paper.compare(crops[: some[0]], crops[: some[1]]),
        "OpenCV": _opencv_pairs(crops[: PEER_PAIRS[0]], crops[-PEER_PAIRS[1] :], halved=False),
        "OpenCV, halved": _opencv_pairs(crops[: PEER_PAIRS[0]], crops[-PEER_PAIRS[1] :], halved=True),
    }
    counts = (620 * 930, math.prod(some), math.prod(PEER_PAIRS), math.prod(PEER_PAIRS))
    each = {name: timing.seconds / count for (name, timing), count in zip(race(calls, 6).items(), counts, strict=True)}
    peer = min(each["OpenCV"], each["OpenCV, halved"])
    seconds = each.pop("default")  # It is another algorithm, so it is held against the machine, and not against OpenCV.
    of_gemm = 2 * rows.shape[1] / seconds / gemm_rate(device)
    yield {"job": "620×930 pairs", "by": "default", "ns_a_pair": seconds * 1e9, "of_gemm": of_gemm}
    for name, seconds in each.items():
        yield {"job": "620×930 pairs", "by": name, "us_a_pair": seconds * 1e6, "speedup": peer / seconds}

    count = 1 << (17 if device.type == "cuda" else 10)
    pairs = [ops.blur(people.image, 1.0, (64, 64))[torch.randint(len(people), (count,))] for _ in range(2)]
    yield {"job": "64² flows", "a_second": count / race({"": lambda: ops.optical_flow(*pairs)})[""].seconds}
