"""Photos of mixed sizes, numbered as if they were one batch."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from vvtorch.faces import Detections
from vvtorch.nn.pyramid import Pyramid
from vvtorch.ops.chunking import join


class PyramidList:
    """At least one pyramid. Photos are numbered through all of them, in order."""

    def __init__(self, pyramids: Sequence[Pyramid]) -> None:
        self.pyramids = list(pyramids)
        self.sizes = [(photo.shape[1], photo.shape[2]) for pyramid in pyramids for photo in pyramid.photos]
        """Each photo's height and width."""
        self.starts = [0, *itertools.accumulate(len(pyramid.photos) for pyramid in pyramids)]
        """The number of each pyramid's first photo, and then the count of all."""

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[tuple[int, Pyramid]]:
        """Each pyramid, after the number of its first photo."""
        return zip(self.starts, self.pyramids, strict=False)

    def crop(self, photo: Tensor, where: Tensor, pixels: int, span: float) -> Tensor:
        """As `Pyramid.crop`. With more than one pyramid, `photo` (N,) must be in ascending order."""
        if len(self.pyramids) == 1 or not len(photo):
            return self.pyramids[0].crop(photo, where, pixels, span)
        runs = self._runs(photo.tolist())
        return join([pyramid.crop(photo[run] - start, where[run], pixels, span) for start, pyramid, run in runs])

    def take(self, photos: list[int], quarter_turns: int = 0) -> "PyramidList":
        """Some of the photos, by ascending numbers, turned anticlockwise. They are numbered anew."""
        pyramids = []
        for start, pyramid, run in self._runs(photos):
            chosen = torch.stack([pyramid.photos[photo - start] for photo in photos[run]])
            pyramids.append(Pyramid(chosen.rot90(quarter_turns, (2, 3)).contiguous(), pyramid.dtype))
        return PyramidList(pyramids)

    def split(self, found: Detections) -> list[Detections]:
        """Each pyramid's share of detections that are in the order of the photos, numbered within that pyramid."""
        photos = found.photo.tolist()
        bounds = itertools.pairwise(bisect.bisect_left(photos, start) for start in self.starts)
        shares = (found[first:last] for first, last in bounds)
        return [replace(share, photo=share.photo - start) for start, share in zip(self.starts, shares, strict=False)]

    def _runs(self, photos: list[int]) -> Iterator[tuple[int, Pyramid, slice]]:
        """For ascending numbers: each pyramid that holds some, after its first photo's number, and which they are."""
        for (start, pyramid), stop in zip(self, self.starts[1:], strict=True):
            first = bisect.bisect_left(photos, start)
            last = bisect.bisect_left(photos, stop)
            if first < last:
                yield start, pyramid, slice(first, last)
