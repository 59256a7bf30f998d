"""Optical flow on real scenes and on moving layers, one pair at a time, beside OpenCV's DIS."""

import functools
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from benchmarks.harness import race
from benchmarks.layers import layered_pair
from benchmarks.options import Options
from vvtorch import ops, read_flow
from vvtorch.data.images import read_grey

Pair = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Two uint8 frames (H, W), and the true flow (2, H, W), which is NaN where it is unknown."""

_LAYERED = ((480, 640), 4.0), ((480, 640), 10.0), ((256, 256), 5.0), ((1024, 1024), 12.0)
"""Each drawn scene's size, and its typical motion in pixels."""


@torch.inference_mode()
def run(options: Options) -> Iterator[dict[str, Any]]:
    """The mean end-point error and time of each method. `--scenes` names a folder of Middlebury's."""
    sets = {"Moving layers": [layered_pair(seed, size, motion) for seed, (size, motion) in enumerate(2 * _LAYERED)]}
    if options.scenes:
        sets["Middlebury"] = [_scene(folder) for folder in sorted(options.scenes.iterdir())]
    for name, pairs in sets.items():
        if options.only in name:
            calls = [_calls(pair, options.device) for pair in pairs]
            timings = [race(own, 0.5) for own in calls]
            for by in calls[0]:
                errors = [_error(own[by](), pair[2]) for own, pair in zip(calls, pairs, strict=True)]
                milliseconds = 1e3 * statistics.mean(own[by].seconds for own in timings)
                yield {"Pairs": name, "By": by, "Error, px": f"{statistics.mean(errors):.2f}", "ms": milliseconds}


def _scene(folder: Path) -> Pair:
    first, second = (read_grey(folder / f"frame{number}.png")[0].numpy() for number in (10, 11))
    return first, second, read_flow(folder / "flow10.flo").numpy()


def _calls(pair: Pair, device: torch.device) -> dict[str, Callable[[], Any]]:
    first, second = (torch.from_numpy(frame)[None].to(device) / 255 for frame in pair[:2])
    calls: dict[str, Callable[[], Any]] = {
        quality: functools.partial(ops.optical_flow, first, second, quality=quality)  # type: ignore[arg-type]
        for quality in ("fast", "balanced", "fine")
    }
    for preset, name in enumerate(("ultrafast", "fast", "medium")):
        calls[f"DIS {name}"] = functools.partial(cv2.DISOpticalFlow.create(preset).calc, *pair[:2], None)  # type: ignore[arg-type]
    return calls


def _error(found: torch.Tensor | np.ndarray, truth: np.ndarray) -> float:
    flow = found.transpose(2, 0, 1) if isinstance(found, np.ndarray) else found.numpy(force=True)
    return float(np.nanmean(np.linalg.norm(flow - truth, axis=0)))
