"""Any embedding network as a recognizer."""

import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch.faces import Faces
from vvtorch.nn.alignment import eye_normalised
from vvtorch.ops.chunking import chunk_size, in_chunks
from vvtorch.recognition.base import Recognizer


class Embedding(Recognizer):
    """Scores the cosine of `net`'s outputs. It is given RGB crops (N, 3, pixels, pixels) in [0, 1], eye-normalised."""

    colour = True

    def __init__(self, net: nn.Module, pixels: int = 112, eyes: float = 36.0) -> None:
        super().__init__()
        self.net = net
        self.pixels = pixels
        self.eyes = eyes

    def describe(self, faces: Faces) -> Tensor:
        crops = eye_normalised(faces, self.pixels, self.eyes).image.expand(-1, 3, -1, -1)
        size = chunk_size(self.pixels**2, crops.device, 1 << 20)
        return in_chunks(lambda part: [F.normalize(self.net(part).flatten(1), dim=1)], size, crops)[0]
