"""Keeping one of several frames that show the same face."""

import torch
from torch import Tensor

from vvtorch.faces import Detections
from vvtorch.ops.chunking import chunk_size, chunks, join

_PAIRS = 1 << 20
"""How many pairs of frames a CPU compares at once."""
_REACH, _RATIO = 0.5, 4.0
"""Two finished detections are one face if they are this close. A part of a face, found as a whole one, is too."""


def repeats(photo: Tensor, where: Tensor, reach: float, ratio: float) -> Tensor:
    """Which frames repeat an earlier one in the same photo.

    Args:
        photo: (N,).
        where: (N, 4), the best first.
        reach: How near two centres must be, in sizes of the larger frame.
        ratio: By how large a factor their sizes may differ.

    Returns:
        (N,) booleans.
    """
    x, y, size, _ = where.detach().unbind(1)
    flags = []
    for rows in chunks(len(photo), chunk_size(len(photo), where.device, _PAIRS)):
        earlier = slice(rows.stop)
        distance = torch.hypot(x[rows, None] - x[earlier], y[rows, None] - y[earlier])
        larger = size[rows, None].maximum(size[earlier])
        smaller = size[rows, None].minimum(size[earlier])
        same = (photo[rows, None] == photo[earlier]) & (distance < reach * larger) & (larger < ratio * smaller)
        flags.append(same.tril(rows.start - 1).any(1))
    return join(flags)


def without_repeats(found: Detections) -> Detections:
    """The surest detection of each face, in the order of the photos, and largest first within each."""
    if len(found) < 2:
        return found
    where = found.frame.detach()
    order = found.confidence.argsort(descending=True, stable=True)
    order = order[~repeats(found.photo[order], where[order], _REACH, _RATIO)]
    order = order[where[order, 2].argsort(descending=True, stable=True)]
    return found[order[found.photo[order].argsort(stable=True)]]
