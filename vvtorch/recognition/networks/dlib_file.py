"""Reading `dlib_face_recognition_resnet_model_v1.dat`, with no dlib.

The file is dlib's C++ serialization, which has no index and does not say how layers are joined. So the reader walks
the one architecture that it knows, and checks that the file holds each layer in turn. Every size comes from that
architecture and none from the file, which therefore cannot ask for memory or time.
"""

import math
import os
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from vvtorch.errors import ModelError
from vvtorch.recognition.networks.dlib_resnet import PIXELS, DlibResNet

LARGEST_FILE = 32 << 20
"""The published file has 22 MB, nearly all of them weights."""

_INPUT = b"\x01\x15input_rgb_image_sized"
_LONGEST_HEADER = 1024
"""Before the input layer come the loss's settings and a version number for each layer: 290 bytes."""
_POOL_SETTINGS = 6
"""A pooling layer's size, stride and padding, each down and across."""
_LEARNING_RATES = 4
"""Multipliers of the learning rate and the weight decay, for weights and for biases. Only training uses them."""


def read_dlib(path: str | os.PathLike[str]) -> DlibResNet:
    """Read dlib's face network.

    Args:
        path: `dlib_face_recognition_resnet_model_v1.dat`, as its author publishes it, unpacked.

    Returns:
        The network, on the CPU and in evaluation mode.

    Raises:
        ModelError: the file is missing, damaged, or holds something else.
    """
    try:
        with Path(path).open("rb") as file:
            data = file.read(LARGEST_FILE)
    except OSError as error:
        raise ModelError(f"{path}: cannot be read ({error.strerror})") from None
    if data.startswith(b"BZh"):
        raise ModelError(f"{path}: it is compressed; unpack it with bunzip2")
    try:
        return _network(_Stream(data))
    except _Mismatch as error:
        raise ModelError(f"{path}: not dlib's face recognition network, or damaged ({error})") from None


class _Mismatch(Exception):
    """The bytes are not what the architecture calls for."""


class _Stream:
    """dlib's serialized values, one after another."""

    def __init__(self, data: bytes) -> None:
        self.data = memoryview(data)
        self.position = 0

    def take(self, count: int) -> memoryview:
        end = self.position + count
        if end > len(self.data):
            raise _Mismatch("it ends too soon")
        taken = self.data[self.position : end]
        self.position = end
        return taken

    def require(self, holds: bool, expected: str) -> None:
        if not holds:
            raise _Mismatch(f"expected {expected} before byte {self.position}")

    def integer(self) -> int:
        """A byte that holds the sign and the length, and then the magnitude, lowest byte first."""
        control = self.take(1)[0]
        negative, length = divmod(control, 0x80)
        self.require(1 <= length <= 8, "a number")
        magnitude = int.from_bytes(self.take(length), "little")
        return -magnitude if negative else magnitude

    def integers(self, count: int) -> tuple[int, ...]:
        return tuple(self.integer() for _ in range(count))

    def reals(self, count: int) -> list[float]:
        """Each is a mantissa and a power of two."""
        pairs = [self.integers(2) for _ in range(count)]
        self.require(all(abs(exponent) < 256 for _, exponent in pairs), "finite numbers")
        return [math.ldexp(mantissa, exponent) for mantissa, exponent in pairs]

    def name(self, *expected: str) -> str:
        """A layer's name, which ends in the version of its layout."""
        length = self.integer()
        self.require(0 < length < 64, f"the layer {expected[0]}")
        name = bytes(self.take(length)).decode("latin-1")
        self.require(name in expected, f"the layer {expected[0]}")
        return name

    def shape(self, version: int, count: int) -> None:
        """The four sizes of a tensor, or of a view of one, that has `count` numbers."""
        self.require(self.integer() == version, "a tensor")
        self.require(math.prod(self.integers(4)) == count, f"a tensor of {count} numbers")

    def tensor(self, count: int) -> Tensor:
        self.shape(2, count)
        values = np.frombuffer(self.take(4 * count), "<f4").astype(np.float32)
        return torch.from_numpy(values)

    def views(self, *counts: int) -> None:
        """How a layer splits its one tensor into weights and biases."""
        for count in counts:
            self.shape(1, count)

    def end_layer(self, first: bool = False) -> None:
        """Three flags, and the three buffers of training, which are empty in a network that was cleaned to be saved."""
        self.require(set(self.take(3)) <= set(b"01"), "three flags")
        for _ in range(3):
            self.tensor(0)
        if first:
            self.integer()  # How many samples each input makes.


