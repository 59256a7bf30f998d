"""Any number of photos, a bounded batch at a time."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor

from vvtorch.data.images import Photo, Picture, decode
from vvtorch.errors import UnreadableError
from vvtorch.faces import Detections, Faces
from vvtorch.nn.pyramid import CROP, Pyramid
from vvtorch.ops.contract import chunk_size

T = TypeVar("T")

STACKED_PIXELS = 1 << 22
"""How many pixels a CPU searches for faces at once."""
_SMALLEST = 125_000
"""However small a photo is, it counts as this many pixels, for the memory that its face takes."""


class Stack:
    """Pictures of one size on a device: in grey to find faces in, and in colour only if a crop is asked for so."""

    def __init__(self, pictures: Sequence[Picture], device: torch.device, dtype: torch.dtype = torch.float32) -> None:
        self.pictures, self.device, self.dtype = pictures, device, dtype
        self.grey = self._pyramid(Picture.grey)

    def faces(self, found: Detections, crop: tuple[int, float] = CROP, *, colour: bool) -> Faces:
        """The crops of faces that were found in them."""
        return (self._colour if colour else self.grey).faces(found, *crop)

    @functools.cached_property
    def _colour(self) -> Pyramid:
        return self._pyramid(Picture.pixels)

    def _pyramid(self, pixels: Callable[[Picture], Tensor]) -> Pyramid:
        return Pyramid(torch.stack([pixels(picture) for picture in self.pictures]).to(self.device), self.dtype)


def of_one_size(items: Iterable[T], size: Callable[[T], Sequence[int]], device: torch.device) -> Iterator[list[T]]:
    """Runs of neighbours that can be stacked, each as long as suits the device. `size` ends in an item's sides."""
    for (*_, height, width), run in itertools.groupby(items, size):
        most = chunk_size(height * width, device, STACKED_PIXELS)
        while part := list(itertools.islice(run, most)):
            yield part


def decoded(
    photos: Sequence[Photo], device: torch.device, *, colour: bool
) -> Iterator[list[Picture | UnreadableError]]:
    """The photos in order, each as a picture or as why it is none. The next batch is decoded while one is in use."""
    budget, workers = chunk_size(1, device, 8_000_000), max(1, min(torch.get_num_threads() // 2, 8))

    def attempt(photo: Photo) -> Picture | UnreadableError:
        try:
            return decode(photo, colour=colour)
        except UnreadableError as error:
            return error

    def batch_from(start: int) -> list[Picture | UnreadableError]:
        batch: list[Picture | UnreadableError] = []
        pixels = 0
        while pixels < budget and (group := photos[start + len(batch) : start + len(batch) + workers]):
            for picture in pool.map(attempt, group) if len(group) > 1 else map(attempt, group):
                batch.append(picture)
                pixels += max(_SMALLEST, math.prod(picture.image.size) if isinstance(picture, Picture) else 0)
        return batch

    with ThreadPoolExecutor(workers + 1) as pool:
        batch, start = batch_from(0), 0
        while batch:
            start += len(batch)
            ahead = pool.submit(batch_from, start) if start < len(photos) else None
            yield batch
            batch = ahead.result() if ahead else []
