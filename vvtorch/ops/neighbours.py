"""What a flow can learn from its neighbours, where a window's own gradients mislead it or say nothing.

Flows here are (B, 2, h, w), in the units of `sample_grid`.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.ops.resample import resample
from vvtorch.ops.sample import identity_grid, sample_grid

_FILL_REACH = 6.0
"""The σ, in cells, over which flat regions take the flow of textured ones."""
_COST_WINDOW = 1.0
"""The σ over which a candidate's mismatch is summed. It is small, to stay on one side of a boundary."""
_LIGHT_WINDOW = 4.0
"""A mismatch that is steady over this σ is put down to the light."""
_SOFTNESS = 0.2
"""A candidate counts for 1/e of the best if it costs this share more. The choice is soft, so it has a gradient."""
_NOISE = 0.5
"""Costs below this share of the mean are told apart no further."""


def fill(flow: Tensor, texture: Tensor) -> Tensor:
    """Move the flow towards that of textured regions nearby, as far as its `texture` (B, 1, h, w) is short of 1."""
    height, width = flow.shape[-2:]
    coarse = -(-height // 4), -(-width // 4)
    weighted, weight = resample(torch.cat([flow * texture, texture], 1), coarse, _FILL_REACH).split([2, 1], 1)
    return resample(weighted / weight, (height, width), 0).lerp(flow, texture)


def propagate(flow: Tensor, reference: Tensor, image: Tensor, trust: Tensor, reach: int) -> Tensor:
    """Let each cell take the flow of a neighbour, if that matches the images better. This sharpens motion boundaries.

    Args:
        flow: (B, 2, h, w).
        reference: (B, C, h, w).
        image: (B, C, h, w).
        trust: (B, 1, h, w), how far each of the reference's pixels counts.
        reach: How many cells away the four neighbours are.
    """
    size = height, width = flow.shape[-2], flow.shape[-1]
    padded = F.pad(flow, (reach,) * 4, mode="replicate")
    corners = (reach, reach), (0, reach), (2 * reach, reach), (reach, 0), (reach, 2 * reach)
    candidates = torch.stack([padded[..., top : top + height, left : left + width] for top, left in corners], 2)

    points = candidates + identity_grid(height, width, flow)[:, None]
    seen = sample_grid(image, points.flatten(2, 3)).unflatten(2, (len(corners), height))
    mismatch = (seen - reference[:, :, None]) * trust[:, None]
    mismatch = mismatch - resample(mismatch[:, :, :1], size, _LIGHT_WINDOW)
    cost = resample(mismatch.abs().sum(1), size, _COST_WINDOW)
    least = cost.amin(1, keepdim=True)
    unit = _SOFTNESS * (least + _NOISE * cost[:, :1].mean((2, 3), keepdim=True) + 1e-6)
    # The floor keeps weights from going subnormal, which is slow.
    odds = ((least - cost) / unit).clamp_min(-20).exp()
    return (candidates * odds[:, None]).sum(2) / odds.sum(1, keepdim=True)
