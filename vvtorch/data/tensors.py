"""Files of named tensors: safetensors, which runs no code as it loads."""

import hashlib
import os
import tempfile
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

Tensors = dict[str, Tensor]


def read_tensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    """A file's tensors, on the CPU, and the marks that it was written with."""
    with safetensors.safe_open(path, "pt") as file:
        return {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118


def write_tensors(path: Path, tensors: Tensors, marks: dict[str, str]) -> None:
    """Write the file whole or not at all, even if the power fails."""
    plain = {key: value.detach().cpu().clone(memory_format=torch.contiguous_format) for key, value in tensors.items()}
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        with (draft := Path(folder, "draft")).open("wb") as file:
            file.write(safetensors.torch.save(plain, marks))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def digest(tensors: Tensors, about: str) -> str:
    """The SHA-256 of a text, and then of each name and its tensor's bytes."""
    total = hashlib.sha256(about.encode())
    for key, value in sorted(tensors.items()):
        total.update(key.encode())
        total.update(value.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return total.hexdigest()
