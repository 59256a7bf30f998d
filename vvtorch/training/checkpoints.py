"""What a training run keeps, so that it can go on after a kill."""

from pathlib import Path

from torch import Tensor

from vvtorch.data.tensors import read_tensors, write_tensors
from vvtorch.errors import UsageError
from vvtorch.training import workers


class Checkpoints:
    """Named sets of tensors in `folder`, each written whole or not at all. `settings` tells one run from another."""

    def __init__(self, folder: Path, settings: str) -> None:
        self.folder = folder
        self.settings = settings

    def load(self, name: str) -> dict[str, Tensor]:
        """What was saved under that name, or nothing."""
        if not (path := self.folder / f"{name}.safetensors").is_file():
            return {}
        tensors, marks = read_tensors(path)
        if marks.get("settings") != self.settings:
            raise UsageError(
                f"{self.folder}: it is from a run with other settings or photos; use another hydra.run.dir"
            )
        return tensors

    def save(self, name: str, tensors: dict[str, Tensor]) -> None:
        """Replace what was saved under that name."""
        if workers.rank() == 0:
            self.folder.mkdir(exist_ok=True)
            write_tensors(self.folder / f"{name}.safetensors", tensors, {"settings": self.settings})
