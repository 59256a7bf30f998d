"""Any face network as a recognizer, given its crop and the scaling of its pixels."""

from collections.abc import Sequence
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch.faces import Faces
from vvtorch.ops.arguments import expect_choice
from vvtorch.ops.chunking import chunk_size
from vvtorch.ops.constants import literal
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.networks.crops import FRAMING, TEMPLATES, aligned

INPUTS: dict[str, dict[str, Any]] = {
    # insightface/model_zoo/arcface_onnx.py: RGB, (x − 127.5) / 127.5.
    "insightface": {"mean": 0.5, "std": 0.5},
    # OpenCV's objdetect/src/face_recognize.cpp: RGB from 0 to 255, as the graph scales them itself.
    "sface": {"mean": 0.0, "std": 1 / 255},
    # AdaFace's inference.py: BGR, (x / 255 − 0.5) / 0.5.
    "adaface": {"mean": 0.5, "std": 0.5, "order": "bgr"},
    # torchvision's convention.
    "imagenet": {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
}
"""How each family of networks wants its pixels, as arguments of `Network`."""

MIRRORED_YAW = 45.0
"""A probe that is turned further than this is also described in the mirror. Nearer the front that gains little."""
_CHUNK_PIXELS = 1 << 18
"""About a dozen crops at a time: enough to reuse a network's weights while they are in the cache."""


class Network(Recognizer):
    """Aligns each face by five points, and scores the cosine of `net`'s outputs.

    Enrolled faces, and probes that are turned far, get the mean of their own embedding and their mirror image's.

    Args:
        net: Takes (N, 3, pixels, pixels), and gives (N, D), or a tuple that starts with that.
        mean: Taken from pixels in [0, 1]: one number, or one for each of the network's channels.
        std: What they are then divided by, likewise.
        order: Of the network's channels, "rgb" or "bgr".
        template: "arcface" for the usual crop of InsightFace, SFace and AdaFace, or "dlib".
        pixels: The side of the crop.
    """

    colour = True

    framing: Tensor
    """(2, 5): how the crop departs from the template. It is zero until `fit_framing` sets it."""

    def __init__(
        self,
        net: nn.Module,
        *,
        mean: float | Sequence[float],
        std: float | Sequence[float],
        order: str = "rgb",
        template: str = "arcface",
        pixels: int = 112,
    ) -> None:
        super().__init__()
        expect_choice("order", order, ("rgb", "bgr"))
        expect_choice("template", template, tuple(TEMPLATES))
        if not 16 <= pixels <= 1024:
            raise ValueError(f"pixels is {pixels}; expected from 16 to 1024")
        self.net = net
        self.mean = _by_channel("mean", mean)
        self.std = _by_channel("std", std)
        if min(self.std) <= 0:
            raise ValueError(f"std is {std}; expected positive numbers")
        self.order = order
        self.template = template
        self.pixels = pixels
        self.crop = TEMPLATES[template].crop
        self.register_buffer("framing", torch.zeros(2, len(FRAMING)))

    @classmethod
    def for_dlib(cls, net: nn.Module) -> Self:
        """The recognizer for what `read_dlib` gives."""
        return cls(net, mean=0.0, std=1 / 255, template="dlib", pixels=150)

    def crops(self, faces: Faces, framing: Tensor | None = None) -> Tensor:
        """(N, 3, pixels, pixels): the RGB crops in [0, 1] of faces (N,), with this or another `framing`."""
        framing = self.framing if framing is None else framing
        return aligned(faces, TEMPLATES[self.template], self.pixels, framing).expand(-1, 3, -1, -1)

    def describe_crops(self, crops: Tensor) -> Tensor:
        """The unit vectors (N, D) of aligned RGB crops (N, 3, pixels, pixels) in [0, 1]."""
        ordered = crops.flip(1) if self.order == "bgr" else crops
        mean, std = literal(crops, (self.mean, self.std))[..., None, None]
        output = self.net((ordered - mean) / std)
        vectors = output[0] if isinstance(output, tuple | list) else output
        return F.normalize(vectors.flatten(1).to(crops.dtype), dim=1)

    def describe(self, faces: Faces) -> Tensor:
        return self._describe(faces, MIRRORED_YAW)

    def describe_enrolled(self, faces: Faces) -> Tensor:
        return self._describe(faces, 0.0)

    def _describe(self, faces: Faces, mirrored_yaw: float) -> Tensor:
        def describe(part: Faces) -> list[Tensor]:
            crops = self.crops(part)
            twice = (part.pose[:, 0].abs() >= mirrored_yaw).nonzero()[:, 0]
            vectors = self.describe_crops(torch.cat([crops, crops[twice].flip(-1)]))
            own, mirrored = vectors.split([len(crops), len(twice)])
            return [F.normalize(own.index_add(0, twice, mirrored), dim=1)]

        return faces.in_chunks(describe, chunk_size(self.pixels**2, faces.image.device, _CHUNK_PIXELS))[0]


def _by_channel(name: str, value: float | Sequence[float]) -> tuple[float, ...]:
    values = (value,) * 3 if isinstance(value, int | float) else tuple(value)
    if len(values) != 3:
        raise ValueError(f"{name} is {value}; expected one number, or three")
    return tuple(map(float, values))
