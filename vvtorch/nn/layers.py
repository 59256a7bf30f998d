"""What the three small convolutional nets are built from."""

import torch.nn.functional as F
from torch import Tensor, nn


class Residual(nn.Module):
    """x + conv(x), rectified."""

    def __init__(self, channels: int, kernel: int = 3) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, kernel, padding=kernel // 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(x).add_(x).relu_()


class Dense(nn.Conv2d):
    """A convolution whose kernel covers its whole input. As a matrix product it is several times faster."""

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.movedim(1, 3).flatten(1), self.weight.movedim(1, 3).flatten(1), self.bias)[..., None, None]


def channels_last(x: Tensor) -> Tensor:
    """One-channel (B, 1, H, W) with strides that make a convolution answer channels-last, its fast layout."""
    return x.view(x.shape[0], *x.shape[2:], 1).permute(0, 3, 1, 2)
