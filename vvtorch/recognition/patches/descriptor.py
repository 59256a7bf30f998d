"""A small convolutional net that describes each patch of one half of a shape-free texture."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch.nn.layers import Residual, channels_last
from vvtorch.parts import Part
from vvtorch.recognition.patches.halves import HEIGHT, PATCHES, WIDTH
from vvtorch.recognition.patches.whitened import GaborEnergy

_STEP = 4
"""The stride of the first layer."""
_PLACE_GAIN = 5
"""The map of places is multiplied by this, so that it is learnt that much faster."""


class Descriptor(Part):
    """Its body is shared by all patches, so each person gives it 60 local appearances to learn from.

    Args:
        widths: The channels at a quarter and at an eighth of the texture's resolution.
        blocks: The residual blocks at each of those, and then those that see only their own patch.
        features: The length of a patch's vector.
    """

    def __init__(
        self, widths: Sequence[int] = (64, 128), blocks: Sequence[int] = (1, 2, 1), features: int = 32
    ) -> None:
        super().__init__()
        narrow, wide = widths
        self.features = features
        self.stem = nn.Conv2d(1, narrow, 2 * _STEP, _STEP, _STEP // 2)
        self.from_gabor = nn.Conv2d(GaborEnergy.CHANNELS, narrow, 1)
        self.unseen = nn.Parameter(torch.zeros(narrow, 1, 1))
        self.place = nn.Parameter(torch.zeros(1, narrow, HEIGHT // _STEP, WIDTH // _STEP))
        self.body = nn.Sequential(
            *(Residual(narrow) for _ in range(blocks[0])),
            nn.Conv2d(narrow, wide, 3, stride=2, padding=1),
            nn.ReLU(inplace=True),
            *(Residual(wide) for _ in range(blocks[1])),
            *(Residual(wide, kernel=1) for _ in range(blocks[2])),
        )
        # Each patch's head is the shared one plus its own, which starts at zero.
        self.shared_head = nn.Parameter(torch.randn(wide, features) / (3 * wide) ** 0.5)
        self.own_heads = nn.Parameter(torch.zeros(PATCHES, wide, features))
        self.offsets = nn.Parameter(torch.zeros(PATCHES, 1, features))
        self.trust = nn.Linear(wide, 1)
        nn.init.zeros_(self.trust.weight)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, halves: Tensor, energy: Tensor, seen: Tensor, kept: Tensor) -> tuple[Tensor, Tensor]:
        """Describe the patches of half faces.

        Args:
            halves: (N, 1, HEIGHT, WIDTH).
            energy: Their `GaborEnergy`, which a first layer would need many channels to make.
            seen: How well each point was seen, at half their size.
            kept: (PATCHES,), the places of the patches.

        Returns:
            Vectors (N, PATCHES, features), and how far to trust each (N, PATCHES), from 0 to 1.
        """
        energy = energy.contiguous(memory_format=torch.channels_last)
        edges = self.stem(channels_last(halves)).add_(self.from_gabor(energy))
        # Hidden surface is blanked, and the net is told how squarely the rest was seen, and where it is.
        seen = channels_last(F.avg_pool2d(seen, 2)).to(edges.dtype)
        placed = edges * (2 * seen).clamp_max(1) + (_PLACE_GAIN * self.place).to(edges.dtype)
        maps = self.body(placed.addcmul_(seen, self.unseen.to(edges.dtype)).relu_())
        patches = maps.permute(2, 3, 0, 1).flatten(0, 1).index_select(0, kept)
        vectors = torch.baddbmm(self.offsets, patches, self.shared_head + self.own_heads)
        trust = self.trust(patches)[..., 0].to(halves.dtype).sigmoid()
        return vectors.to(halves.dtype).transpose(0, 1), trust.T
