"""A model's file: safetensors, with a manifest of its parts among the metadata.

The manifest lists the parts so that each comes after those it is built from, and the last is the whole. An entry
holds a part's `id`, `class`, `version` and `settings`. Its tensors are stored as `<id>/<key of its state_dict>`.
"""

import importlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from vvtorch.data.tensors import Tensors, read_tensors, write_tensors
from vvtorch.errors import ModelError, UsageError, VVTorchError
from vvtorch.parts import PARTS, Part, digest

FORMAT = "vvtorch-model-2"
_FORMAT_1 = "vvtorch-model-1"
_FINDER_1 = {"smallest": 40.0, "quarter_turns": False, "needed": 3.0, "proposing": [-0.5]}
_LANDMARKER_1 = {
    "pixels": 64,
    "stride": 2,
    "widths": [16, 32, 64, 96],
    "blocks": [0, 1, 1, 1],
    "features": 192,
    "components": 80,
    "doubts": False,
}
"""The settings of the one finder that format 1 could hold."""

_LARGE = 50_000
"""Only a tensor of more elements than this is worth keeping in half precision."""

Provided = Iterable[type[Part] | nn.Module]
"""What a file needs from outside vvtorch: a user's `Part` classes, and an instance of each plain network."""


def write_model(path: Path, model: Part, *, half: bool = False) -> None:
    """Write a part and all that it is built from, whole or not at all.

    Args:
        path: The file to write.
        model: The whole.
        half: Round large tensors to half precision. Otherwise only those that lose nothing by it are kept so.
    """
    manifest = _Manifest()
    manifest.add(model, "model")
    tensors = {name: _packed(tensor.detach(), half) for name, tensor in manifest.tensors.items()}
    text = json.dumps(manifest.entries)
    try:
        write_tensors(path, tensors, {"format": FORMAT, "manifest": text, "sha256": digest(tensors, text)})
    except OSError as error:
        raise ModelError(f"{path}: the model cannot be written ({error.strerror})") from None


def expect_model_path(path: Path) -> None:
    """Raise a `UsageError`, before any work is done, unless a command may write a model there."""
    if path.suffix.lower() in (".onnx", ".dat", ".bz2", ".pt", ".pth", ".ckpt", ".pkl"):
        raise UsageError(f"{path}: that suffix is another format's; expected a name such as model.safetensors")
    if not os.access(path.parent, os.W_OK):
        raise UsageError(f"{path.parent}: no such folder, or it cannot be written")
    if os.path.lexists(path):
        try:
            ours = read_tensors(path)[1].get("format") == FORMAT
        except (SafetensorError, OSError):
            ours = False
        if not ours:
            raise UsageError(f"{path}: it is not a model that this command made, and is not replaced")


def read_model(path: Path, provided: Provided = ()) -> nn.Module:
    """Build what a file of format 1 or 2 holds, on the CPU.

    Raises:
        ModelError: The file is missing, damaged or foreign, or needs a part that was not `provided`.
    """
    if not path.is_file():
        raise ModelError(f"{path}: no such model file")
    try:
        tensors, metadata = read_tensors(path)
        if metadata.get("format") not in (FORMAT, _FORMAT_1):
            raise ModelError(f"not a model that this vvtorch reads; expected the format {FORMAT} or {_FORMAT_1}")
        if metadata.get("sha256") != digest(tensors, metadata.get("manifest", _FORMAT_1)):
            raise ModelError("the model file is damaged")
        if metadata["format"] == FORMAT:
            entries = json.loads(metadata["manifest"])
        else:
            entries, tensors = _format_1(tensors)
        # Constructors draw their first weights at random, which must not disturb the caller's seed.
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            return _build(entries, tensors, provided)
    except VVTorchError as error:
        raise ModelError(f"{path}: {error}") from None
    except (SafetensorError, OSError, LookupError, RuntimeError, TypeError, ValueError, AttributeError) as error:
        cause = str(error).partition("\n")[0]
        raise ModelError(f"{path}: not a vvtorch model, or damaged ({cause})") from None


class _Manifest:
    """The entries and tensors of a file that is being written. A part that is shared is listed once."""

    def __init__(self) -> None:
        self.entries: list[dict[str, Any]] = []
        self.tensors: Tensors = {}
        self._ids: dict[nn.Module, str] = {}

    def add(self, module: nn.Module, part_id: str) -> str:
        """List a module after those among its settings, and give the id that it is listed under."""
        if module in self._ids:
            return self._ids[module]
        entry: dict[str, Any] = {"id": part_id, "class": type(module).__name__}
        if isinstance(module, Part):
            entry["version"] = module.VERSION
            settings = module.settings().items()
            entry["settings"] = {name: self._encode(value, f"{part_id}.{name}") for name, value in settings}
        for key, tensor in _own_state(module, self._ids).items():
            self.tensors[f"{part_id}/{key}"] = tensor
        self._ids[module] = part_id
        self.entries.append(entry)
        return part_id

    def _encode(self, value: object, name: str) -> object:
        """A setting as JSON. Parts and tensors become references."""
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, nn.Module):
            return {"part": self.add(value, name)}
        if isinstance(value, Tensor):
            self.tensors[name] = value
            return {"tensor": name}
        if isinstance(value, list | tuple):
            items = [self._encode(item, f"{name}.{place}") for place, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, dict):
            return {"dict": {key: self._encode(item, f"{name}.{key}") for key, item in value.items()}}
        expected = "numbers, text, lists, tensors or modules"
        raise ModelError(f"{name} is a {type(value).__name__}, which a model file cannot hold; expected {expected}")


