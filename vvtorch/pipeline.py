"""The one pipeline from photos to embeddings: decode, find, crop, describe.

The model, galleries, evaluation, calibration and training all go through it, so what is measured is what users get.
`run` streams files and images of any kind. `find_faces` is its middle, for tensors, and keeps gradients.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor, nn

from vvtorch import frames
from vvtorch.data.batches import Decoded, decoded
from vvtorch.data.images import Photo, Picture
from vvtorch.errors import UnreadableError
from vvtorch.faces import Detections, Embeddings, Faces
from vvtorch.nn.finding.base import FaceFinder
from vvtorch.nn.pyramid import CROP, Pyramid
from vvtorch.ops.arguments import expect_choice
from vvtorch.ops.chunking import chunk_size
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.thresholds.base import WIDEST_POSE

Subject = Literal["all", "largest", "central"]
"""Which faces of a photo to keep: every one, the largest, or the one nearest the middle."""

MIN_SIZE = 40.0
"""A face narrower than this many pixels is not judged."""

_STACKED_PIXELS = 1 << 21
"""How many pixels a CPU stacks into one pyramid."""


@dataclass(frozen=True)
class Face:
    """One face, in the pixels of its `Picture`."""

    index: int
    """Its place in the tensors of its `Result`."""
    frame: list[float]
    """Centre x and y, size and roll."""
    box: list[float]
    """x0, y0, x1, y1."""
    yaw: float
    pitch: float
    flaw: str | None = None
    """Why it cannot be judged, if it cannot."""


@dataclass(frozen=True)
class Page:
    """One picture, and its faces, largest first. Most files hold one page."""

    index: int
    """The place of its photo in the input."""
    photo: Photo
    picture: Picture | UnreadableError
    faces: list[Face]


@dataclass(frozen=True)
class Result:
    """One batch of pages, and the tensors of all their faces, in order."""

    pages: list[Page]
    found: Detections
    """Its `photo` is a place in `pages`."""
    faces: Faces
    embeddings: Embeddings | None
    """None if there is no face, or no recognizer."""


class Pyramids:
    """Images (C, H, W) of any sizes on one device. Those of one size share a `Pyramid`.

    8-bit images become `dtype` only where they are read.
    """

    def __init__(self, images: Sequence[Tensor], device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self.sizes = [(image.shape[-2], image.shape[-1]) for image in images]
        self.groups: list[list[int]] = []
        by_size = sorted(range(len(images)), key=self.sizes.__getitem__)
        for (height, width), same_size in itertools.groupby(by_size, self.sizes.__getitem__):
            most = chunk_size(height * width, device, _STACKED_PIXELS)
            while group := list(itertools.islice(same_size, most)):
                self.groups.append(group)
        stacks = (torch.stack([images[place] for place in group]).to(device) for group in self.groups)
        self.pyramids = [Pyramid(stack, dtype) for stack in stacks]


def find_faces(
    finder: FaceFinder,
    grey: Pyramids,
    source: Pyramids | None = None,
    *,
    subject: Subject = "all",
    crop: tuple[int, float] = CROP,
) -> tuple[Detections, Faces]:
    """Find the faces in at least one image, and crop them.

    Args:
        finder: What finds them.
        grey: The images, in grey.
        source: The same images in colour, if the crops are to be in colour.
        subject: Which faces of each image to keep.
        crop: The crops' pixels and span.

    Returns:
        The detections (N,), whose `photo` is a place among the images, and their crops (N,).
    """
    expect_choice("subject", subject, ("all", "largest", "central"))
    detections, crops = [], []
    by_group = finder.find(grey.pyramids)
    for group, pyramid, found in zip(grey.groups, (source or grey).pyramids, by_group, strict=True):
        found = _subjects(found, subject, grey.sizes[group[0]])
        crops.append(pyramid.faces(found, *crop))
        if len(grey.groups) == 1:
            return found, crops[0]
        detections.append(replace(found, photo=found.photo.new_tensor(group)[found.photo]))
    found = Detections.cat(detections)
    order = found.photo.argsort(stable=True)
    return found[order], Faces.cat(crops)[order]


def run(
    finder: FaceFinder,
    recognizer: Recognizer | None,
    photos: Iterable[Photo],
    *,
    enrolled: bool = False,
    colour: bool = False,
    subject: Subject = "all",
    crop: tuple[int, float] | None = None,
    pages: bool = True,
    widest_pose: tuple[float, float] = WIDEST_POSE,
) -> Iterator[Result]:
    """Decode photos, and find, crop and describe their faces, a batch at a time and with no gradients.

    Args:
        finder: What finds the faces. Its device and dtype are the pipeline's.
        recognizer: What describes them, or None to stop at the crops.
        photos: Any iterable of paths, PIL images, arrays or tensors.
        enrolled: Whether to describe the faces for storing, and not as probes.
        colour: Whether pictures and crops are to be RGB even if the recognizer needs only grey.
        subject: Which faces of each page to keep.
        crop: The crops' pixels and span, in place of the recognizer's.
        pages: Whether to read every page of a file, or only its first.
        widest_pose: The yaw and pitch past which a face is given a `flaw`.

    Yields:
        Batches, in order. A page that cannot be read carries its error, and raises nothing.
    """
    colour = colour or (recognizer is not None and recognizer.colour)
    crop = crop or (recognizer.crop if recognizer is not None else CROP)
    device, _ = placement(finder)
    for batch in decoded(photos, device, colour=colour, pages=pages):
        with torch.no_grad():
            found, faces = _look(finder, batch, colour, subject, crop)
            embeddings = recognizer.embed(faces, enrolled) if recognizer is not None and len(faces) else None
        yield Result(_pages(batch, found, widest_pose), found, faces, embeddings)


@torch.no_grad()
def crop_near(
    finder: FaceFinder,
    picture: Picture,
    frame: Sequence[float],
    crop: tuple[int, float] = CROP,
    *,
    colour: bool = False,
) -> Faces:
    """Crop a face whose place is known, such as that in a gallery's stored crop.

    Args:
        finder: What reads its landmarks.
        picture: The picture.
        frame: Roughly where the face is: centre x and y, size and roll.
        crop: The crop's pixels and span.
        colour: Whether to crop in the picture's own colours, or in grey.

    Returns:
        (1,).
    """
    device, dtype = placement(finder)
    grey = Pyramid(picture.grey()[None].to(device), dtype)
    where = torch.tensor([frame], device=device, dtype=dtype)
    found = finder.refine(grey, where.new_zeros(1, dtype=torch.long), where)
    source = Pyramid(picture.pixels()[None].to(device), dtype) if colour else grey
    return source.faces(found, *crop)


def placement(module: nn.Module) -> tuple[torch.device, torch.dtype]:
    """Where a module computes, and in what."""
    for tensor in itertools.chain(module.parameters(), module.buffers()):
        if tensor.is_floating_point():
            return tensor.device, tensor.dtype
    return torch.device("cpu"), torch.float32


def _subjects(found: Detections, subject: Subject, size: tuple[int, int]) -> Detections:
    """The faces to keep, among those found in images of one `size`."""
    if subject == "all":
        return found
    if subject == "central":
        height, width = size
        x, y, _, _ = found.frame.unbind(1)
        found = found[torch.hypot(x - (width - 1) / 2, y - (height - 1) / 2).argsort(stable=True)]
        found = found[found.photo.argsort(stable=True)]
    return found.largest()


def _look(
    finder: FaceFinder, batch: list[Decoded], colour: bool, subject: Subject, crop: tuple[int, float]
) -> tuple[Detections, Faces]:
    """`find_faces` in the readable pages of a batch."""
    device, dtype = placement(finder)
    readable = {place: page.picture for place, page in enumerate(batch) if isinstance(page.picture, Picture)}
    if not readable:
        return _no_faces(crop[0], 3 if colour else 1, device, dtype)
    grey = Pyramids([picture.grey() for picture in readable.values()], device, dtype)
    source = Pyramids([picture.pixels() for picture in readable.values()], device, dtype) if colour else None
    found, faces = find_faces(finder, grey, source, subject=subject, crop=crop)
    if len(readable) < len(batch):
        found = replace(found, photo=found.photo.new_tensor(list(readable))[found.photo])
    return found, faces


def _no_faces(pixels: int, channels: int, device: torch.device, dtype: torch.dtype) -> tuple[Detections, Faces]:
    landmarks = torch.zeros(0, frames.POINTS, 3, device=device, dtype=dtype)
    image = landmarks.new_zeros(0, channels, pixels, pixels)
    found = Detections(landmarks.new_zeros(0, dtype=torch.long), landmarks, landmarks.new_zeros(0))
    return found, Faces(image, image[:, :1].bool(), landmarks, landmarks.new_zeros(0, 2))


def _pages(batch: list[Decoded], found: Detections, widest_pose: tuple[float, float]) -> list[Page]:
    """Each page with its faces as plain numbers, which are read from the device in one go."""
    pages = [Page(*page, faces=[]) for page in batch]
    table = torch.cat([found.photo[:, None], found.frame, found.box, found.pose], 1).tolist()
    for index, (place, *numbers, yaw, pitch) in enumerate(table):
        frame, box = numbers[:4], numbers[4:]
        flaw = _flaw(frame[2], yaw, pitch, widest_pose)
        pages[int(place)].faces.append(Face(index, frame, box, yaw, pitch, flaw))
    return pages


def _flaw(size: float, yaw: float, pitch: float, widest_pose: tuple[float, float]) -> str | None:
    if size < MIN_SIZE:
        return f"the face is too small, at {size:.0f} pixels; expected at least {MIN_SIZE:.0f}"
    if abs(yaw) > widest_pose[0] or abs(pitch) > widest_pose[1]:
        return "the face is turned too far"
    return None
