"""What the command line tells every suite."""

import sys
from dataclasses import dataclass
from pathlib import Path

import torch

import vvtorch
from benchmarks.peers import Dlib, OnnxPeer, Peer


@dataclass(frozen=True)
class Options:
    """The flags of `python -m benchmarks`, whose help explains each."""

    device: torch.device
    threads: int
    only: str
    faces: Path
    """Checked before a suite that needs it is run."""
    models: Path | None
    scenes: Path | None
    model: Path | None
    dlib_python: Path
    cache: Path

    def load_model(self) -> vvtorch.Model:
        """The model to measure, on the device."""
        return vvtorch.load_model(self.model).to(self.device)

    def peers(self) -> list[Peer]:
        """dlib, and the ONNX peer if its files were given."""
        dlib = Dlib(self.dlib_python, self.threads)
        print(dlib.build, file=sys.stderr)
        return [dlib, OnnxPeer(self.models, self.threads)] if self.models else [dlib]
