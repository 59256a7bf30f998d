"""A short description of how a face was lit, which says little of whose it is."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch.nn.prior import POSE_TERMS
from vvtorch.recognition.descriptor import HEIGHT, WIDTH


class Lighting(nn.Module):
    """A linear map from coarse shading and pose. Strangers photographed alike have a high cosine in it."""

    FEATURES, _STEP = 64, 4

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(2 * HEIGHT * WIDTH // self._STEP**2 + POSE_TERMS, self.FEATURES))

    def inputs(self, halves: Tensor, pose: Tensor) -> Tensor:
        """(N, D + POSE_TERMS), from both halves (N, 2, 1, H, W) of faces, and the terms of their `pose`."""
        return torch.cat([F.avg_pool2d(halves[:, :, 0], self._STEP).flatten(1), pose], 1)

    def forward(self, halves: Tensor, pose: Tensor) -> Tensor:
        """Unit vectors (N, FEATURES)."""
        return F.normalize((self.inputs(halves, pose) @ self.weight).to(halves.dtype), dim=1)
