"""A recognizer as a program that runs without vvtorch: from `torch.export`, or as an ONNX file.

Either takes the fields of a batch of `Faces` by name, for any number of faces, and gives their vectors.
"""

import os

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from vvtorch import frames
from vvtorch.faces import Faces
from vvtorch.model import Model
from vvtorch.recognition import Recognizer

_EXAMPLE_FACES = 2
"""The fewest that a tracer does not take for a constant."""


class _Describer(nn.Module):
    """`describe` as the `forward` of plain tensors."""

    def __init__(self, recognizer: Recognizer) -> None:
        super().__init__()
        self.recognizer = recognizer

    def forward(
        self,
        image: Tensor,
        valid: Tensor,
        landmarks: Tensor,
        pose: Tensor,
        confidence: Tensor,
        hidden: Tensor,
        size: Tensor,
        uncertainty: Tensor,
    ) -> Tensor:
        return self.recognizer.describe(Faces(image, valid, landmarks, pose, confidence, hidden, size, uncertainty))


def to_program(model: Model) -> ExportedProgram:
    """Trace a model's recognizer.

    Args:
        model: Its recognizer must be written in torch, with no branch on the data, as the default is.

    Returns:
        A program for `torch.export.save`. `program.module()(**vars(faces))` is `recognizer.describe(faces)`.
    """
    example = vars(_blank_faces(model))
    batch = {name: {0: Dim.DYNAMIC} for name in example}
    with torch.no_grad():
        return torch.export.export(_Describer(model.recognizer).eval(), (), example, dynamic_shapes=batch)


def to_onnx(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a model's recognizer as one ONNX file, whose output is `vector`. This needs the `export` extra.

    Args:
        model: As for `to_program`.
        path: The file to write.
    """
    torch.onnx.export(to_program(model), f=path, output_names=["vector"], external_data=False, verbose=False)


def _blank_faces(model: Model) -> Faces:
    """Faces of the shapes that the recognizer takes."""
    pixels, _ = model.recognizer.crop
    channels = 3 if model.recognizer.colour else 1
    image = torch.zeros(_EXAMPLE_FACES, channels, pixels, pixels, device=model.device, dtype=model.dtype)
    landmarks = image.new_zeros(_EXAMPLE_FACES, frames.POINTS, 3)
    faces = Faces(image, image[:, :1].bool(), landmarks, image.new_zeros(_EXAMPLE_FACES, 2))
    return faces.map(torch.Tensor.contiguous)
