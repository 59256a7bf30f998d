"""What every synthesizer offers."""

import torch
from torch import Tensor, nn

from vvtorch.faces import Faces


class Synthesizer(nn.Module):
    """One view of each person in, virtual views out."""

    def forward(self, faces: Faces, poses: Tensor) -> Faces:
        """Each of N faces at each of `poses` (V, 2), yaw and pitch in degrees. Fields lead with (N, V)."""
        raise NotImplementedError


def pose_grid(yaw: float = 30.0, pitch: float = 15.0, columns: int = 5, rows: int = 3) -> Tensor:
    """(rows × columns, 2): poses as a sheet shows them, each looking away from its middle."""
    return torch.cartesian_prod(torch.linspace(pitch, -pitch, rows), torch.linspace(yaw, -yaw, columns)).flip(1)
