"""Files of named tensors: safetensors, which runs no code as it loads."""

import os
import tempfile
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

Tensors = dict[str, Tensor]


def read_tensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    """A file's tensors, on the CPU, and its metadata.

    The tensors are copies. safetensors' own lie in a memory map of the file, which Windows then refuses to replace,
    and which elsewhere changes under them if the file is overwritten.
    """
    with safetensors.safe_open(path, "pt") as file:
        names = file.keys()
        return {name: file.get_tensor(name).clone() for name in names}, file.metadata() or {}


def write_tensors(path: Path, tensors: Tensors, metadata: dict[str, str]) -> None:
    """Write the file whole or not at all, even if the power fails."""
    # safetensors takes neither strides nor tensors that share memory.
    plain = {key: value.detach().cpu().clone(memory_format=torch.contiguous_format) for key, value in tensors.items()}
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            file.write(safetensors.torch.save(plain, metadata))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