def _own_state(module: nn.Module, listed: Iterable[nn.Module]) -> Tensors:
    """A module's `state_dict`, without the submodules that have entries of their own."""
    listed = set(listed)
    submodules = module.named_modules(remove_duplicate=False)
    elsewhere = tuple(f"{name}." for name, submodule in submodules if name and submodule in listed)
    return {key: tensor for key, tensor in module.state_dict().items() if not key.startswith(elsewhere)}


def _packed(tensor: Tensor, half: bool) -> Tensor:
    if not tensor.is_floating_point() or tensor.numel() <= _LARGE:
        return tensor
    rounded = tensor.half()
    exact = torch.equal(rounded.to(tensor.dtype), tensor)
    return rounded if exact or (half and rounded.isfinite().all()) else tensor


def _build(entries: list[dict[str, Any]], tensors: Tensors, provided: Provided) -> nn.Module:
    """Construct each part and load its tensors, before any part that is built from it."""
    provided = list(provided)
    tensors = {name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in tensors.items()}
    built: dict[str, nn.Module] = {}

    def decode(value: Any) -> Any:
        match value:
            case {"part": part_id}:
                return built[part_id]
            case {"tensor": name}:
                return tensors[name]
            case {"tuple": items}:
                return tuple(map(decode, items))
            case {"dict": items}:
                return {key: decode(item) for key, item in items.items()}
            case list():
                return list(map(decode, value))
        return value

    for entry in entries:
        if "settings" in entry:
            settings = {name: decode(value) for name, value in entry["settings"].items()}
            module: nn.Module = _class_of(entry, provided)(**settings)
        else:
            module = _take_network(entry["class"], provided)
        prefix = f"{entry['id']}/"
        state = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
        if missing := _own_state(module, built.values()).keys() - state.keys():
            raise KeyError(prefix + min(missing))
        _load(module, state)
        built[entry["id"]] = module
    return built[entries[-1]["id"]]


def _class_of(entry: dict[str, Any], provided: list[type[Part] | nn.Module]) -> type[Part]:
    """The class that an entry names, from the caller's or else from the fixed list."""
    name = entry["class"]
    kinds = [kind for kind in provided if isinstance(kind, type) and kind.__name__ == name]
    homes = [home for home, names in PARTS.items() if name in names]
    if not kinds and not homes:
        raise ModelError(f"it holds a {name!r}, which is no part of this vvtorch; pass its class in `parts`")
    kind: type[Part] = kinds[0] if kinds else getattr(importlib.import_module(homes[0]), name)
    if entry["version"] != kind.VERSION:
        raise ModelError(f"its {name} is of version {entry['version']!r}; this vvtorch has version {kind.VERSION}")
    return kind


def _take_network(name: str, provided: list[type[Part] | nn.Module]) -> nn.Module:
    """Take from `provided` the first module of that class. The file has its weights, but not how to build it."""
    for place, module in enumerate(provided):
        if isinstance(module, nn.Module) and type(module).__name__ == name:
            del provided[place]
            return module.cpu()
    raise ModelError(f"it holds the weights of a {name!r}; pass such a network in `parts`, to load them into")


def _load(module: nn.Module, state: Tensors) -> None:
    """Load tensors. Buffers take the file's shapes, as `fit` may have made or resized them."""
    parameters = dict(module.named_parameters(remove_duplicate=False))
    buffers = dict(module.named_buffers(remove_duplicate=False))
    for key, tensor in state.items():
        if key not in parameters and (key not in buffers or buffers[key].shape != tensor.shape):
            owner, _, name = key.rpartition(".")
            module.get_submodule(owner).register_buffer(name, tensor)
    module.load_state_dict(state, strict=False)


def _format_1(state: Tensors) -> tuple[list[dict[str, Any]], Tensors]:
    """The manifest that a file of format 1 implies, and its tensors under their ids. It held one set of parts."""

    def entry(part_id: str, name: str, **settings: object) -> dict[str, Any]:
        return {"id": part_id, "class": name, "version": 1, "settings": settings}

    whole = {name: {"part": name} for name in ("finder", "prior", "recognizer", "threshold")}
    entries = [
        entry("detector", "Detector", anchors=[32.0]),
        entry("landmarker", "Landmarker", **_LANDMARKER_1),
        entry("finder", "Finder", detector={"part": "detector"}, landmarker={"part": "landmarker"}, **_FINDER_1),
        entry("prior", "Prior"),
        entry("recognizer", "StudioRecognizer", reference={"tensor": "reference"}),
        entry("threshold", "Threshold"),
        entry("model", "Model", **whole),
    ]
    tensors = {key.removeprefix("finder.").replace(".", "/", 1): tensor for key, tensor in state.items()}
    return entries, tensors | {"reference": state["prior.turning"][0]}
