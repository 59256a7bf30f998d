"""The shipped finder beside SCRFD, YuNet and dlib's HOG detector: faces found, false faces, precision and time."""

import functools
import os
import statistics
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import dlib
import numpy as np
import torch
from PIL import Image

from benchmarks.finder_cases import Case, cases, crowd
from benchmarks.harness import race
from benchmarks.options import Options
from benchmarks.peers import Scrfd
from vvtorch import frames, pipeline
from vvtorch.data.folders import list_photos
from vvtorch.data.images import read_grey
from vvtorch.data.protocols import read_protocol
from vvtorch.nn.finding.base import FaceFinder
from vvtorch.nn.pyramid import Pyramid
from vvtorch.nn.yunet import YuNet

T = TypeVar("T")
Row = dict[str, Any]
Detect = Callable[[Sequence[Image.Image]], list[np.ndarray]]
"""From pictures to the centres (N, 2) of each one's faces."""

_YUNET_CONFIDENCE = 0.6
_PROFILE_YAW = 70
_PEER_PICTURES = 150
"""dlib and YuNet are slow, so every peer gets an even sample of this many pictures of a row."""


@torch.inference_mode()
def run(options: Options) -> Iterator[Row]:
    """Shares are in percent. `VVTORCH_FACELESS` may name a folder of pictures with no face in them."""
    finder = options.load_model().finder
    peers = _peers(options)
    rows = dict(cases(options.faces))
    found = {}
    for name, group in rows.items():
        if options.only in name:
            found[name] = _look(finder, [case.picture for case in group])
            row = {"Faces found": name, "Pictures": len(group), "vvtorch": _share(group, _centres(found[name]))}
            sample = _sample(group)
            yield row | {by: _share(sample, detect([case.picture for case in sample])) for by, detect in peers.items()}
    detectors = {"vvtorch": lambda pictures: _centres(_look(finder, pictures)), **peers}
    lfw_is_labelled = any(case.landmarks is not None for case in rows["LFW"])
    if not lfw_is_labelled:
        print("The crowd and LFW's measures are skipped: label LFW with `vvtorch landmarks`.", file=sys.stderr)
        found.pop("LFW", None)
    if lfw_is_labelled and options.only in "crowd":
        picture, places = crowd(rows["LFW"])
        row = {"Faces found": "20 pixels wide, in a 2-megapixel crowd", "Pictures": len(places)}
        yield row | {by: _share(places, detect([picture]) * len(places)) for by, detect in detectors.items()}
    if (folder := os.environ.get("VVTORCH_FACELESS")) and options.only in "faceless":
        pictures = [Image.open(path).convert("RGB") for path in list_photos([folder]).paths]
        shown = {by: _sample(pictures) if by in peers else pictures for by in detectors}
        hits = {by: [len(centres) > 0 for centres in detect(shown[by])] for by, detect in detectors.items()}
        row = {"Faces found": "Faceless pictures", "Pictures": len(pictures)}
        yield row | {by: 100.0 * statistics.mean(own) for by, own in hits.items()}
    yield from _measures(rows, found)
    if options.only in "speed":
        yield from _speed(options, finder, peers)