@torch.no_grad()
def _network(stream: _Stream) -> DlibResNet:
    mean = _input_layer(stream)
    # Built with no values, as drawing 5.6 million random ones takes longer than reading the file.
    with torch.device("meta"):
        network = DlibResNet()
    network.to_empty(device="cpu")
    network.mean.copy_(mean)
    for layer in network.layers():
        if isinstance(layer, nn.Conv2d):
            _convolution(stream, layer, first=layer is network.stem)
        elif isinstance(layer, nn.Linear):
            _linear(stream, layer)
        else:
            _weightless(stream, layer)
    stream.require(stream.position == len(stream.data), "the end of the file")

    # The file has no checksum. Most damage to its numbers shows in what they make of a grey crop.
    length = network(torch.full((1, 3, PIXELS, PIXELS), 128.0, device="cpu")).norm()
    if not 0.1 < length < 10:
        raise _Mismatch("its weights give no usable output")
    return network.eval()


def _input_layer(stream: _Stream) -> Tensor:
    """(3, 1, 1): the mean colour that the network takes from each crop."""
    stream.integer()
    stream.name("loss_metric_2", "loss_metric_")
    start = bytes(stream.data[:_LONGEST_HEADER]).find(_INPUT)
    stream.require(start > 0, "an input of RGB images")
    stream.position = start + len(_INPUT)
    mean = stream.reals(3)
    stream.require(all(0 <= value <= 255 for value in mean), "a mean colour")
    stream.require(stream.integers(2) == (PIXELS, PIXELS), f"an input of {PIXELS}×{PIXELS}")
    return torch.tensor(mean, device="cpu").view(3, 1, 1)


def _convolution(stream: _Stream, layer: nn.Conv2d, first: bool) -> None:
    """A convolution, and the scale and shift that follow it, folded into one."""
    assert layer.bias is not None
    sizes = [layer.weight.numel(), layer.out_channels]
    stream.name("con_4")
    weight, bias = stream.tensor(sum(sizes)).split(sizes)
    geometry = (layer.out_channels, *layer.kernel_size, *layer.stride, *layer.padding)
    stream.require(stream.integers(len(geometry)) == geometry, "another convolution")
    stream.views(*sizes)
    stream.reals(_LEARNING_RATES)
    stream.end_layer(first)

    stream.name("affine_")
    scale, shift = stream.tensor(2 * layer.out_channels).chunk(2)
    stream.views(layer.out_channels, layer.out_channels)
    stream.require(stream.integer() == 0, "a scale for each channel")
    stream.end_layer()

    layer.weight.copy_(weight.view(layer.weight.shape) * scale.view(-1, 1, 1, 1))
    layer.bias.copy_(bias * scale + shift)
    stream.require(bool((layer.weight.sum() + layer.bias.sum()).isfinite()), "finite weights")


def _linear(stream: _Stream, layer: nn.Linear) -> None:
    stream.name("fc_2")
    stream.require(stream.integers(2) == layer.weight.shape, f"{layer.out_features} outputs")
    layer.weight.copy_(stream.tensor(layer.weight.numel()).view(layer.in_features, -1).T)
    stream.views(layer.weight.numel(), 0)
    stream.require(stream.integer() == 1, "no bias")
    stream.reals(_LEARNING_RATES)
    stream.end_layer()


def _weightless(stream: _Stream, kind: str) -> None:
    if kind.endswith("pool"):
        stream.name(f"{kind}_2")
        stream.integers(_POOL_SETTINGS)
    else:
        stream.name(f"{kind}_")
    stream.end_layer()
