"""Reading an ONNX file, and making sure that it is safe to hand to onnxruntime."""

import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType
from typing import Any

from vvtorch.errors import ModelError

LARGEST_FILE = 1 << 30
"""Four times InsightFace's largest network."""
TRIAL_SECONDS = 30
"""Of processor time, to load a network and describe one face. A ResNet-100 needs about 3."""
TRIAL_MEMORY = 1 << 30
"""For the same, besides four copies of the weights."""

_FLOATS = {1: "float32", 10: "float16"}
"""ONNX's numbers for the types of pixels that we can give."""
_FIRST_NODES = 8
"""InsightFace looks this far into a graph for scaling of its own."""


def extra(module: str, name: str) -> ModuleType:
    """Import a module that comes with the extra of that `name`, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise ModelError(f"this needs {module}; install it with: pip install 'vvtorch[{name}]'") from None


def read_graph(path: Path) -> bytes:
    """An ONNX file as one string of bytes, with any weights that it keeps in a file beside it.

    Raises:
        ModelError: the file is too large, damaged, or not ONNX. The message does not name it.
    """
    onnx = extra("onnx", "onnx")
    if path.stat().st_size > LARGEST_FILE:
        raise ModelError(f"it is larger than the limit of {LARGEST_FILE >> 20} MB")
    data = path.read_bytes()
    model = _parse(data)
    outside = [tensor for tensor in model.graph.initializer if tensor.data_location == onnx.TensorProto.EXTERNAL]
    if not outside:
        return data
    room = LARGEST_FILE - len(data)
    try:
        for tensor in outside:
            where = onnx.external_data_helper.ExternalDataInfo(tensor)
            room -= where.length or (path.parent / where.location).stat().st_size
            if room < 0:
                raise ModelError(f"its weights are larger than the limit of {LARGEST_FILE >> 20} MB")
        # This refuses links, and any place outside the file's folder.
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise ModelError(f"the weights that it keeps in another file cannot be read ({gist(error)})") from None
    return model.SerializeToString()


class Signature:
    """How a graph wants its faces. Making one raises `ModelError` unless the graph takes a batch of square crops.

    Attributes:
        name: of the input.
        dtype: of its pixels, as NumPy names it.
        batch: the number of faces that it must be given at once, or None for any.
        pixels: the side of a crop. A graph that takes any size is given the usual 112.
        channels_last: whether it takes (N, H, W, 3), as networks from TensorFlow do.
        scales_pixels: whether it starts by shifting and scaling pixels, as InsightFace's networks from MXNet do.
    """

    def __init__(self, data: bytes) -> None:
        graph = _parse(data).graph
        weights = {tensor.name for tensor in graph.initializer}
        inputs = [value for value in graph.input if value.name not in weights]
        if len(inputs) != 1:
            raise ModelError(f"not a face network: it has {len(inputs)} inputs; expected one")
        if any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
            raise ModelError("not a face network: it has loops or branches")

        tensor = inputs[0].type.tensor_type
        sizes = [axis.dim_value if axis.dim_value > 0 else None for axis in tensor.shape.dim]
        self.channels_last = sizes[-1:] == [3]
        sides = sizes[1:3] if self.channels_last else sizes[2:]
        rgb = len(sizes) == 4 and (self.channels_last or sizes[1] == 3)
        if not rgb or sides[0] != sides[1] or not 32 <= (sides[0] or 112) <= 512 or (sizes[0] or 1) > 256:
            shape = tuple(size or "any" for size in sizes[:8])
            raise ModelError(f"not a face network: its input has shape {shape}; expected about (N, 3, 112, 112)")
        if tensor.elem_type not in _FLOATS:
            raise ModelError("not a face network: its input is not float32 or float16")

        self.name: str = inputs[0].name
        self.dtype = _FLOATS[tensor.elem_type]
        self.batch: int | None = sizes[0]
        self.pixels: int = sides[0] or 112
        first = [node for node in graph.node[:_FIRST_NODES] if node.op_type not in ("Identity", "Constant")]
        self.scales_pixels = [node.op_type for node in first[:2]] == ["Sub", "Mul"]

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the smallest batch that the graph takes."""
        crop = (self.pixels, self.pixels, 3) if self.channels_last else (3, self.pixels, self.pixels)
        return self.batch or 1, *crop


def try_out(data: bytes, signature: Signature) -> int:
    """Run a graph on one batch in a process of its own, under `TRIAL_SECONDS` and `TRIAL_MEMORY`.

    A graph is a program: a few bytes can ask for all memory, or crash the runtime. Here that only ends the trial.

    Returns:
        The length of the embedding that it gives a face.

    Raises:
        ModelError: the trial failed, or gave no embedding.
    """
    extra("onnxruntime", "onnx")
    limits = (TRIAL_SECONDS, TRIAL_MEMORY + 4 * len(data))
    script = Path(__file__).with_name("onnx_trial.py")
    command = [sys.executable, "-P", str(script), signature.dtype, *map(str, (*limits, *signature.shape))]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Each of its threads would count towards the memory.
    too_slow = ModelError(f"it crashed, or took more than {TRIAL_SECONDS} s to describe one face")
    # In an empty folder, a graph that still refers to another file cannot find one by chance.
    with tempfile.TemporaryDirectory() as empty:
        try:
            trial = subprocess.run(
                command, input=data, capture_output=True, cwd=empty, env=environment, timeout=4 * TRIAL_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise too_slow from None
    answer = trial.stdout.decode(errors="replace")
    if not answer:
        raise too_slow
    if trial.returncode:
        raise ModelError(gist(answer))
    return int(answer)


def _parse(data: bytes) -> Any:
    onnx = extra("onnx", "onnx")
    try:
        model = onnx.ModelProto.FromString(data)
    except extra("google.protobuf.message", "onnx").DecodeError:
        model = None
    if model is None or not model.graph.node:
        raise ModelError("not an ONNX file, or damaged")
    return model


def gist(message: object) -> str:
    """A library's message, which may quote the file, as one short printable line."""
    line = " ".join(str(message).split())[:240]
    return "".join(letter if letter.isprintable() else "?" for letter in line)
