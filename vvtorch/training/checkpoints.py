"""What a training run keeps, so that it can go on after a kill."""

import os
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from vvtorch.errors import UsageError
from vvtorch.training import workers


class Checkpoints:
    """Named sets of tensors in `folder`, each written whole or not at all. `settings` tells one run from another."""

    def __init__(self, folder: Path, settings: str) -> None:
        self.folder, self.settings = folder, settings

    def load(self, name: str) -> dict[str, Tensor]:
        """What was saved under that name, or nothing."""
        if not (path := self.folder / f"{name}.safetensors").is_file():
            return {}
        with safetensors.safe_open(path, "pt") as file:
            if (file.metadata() or {}).get("settings") != self.settings:
                raise UsageError(f"{self.folder}: it is from a run with other settings; use another hydra.run.dir")
            return {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118

    def save(self, name: str, tensors: dict[str, Tensor]) -> None:
        """Replace what was saved under that name."""
        if workers.rank():
            return
        self.folder.mkdir(exist_ok=True)
        plain = {key: value.detach().cpu().contiguous().clone() for key, value in tensors.items()}
        with (draft := self.folder / "draft").open("wb") as file:
            file.write(safetensors.torch.save(plain, {"settings": self.settings}))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self.folder / f"{name}.safetensors")
