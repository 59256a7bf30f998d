"""Decoding any number of photos, a bounded batch at a time."""

import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch

from vvtorch.data.images import Photo, Picture, decode_pages
from vvtorch.errors import UnreadableError
from vvtorch.ops.chunking import chunk_size

_BATCH_PIXELS = 8_000_000
"""How many pixels make a batch on a CPU."""
_SMALLEST = 125_000
"""However small a photo is, it counts as this many pixels, for the memory that its face takes."""
_MOST_THREADS = 8


class Decoded(NamedTuple):
    """One page of one photo."""

    place: int
    """The photo's place in the input."""
    photo: Photo
    picture: Picture | UnreadableError


def batch_pixels(device: torch.device) -> int:
    """How many pixels make a batch on that device."""
    return chunk_size(1, device, _BATCH_PIXELS)


def counted_pixels(height: int, width: int) -> int:
    """How much of a batch a picture takes."""
    return max(_SMALLEST, height * width)


def decoded(
    photos: Iterable[Photo], device: torch.device, *, colour: bool, pages: bool = True
) -> Iterator[list[Decoded]]:
    """Decode photos in order. The next batch's files are decoded on other threads while one batch is in use.

    Args:
        photos: Any iterable. It is read on the caller's thread, and pixels are copied before it is read further.
        device: Where the batches will go, which sets their size.
        colour: Whether to decode to RGB, or to grey.
        pages: Whether to give every page of a file, or only its first.

    Yields:
        Batches of pages. A page that cannot be read carries its error, and raises nothing.
    """
    budget = batch_pixels(device)
    threads = max(1, min(torch.get_num_threads() // 2, _MOST_THREADS))
    unread = enumerate(photos)
    waiting: deque[_Reader] = deque()

    def top_up() -> None:
        """Take a batch's worth of photos from the caller."""
        held = 0
        while held < budget and len(waiting) <= budget // _SMALLEST and (item := next(unread, None)):
            reader = _Reader(*item, colour=colour, pages=pages)
            if not isinstance(reader.photo, str | os.PathLike):
                held += _pixels(reader.start())
            waiting.append(reader)

    def next_batch() -> list[Decoded]:
        batch: list[Decoded] = []
        pixels = 0
        while waiting and pixels < budget:
            reader = waiting[0]
            if threads > 1 and not reader.started:
                list(pool.map(_Reader.start, itertools.islice(waiting, threads)))
            if (picture := reader.take()) is None:
                waiting.popleft()
                continue
            batch.append(Decoded(reader.place, reader.photo, picture))
            pixels += _pixels(picture)
        return batch

    with ThreadPoolExecutor(threads + 1) as pool:
        top_up()
        batch = next_batch()
        while batch:
            top_up()
            ahead = pool.submit(next_batch) if waiting else None
            yield batch
            batch = ahead.result() if ahead else []
            if not batch:  # What was waiting had no pages left, but the caller may have more photos.
                top_up()
                batch = next_batch()


class _Reader:
    """The pages of one photo. The first can be decoded ahead of its turn."""

    def __init__(self, place: int, photo: Photo, *, colour: bool, pages: bool) -> None:
        self.place = place
        self.photo = photo
        self.started = False
        self._pages = itertools.islice(decode_pages(photo, colour=colour), None if pages else 1)
        self._first: Picture | UnreadableError | None = None

    def start(self) -> Picture | UnreadableError | None:
        """Decode the first page, if that is still to do."""
        if not self.started:
            self.started = True
            self._first = next(self._pages)
        return self._first

    def take(self) -> Picture | UnreadableError | None:
        """The next page, or None after the last."""
        first, self._first = self.start(), None
        return first if first is not None else next(self._pages, None)


def _pixels(picture: Picture | UnreadableError | None) -> int:
    return counted_pixels(*picture.image.size) if isinstance(picture, Picture) else _SMALLEST
