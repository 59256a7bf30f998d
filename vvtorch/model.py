"""The whole pipeline as one module: find, vectorize, describe, compare."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from vvtorch.data.batches import STACKED_PIXELS, of_one_size
from vvtorch.data.tensors import digest, read_tensors, write_tensors
from vvtorch.errors import FaceError, ModelError
from vvtorch.faces import Faces
from vvtorch.nn.finder import Finder
from vvtorch.nn.light import to_grey
from vvtorch.nn.prior import Prior
from vvtorch.nn.pyramid import CROP, Pyramid
from vvtorch.ops.contract import chunk_size, expect
from vvtorch.recognition import PatchRecognizer, Recognizer, Threshold
from vvtorch.recognition.threshold import FixedThreshold
from vvtorch.synthesis import PriorDeformation

FORMAT = "vvtorch-model-1"
SHIPPED = Path(__file__).parent / "weights" / "default.safetensors"

Photos = Tensor | Sequence[Tensor]
"""Grey or RGB floats in [0, 1]: a batch (B, C, H, W), or a list of (C, H, W) of any sizes."""


class Model(nn.Module):
    """Scores whole photos against each other. `vvtorch.pretrained()` gives the one that ships."""

    def __init__(
        self, finder: Finder, prior: Prior, recognizer: Recognizer, threshold: Threshold | FixedThreshold
    ) -> None:
        super().__init__()
        self.finder, self.prior, self.recognizer, self.threshold = finder, prior, recognizer, threshold

    @property
    def device(self) -> torch.device:
        """Where the model is."""
        return self.prior.turning.device

    @property
    def dtype(self) -> torch.dtype:
        """What it computes in."""
        return self.prior.turning.dtype

    def forward(self, probes: Photos, enrolled: Photos) -> Tensor:
        """(P, E): how alike the largest face in each probe is to that in each enrolled photo."""
        rows = self.describe(probes, "probes"), self.describe(enrolled, "enrolled", enrolled=True)
        return self.recognizer.compare(*rows) if all(map(len, rows)) else rows[0].new_zeros(len(rows[0]), len(rows[1]))

    def describe(self, photos: Photos, name: str = "photos", *, enrolled: bool = False) -> Tensor:
        """(N, D): a probe's row, or an `enrolled` one, for the largest face in each photo. Errors call them `name`."""
        describe = self.recognizer.describe_enrolled if enrolled else self.recognizer.describe
        rows = [describe(faces) for faces in self._faces(photos, name, colour=self.recognizer.colour)]
        return torch.cat(rows) if rows else self.prior.turning.new_zeros(0, 0)

    def using(self, recognizer: Recognizer, threshold: float) -> "Model":
        """A model that shares this one's finder and prior. `threshold` is the score that a match needs."""
        return Model(self.finder, self.prior, recognizer.to(self.device), FixedThreshold(threshold)).eval()

    def faces(self, photos: Photos, pixels: int = 384, span: float = PriorDeformation.SPAN) -> Faces:
        """The largest face in each photo, upright and in its own colours, in a crop `span` face widths wide."""
        return Faces.cat(list(self._faces(photos, "photos", colour=True, crop=(pixels, span))))

    def views(self, photos: Photos, poses: Tensor | None = None, pixels: int = 256) -> Faces:
        """Virtual views of the largest face in each photo, at `poses` (V, 2) or else on the paper's 5×3 grid."""
        turn = PriorDeformation(self.prior, pixels)
        return turn(self.faces(photos, *turn.crop), poses)

    def _faces(self, photos: Photos, name: str, *, colour: bool, crop: tuple[int, float] = CROP) -> Iterator[Faces]:
        """The largest face in each photo, a few photos of one size at a time."""
        done = 0
        for batch in _batches(photos, name, self.device):
            batch = batch.to(self.dtype)
            grey = Pyramid(to_grey(batch))
            found = self.finder(grey).largest()
            if len(found) < len(batch):
                faceless = min(set(range(len(batch))) - set(found.photo.tolist()))
                raise FaceError(f"{name}[{done + faceless}]: no face found")
            yield (Pyramid(batch) if colour else grey).faces(found, *crop)
            done += len(batch)

    def fingerprint(self) -> str:
        """Changes whenever the rows that `describe` gives would."""
        kinds = " ".join(map(_settings, self.recognizer.modules()))
        state = self.finder.landmarker.state_dict() | self.recognizer.state_dict(prefix="recognizer.")
        return digest(state, kinds)[:32]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file, whole or not at all. Large tensors are kept in half precision."""
        if type(self.recognizer) is not PatchRecognizer or type(self.finder) is not Finder:
            raise ModelError("a model file holds the default finder and recognizer; keep other parts' `state_dict`")
        state = {key: value.half() if value.numel() > 50_000 else value for key, value in self.state_dict().items()}
        write_tensors(Path(path), state, {"format": FORMAT, "sha256": digest(state, FORMAT)})


def pretrained(path: str | os.PathLike[str] | None = None) -> Model:
    """The model that ships with vvtorch, or the one that `vvtorch train` wrote to `path`. It is on the CPU."""
    path = Path(path or SHIPPED)
    if not path.is_file():
        raise ModelError(f"{path}: no such model file")
    try:
        state, marks = read_tensors(path)
        if marks.get("format") != FORMAT:
            raise ModelError(f"{path}: not a model that this vvtorch reads; expected the format {FORMAT}")
        if marks.get("sha256") != digest(state, FORMAT):
            raise ModelError(f"{path}: the model file is damaged")
        with torch.random.fork_rng(devices=[]), torch.device("cpu"):
            prior = Prior()
            prior.turning = state["prior.turning"].clone()  # The file's own tensors change if it is overwritten.
            model = Model(Finder(), prior, PatchRecognizer(prior.reference), Threshold())
        model.load_state_dict(state)
    except (SafetensorError, OSError, KeyError, RuntimeError) as error:
        raise ModelError(f"{path}: not a vvtorch model, or damaged ({str(error).splitlines()[0]})") from None
    return model.eval()


def _settings(module: nn.Module) -> str:
    """A module's class and plain attributes. Those of torch's own are left out, as they vary with its version."""
    own = {} if type(module).__module__.startswith("torch.") else vars(module)
    plain = {k: v for k, v in own.items() if isinstance(v, int | float | str | tuple | list) and k != "training"}
    return f"{type(module).__name__}{plain}"


def _batches(photos: Photos, name: str, device: torch.device) -> Iterator[Tensor]:
    batches: Iterable[Tensor]
    if isinstance(photos, Tensor):
        expect(name, photos, "..., C, H, W")
        size = chunk_size(photos.shape[-2:].numel(), device, STACKED_PIXELS)
        batches = photos.reshape(-1, *photos.shape[-3:]).split(size) if photos.numel() else ()
    else:
        for index, photo in enumerate(photos):
            expect(f"{name}[{index}]", photo, "C, H, W")
        batches = map(torch.stack, of_one_size(photos, Tensor.size, device))
    for batch in batches:
        if batch.shape[1] not in (1, 3):
            raise ValueError(f"{name} has shape {tuple(batch.shape)}; expected (B, C, H, W) with 1 or 3 channels")
        low, high = torch.stack(batch.detach().aminmax()).tolist()
        if not -0.25 <= low <= high <= 1.25:
            raise ValueError(f"{name} runs from {low:g} to {high:g}; expected the range [0, 1]")
        yield batch
