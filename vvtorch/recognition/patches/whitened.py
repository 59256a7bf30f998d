"""Fine detail: patches of filter responses, less what pose explains, whitened by how one person's photos vary."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch import ops
from vvtorch.nn.gabor import GaborBank
from vvtorch.nn.prior import POSE_TERMS
from vvtorch.recognition.patches.halves import HEIGHT, STRIDE, WIDTH


class GaborEnergy(nn.Module):
    """Square roots of Gabor magnitudes at two scales, each over its local mean. Small shifts barely change them."""

    CHANNELS, STEP = 12, 4

    def __init__(self) -> None:
        super().__init__()
        self.bank = GaborBank((4.5, 9.0), self.CHANNELS // 2, width=0.55, stride=self.STEP)

    def forward(self, halves: Tensor) -> Tensor:
        real, imaginary = torch.view_as_real(self.bank(halves))[:, 0].unbind(-1)
        energy = (real * real).addcmul_(imaginary, imaginary).add_(1e-8).sqrt().sqrt().unflatten(1, (2, -1))
        mean = energy.mean(2, keepdim=True)
        return (energy / (ops.blur(mean, 2.0) + 0.1 * mean.mean((3, 4), keepdim=True))).flatten(1, 2)


class Directions(nn.Module):
    """Gradients over their own length and its local mean. They keep the sign that magnitudes lose."""

    CHANNELS, STEP = 2, 2

    def forward(self, halves: Tensor) -> Tensor:
        x = F.pad(ops.blur(halves, 1.0, (HEIGHT // self.STEP, WIDTH // self.STEP)), (1, 1, 1, 1), mode="replicate")
        along = x[..., 1:-1, 2:] - x[..., 1:-1, :-2]
        down = x[..., 2:, 1:-1] - x[..., :-2, 1:-1]
        length = along.square().addcmul(down, down).add(1e-8).sqrt()
        return torch.cat([along, down], 1) / (length + ops.blur(length, 3.0) + 1e-2)


class WhitenedPatches(nn.Module):
    """One linear map for each of the `kept` patches, from its responses and the pose to `features` numbers."""

    index: Tensor

    def __init__(self, responses: GaborEnergy | Directions, kept: Tensor, features: int) -> None:
        super().__init__()
        self.responses = responses
        # Which responses make each patch: a square two strides wide, repeating the border at the edge.
        stride, height, width = (length // responses.STEP for length in (STRIDE, HEIGHT, WIDTH))
        columns = WIDTH // STRIDE
        reach = torch.arange(-stride, stride)
        y = (kept[:, None] // columns * stride + reach).clamp(0, height - 1)
        x = (kept[:, None] % columns * stride + reach).clamp(0, width - 1)
        self.register_buffer("index", (y[:, :, None] * width + x[:, None]).flatten(1), persistent=False)
        inputs = self.index.shape[1] * responses.CHANNELS + POSE_TERMS
        self.weight = nn.Parameter(torch.zeros(len(kept), inputs, features))

    def inputs(self, maps: Tensor, pose: Tensor) -> Tensor:
        """(K, D + POSE_TERMS, N): each patch's share of the `responses` (N, C, h, w), and the terms of their `pose`."""
        # With the batch last, gathering a patch copies whole runs.
        maps = maps.flatten(2).permute(2, 1, 0).contiguous()
        patches = maps.index_select(0, self.index.flatten()).unflatten(0, self.index.shape).flatten(1, 2)
        return torch.cat([patches, pose.T.expand(len(self.index), -1, -1)], 1)

    def whiten(self, maps: Tensor, pose: Tensor) -> Tensor:
        """Unit vectors (N, K, features), from `responses` that are at hand."""
        return F.normalize(self.inputs(maps, pose).mT.bmm(self.weight).to(pose.dtype), dim=-1).transpose(0, 1)

    def forward(self, halves: Tensor, pose: Tensor) -> Tensor:
        """The same from halves (N, 1, H, W)."""
        return self.whiten(self.responses(halves), pose)
