"""A small convolutional net that describes each patch of one half of a shape-free texture."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch.nn.layers import Residual, channels_last

HEIGHT, WIDTH, STRIDE = 96, 56, 8
"""A half runs from the texture's edge to a little past its middle, and has a patch every `STRIDE` pixels."""
LEARNT = 32
"""The length of a patch's vector."""


class Descriptor(nn.Module):
    """Its weights are shared by all patches, so 48 people give it thousands of local appearances to learn from."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, 16, 6, stride=2, padding=2)
        self.unseen = nn.Parameter(torch.zeros(16, 1, 1))
        self.body_in = nn.Conv2d(16, 32, 3, stride=2, padding=1)
        self.place = nn.Parameter(torch.zeros(1, 32, HEIGHT // 4, WIDTH // 4))
        self.body = nn.Sequential(
            Residual(32),
            nn.Conv2d(32, 96, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            # It sees 42 pixels. With more, every patch learns the same coarse summary of the whole face.
            Residual(96),
            Residual(96, kernel=1),
        )
        self.head = nn.Linear(96, LEARNT)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, halves: Tensor, seen: Tensor) -> Tensor:
        """Halves (N, 1, HEIGHT, WIDTH) and `seen` at half that size, to unit vectors (N, patches, LEARNT)."""
        # Hidden surface is blanked, and the net is told how squarely the rest was seen, and where it is.
        seen = channels_last(seen)
        edges = (self.stem(channels_last(halves)).relu_() * (2 * seen).clamp_max(1)).addcmul_(seen, self.unseen)
        patches = self.body(self.body_in(edges).add_(self.place, alpha=5).relu_())
        return F.normalize(self.head(patches.permute(0, 2, 3, 1).flatten(1, 2)).to(halves.dtype), dim=-1)
