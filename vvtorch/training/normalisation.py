"""Batch normalisation that a network has only while it trains."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

M = TypeVar("M", bound=nn.Module)


class _Normalised(nn.Module):
    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.norm = nn.BatchNorm2d(conv.out_channels, momentum=0.02, device=conv.weight.device)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))


@contextlib.contextmanager
def batch_normalised(net: nn.Module) -> Iterator[None]:
    """Put a batch normalisation after each `Conv2d` of an untrained net, and fold it into that layer afterwards."""
    _replace(net, nn.Conv2d, _Normalised)
    net.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    yield
    net.eval()
    _replace(net, _Normalised, lambda layer: fuse_conv_bn_eval(layer.conv, layer.norm))


def _replace(net: nn.Module, kind: type[M], replacement: Callable[[M], nn.Module]) -> None:
    for name, child in net.named_children():
        if isinstance(child, kind):
            setattr(net, name, replacement(child))
        else:
            _replace(child, kind, replacement)
