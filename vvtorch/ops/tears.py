"""Where a flow tears: telling the edge of a moving object from a surface that stretches.

Both pull neighbouring pixels apart. A zoom does so to a whole neighbourhood, and an edge only to a narrow band. So the
distance at which two neighbours land is compared with its morphological opening, which is the same signal with its
narrow peaks cut off. A steady zoom, a ramp and a crease are their own openings, and never tear.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

_SHARP = 2.25
"""A peak one or two pixels wide tears at this many times its surroundings. A gap of one pixel is still bridged."""
_SOFT = 6.0
"""So does one up to eight wide at this many times, such as an edge that an estimated flow has blurred."""


def untorn(landing: Tensor) -> Tensor:
    """Whether each cell of four pixels holds together.

    Args:
        landing: (2, B, H, W), the x and y at which each pixel lands, or NaN where that is unknown.

    Returns:
        (B, H − 1, W − 1), boolean.
    """
    along = _excess(landing, -1)
    down = _excess(landing, -2)
    excess = torch.maximum(along[:, :-1].maximum(along[:, 1:]), down[..., :-1].maximum(down[..., 1:]))
    return ~excess.relu_().bool()


def _excess(landing: Tensor, axis: int) -> Tensor:
    """Positive where the link between two neighbours along `axis` tears. Distances are squared throughout."""
    x, y = landing.diff(dim=axis)
    # An unknown pixel's links say nothing against those beside them.
    stretch = (x * x).addcmul_(y, y).nan_to_num_(torch.inf).clamp_min_(1)
    allowed = torch.full_like(stretch, torch.inf)
    for width, ratio in ((3, _SHARP), (9, _SOFT)):
        if stretch.shape[axis] >= width:
            allowed = allowed.minimum(_opening(stretch, width, axis).mul_(ratio**2))
    return stretch - allowed


def _opening(values: Tensor, width: int, axis: int) -> Tensor:
    """For positive values: the highest that any run of `width` through each place stays throughout."""
    floors = _running(torch.minimum, values, width, axis)
    margins = (width - 1, width - 1, 0, 0) if axis == -1 else (0, 0, width - 1, width - 1)
    return _running(torch.maximum, F.pad(floors, margins), width, axis)


def _running(pick: Callable[[Tensor, Tensor], Tensor], values: Tensor, width: int, axis: int) -> Tensor:
    """The least or greatest of each run of `width` values, by doubling the run."""
    covered = 1
    while covered < width:
        step = min(covered, width - covered)
        length = values.shape[axis] - step
        values = pick(values.narrow(axis, 0, length), values.narrow(axis, step, length))
        covered += step
    return values
