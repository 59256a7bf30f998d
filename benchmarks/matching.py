"""Comparing and vectorizing faces that are already cropped, beside OpenCV one pair at a time. Needs no face set."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

import vvtorch
from benchmarks.harness import gemm_rate, race
from vvtorch import frames, nn, ops
from vvtorch.faces import Faces
from vvtorch.nn.light import to_grey
from vvtorch.recognition import TemplateRecognizer, templates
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
    height, width = templates.BOX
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


def _opencv_vectorize(faces: Faces) -> Callable[[], object]:
    """Eye-normalise, then three rounds of flow from each view's mean, warp and average."""
    solver = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_ULTRAFAST)
    irises = [frames.LEFT_IRIS, frames.RIGHT_IRIS]
    images = _bytes(faces.image[:, :, 0].transpose(0, 1))
    eyes = faces.landmarks[:, :, irises, :2].transpose(0, 1).numpy(force=True)

    def level(image: np.ndarray, pair: np.ndarray) -> np.ndarray:
        left, right = pair @ [1, 1j]
        turn = templates.EYES / (right - left)
        shift = 20.5 + 16j - turn * left
        matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
        return cv2.warpAffine(image, matrix, (templates.PIXELS,) * 2)

    def vectorize() -> None:
        for view, pairs in zip(images, eyes, strict=True):
            textures = crops = list(map(level, view, pairs))
            for _ in range(nn.OpticalFlow.ROUNDS):
                mean = np.mean(textures, 0).astype(np.uint8)
                textures = [cv2.remap(crop, solver.calc(mean, crop, None), None, _RELATIVE) for crop in crops]  # type: ignore[call-overload]

    return vectorize


@torch.inference_mode()
def run(device: torch.device, faces: Path | None, only: str) -> Iterator[dict[str, Any]]:
    """`speedup` is OpenCV's best time over ours. OpenCV's pairs are timed on a sample, as each costs the same."""
    model, paper = vvtorch.pretrained().to(device), TemplateRecognizer(winnow=False)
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
    for name, seconds in each.items():
        row = {"job": "620×930 pairs", "by": name, "us_a_pair": seconds * 1e6, "speedup": peer / seconds}
        yield row | ({"of_gemm": 2 * rows.shape[1] / seconds / gemm_rate(device)} if name == "default" else {})

    prototypes, flow = people[:495].map(lambda x: x.unflatten(0, (55, 9))), nn.OpticalFlow()
    calls = {
        "vvtorch": lambda: nn.vectorize(nn.eye_normalised(prototypes, templates.PIXELS, templates.EYES), flow),
        "OpenCV": _opencv_vectorize(prototypes),
    }
    timings = race(calls, 8)
    for name, timing in timings.items():
        speedup = timings["OpenCV"].seconds / timing.seconds
        yield {"job": "vectorize 55×9", "by": name, "ms": timing.seconds * 1e3, "speedup": speedup}

    count = 1 << (17 if device.type == "cuda" else 10)
    pairs = [ops.blur(people.image, 1.0, (64, 64))[torch.randint(len(people), (count,))] for _ in range(2)]
    yield {"job": "64² flows", "a_second": count / race({"": lambda: ops.optical_flow(*pairs)})[""].seconds}
