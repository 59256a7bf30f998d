"""From whatever `--model` is given to a `Model`."""

import os
from pathlib import Path

from vvtorch import hub
from vvtorch.errors import ModelError
from vvtorch.model import SHIPPED, Model, pretrained
from vvtorch.recognition.networks import INPUTS, Network, read_dlib, read_onnx

Source = str | os.PathLike[str] | None

_PICKLES = (".pt", ".pth", ".ckpt", ".pkl")


def load_model(source: Source = None, input: str | None = None) -> Model:
    """Load one of our models, or put a published network behind our finder.

    A bare network has no threshold: a large gallery sets one from its own people, and `vvtorch.calibrate` fits one.

    Args:
        source: A file that vvtorch wrote; an `.onnx`; dlib's `.dat`; `hf://owner/repo/file`, for any of those on the
            Hugging Face hub; or "sface". By default, the model that ships.
        input: How an `.onnx` wants its pixels: "insightface", "sface", "adaface" or "imagenet".

    Returns:
        The model, on the CPU.

    Raises:
        ModelError: The file is missing, damaged or foreign, or `input` is missing or does not apply.
    """
    if input is not None and input not in INPUTS:
        raise ModelError(f"--input is {input!r}; expected one of {', '.join(INPUTS)}")
    if isinstance(source, str) and source in hub.NAMED:
        known = hub.NAMED[source].input
        if input not in (None, known):
            raise ModelError(f"{source} takes --input {known}, not {input}; leave --input out")
        input = known
    path = locate(source)
    suffix = path.suffix.lower()
    if suffix == ".onnx":
        return pretrained().using(_onnx_network(path, input))
    if input is not None:
        raise ModelError(f"{path}: only an .onnx file takes --input; this one says how it wants its pixels")
    if suffix == ".dat" or path.name.endswith(".dat.bz2"):
        return pretrained().using(Network.for_dlib(read_dlib(path)))
    if suffix in _PICKLES:
        raise ModelError(f"{path}: such a file can run code as it loads; export the network to ONNX, and give that")
    return pretrained(path)


def locate(source: Source) -> Path:
    """The local file that `load_model` reads. One from the hub is downloaded, unless it has been before."""
    if source is None:
        return SHIPPED
    if isinstance(source, str) and source in hub.NAMED:
        return hub.download_named(source)
    if isinstance(source, str) and source.startswith(hub.SCHEME):
        return hub.download(source)
    path = Path(source)
    if not path.is_file():
        raise ModelError(f"{path}: no such model file")
    return path


def _onnx_network(path: Path, input: str | None) -> Network:
    net = read_onnx(path)
    if input is None:
        # A wrong guess gives no error, only worse matches.
        raise ModelError(f"{path}: the file does not say how it wants its pixels; give --input {' | '.join(INPUTS)}")
    # InsightFace's older networks scale pixels in the graph, as SFace does, and its own loader looks for that too.
    if input == "insightface" and net.signature.scales_pixels:
        input = "sface"
    return Network(net, pixels=net.signature.pixels, **INPUTS[input])
