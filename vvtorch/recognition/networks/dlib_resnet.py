"""The architecture of dlib's face network, `dlib_face_recognition_resnet_model_v1`, in torch."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch.parts import Part

PIXELS = 150
FEATURES = 128
_STAGES = ((32, 3), (64, 4), (128, 3), (256, 3), (256, 1))
"""Each stage's channels and blocks. Every stage but the first starts by halving the size."""


class Block(nn.Module):
    """Two 3×3 convolutions and a shortcut. dlib's affine layers are folded into the convolutions."""

    def __init__(self, inputs: int, outputs: int, halves: bool) -> None:
        super().__init__()
        self.halves = halves
        # dlib pads a convolution only where its stride is 1.
        self.first = nn.Conv2d(inputs, outputs, 3, stride=2 if halves else 1, padding=0 if halves else 1)
        self.second = nn.Conv2d(outputs, outputs, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        residual = self.second(self.first(features).relu_())
        if not self.halves:
            return residual.add_(features).relu_()
        # The branches now differ in shape. dlib adds them as if each went on in zeros.
        shortcut = F.avg_pool2d(features, 2)
        more_pixels = shortcut.shape[-1] - residual.shape[-1]
        more_channels = residual.shape[1] - shortcut.shape[1]
        residual = F.pad(residual, (0, more_pixels, 0, more_pixels))
        shortcut = F.pad(shortcut, (0, 0, 0, 0, 0, more_channels))
        return (residual + shortcut).relu_()


class DlibResNet(Part):
    """dlib's 29-layer ResNet: batched, differentiable, and on any device. `read_dlib` gives it its weights."""

    mean: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(3, 1, 1))
        channels = _STAGES[0][0]
        self.stem = nn.Conv2d(3, channels, 7, stride=2)
        self.blocks = nn.Sequential()
        for stage, (outputs, count) in enumerate(_STAGES):
            for index in range(count):
                self.blocks.append(Block(channels, outputs, halves=stage > 0 and index == 0))
                channels = outputs
        self.head = nn.Linear(channels, FEATURES, bias=False)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, crops: Tensor) -> Tensor:
        """Describe aligned faces, as dlib's `compute_face_descriptor` does.

        Args:
            crops: (N, 3, 150, 150), RGB from 0 to 255.

        Returns:
            (N, 128), not of unit length.
        """
        centred = ((crops - self.mean) / 256).contiguous(memory_format=torch.channels_last)
        # Pooling and the rectifier commute, and in this order the rectifier has a quarter of the work.
        features = F.max_pool2d(self.stem(centred), 3, stride=2).relu()
        return self.head(self.blocks(features).mean((2, 3)))

    def layers(self) -> Iterator[nn.Conv2d | nn.Linear | str]:
        """The layers in the order of dlib's file. Those with no weights are given by dlib's name for them."""
        yield from (self.stem, "relu", "max_pool")
        for block in self.blocks:
            assert isinstance(block, Block)
            yield from (block.first, "relu", block.second)
            if block.halves:
                yield "avg_pool"
            yield from ("add_prev", "relu")
        yield from ("avg_pool", self.head)