def _sample(items: list[T]) -> list[T]:
    return items[:: -(-len(items) // _PEER_PICTURES)]


def _look(finder: FaceFinder, pictures: Sequence[Image.Image]) -> list[torch.Tensor]:
    """The landmarks (N, POINTS, 3) of each picture's faces."""
    return [
        result.found.landmarks[[face.index for face in page.faces]].cpu()
        for result in pipeline.run(finder, None, pictures, crop=(8, 1.0))
        for page in result.pages
    ]


def _centres(landmarks: list[torch.Tensor]) -> list[np.ndarray]:
    return [own[..., :2].mean(1).numpy() for own in landmarks]


def _peers(options: Options) -> dict[str, Detect]:
    yunet = YuNet(_YUNET_CONFIDENCE)
    hog = dlib.get_frontal_face_detector()

    def by_yunet(picture: Image.Image) -> np.ndarray:
        return yunet(Pyramid(read_grey(picture)[None]))[1][:, :2].numpy()

    def by_hog(picture: Image.Image) -> np.ndarray:
        return np.array([(box.center().x, box.center().y) for box in hog(np.asarray(picture), 1)]).reshape(-1, 2)

    each = {"YuNet": by_yunet, "dlib HOG": by_hog}
    if options.models:
        scrfd = Scrfd(options.models / "scrfd.onnx", options.threads)
        each["SCRFD"] = lambda picture: scrfd(np.asarray(picture))[0].reshape(-1, 2, 2).mean(1)
    return {name: functools.partial(_one_by_one, detect) for name, detect in each.items()}


def _one_by_one(detect: Callable[[Image.Image], np.ndarray], pictures: Sequence[Image.Image]) -> list[np.ndarray]:
    return [detect(picture) for picture in pictures]


def _share(group: Sequence[Case], centres: list[np.ndarray]) -> float:
    return 100.0 * statistics.mean(case.nearest(own) is not None for case, own in zip(group, centres, strict=True))


def _measures(rows: dict[str, list[Case]], found: dict[str, list[torch.Tensor]]) -> Iterator[Row]:
    """What only a finder of landmarks can be asked."""

    def subjects(name: str) -> Iterator[tuple[Case, torch.Tensor | None]]:
        for case, own, centres in zip(rows[name], found[name], _centres(found[name]), strict=True):
            index = case.nearest(centres)
            yield case, None if index is None else own[index]

    if "London profiles" in found:
        right = [
            landmarks is not None and float(frames.pose_of(landmarks)[0] * np.sign(case.yaw)) > _PROFILE_YAW
            for case, landmarks in subjects("London profiles")
        ]
        yield {
            "Measure": "London profiles with yaw beyond 70° on the right side",
            "Value": 100.0 * statistics.mean(right),
        }
    if "LFW" in found:
        labelled = [(case, landmarks) for case, landmarks in subjects("LFW") if case.landmarks is not None]
        errors = [_five_point_error(own, case.landmarks) for case, own in labelled if own is not None]
        yield {"Measure": "Median five-point error on LFW, in thousandths", "Value": 1e3 * statistics.median(errors)}
        by_skin = [own is not None for _, own in sorted(labelled, key=lambda pair: pair[0].skin())]
        fifth = len(by_skin) // 5
        yield {"Measure": "LFW's darkest fifth, found", "Value": 100.0 * statistics.mean(by_skin[:fifth])}
        yield {"Measure": "LFW's lightest fifth, found", "Value": 100.0 * statistics.mean(by_skin[-fifth:])}


def _five_point_error(landmarks: torch.Tensor, truth: Any) -> float:
    """The mean distance of the five points, over that from the eyes to the mouth."""
    own, true = (points[list(frames.FIVE_POINTS), :2] for points in (landmarks, truth))
    return float((own - true).norm(dim=1).mean() / (true[:2].mean(0) - true[3:].mean(0)).norm())


def _speed(options: Options, finder: FaceFinder, peers: dict[str, Detect]) -> Iterator[Row]:
    """From decoded pixels to landmarks, or for a peer to its boxes."""
    files = [Path(options.faces, record.file) for record in read_protocol(options.faces, "london").probes[:64]]
    pictures = [Image.open(file).convert("RGB") for file in files]
    device, _ = pipeline.placement(finder)
    greys = [read_grey(picture) for picture in pictures]
    # As many pixels in all, with no two photos of one size.
    mixed = [read_grey(picture.resize((418 + step, 482 - step))) for step, picture in enumerate(pictures)]
    calls: dict[str, Callable[[], object]] = {
        "vvtorch": lambda: finder.find(pipeline.Pyramids(greys, device).pyramids),
        "vvtorch, mixed sizes": lambda: finder.find(pipeline.Pyramids(mixed, device).pyramids),
    }
    calls |= {name: functools.partial(detect, pictures[::8]) for name, detect in peers.items()}
    timings = {name: timing.seconds / (8 if name in peers else 64) for name, timing in race(calls, 4).items()}
    for name, seconds in timings.items():
        yield {"On `london`": name, "ms a photo": 1e3 * seconds, "Times vvtorch's": seconds / timings["vvtorch"]}
