"""The whole pipeline as one module: find, crop, describe, compare, decide."""

import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from vvtorch import pipeline
from vvtorch.data.batches import batch_pixels, counted_pixels
from vvtorch.data.images import Photo
from vvtorch.errors import FaceError, ModelError
from vvtorch.faces import Embeddings, Faces
from vvtorch.model_file import Provided, read_model, write_model
from vvtorch.nn.finding.base import FaceFinder
from vvtorch.nn.light import to_grey
from vvtorch.nn.prior import Prior
from vvtorch.ops.arguments import expect, expect_choice
from vvtorch.parts import Part, digest
from vvtorch.recognition import CohortThreshold, FixedThreshold, Recognizer, ThresholdRule, quality
from vvtorch.recognition.thresholds.base import COHORT, RATE, expect_rate
from vvtorch.synthesis import PriorDeformation

SHIPPED = Path(__file__).parent / "weights" / "default.safetensors"

Photos = Tensor | Iterable[Tensor]
"""Grey or RGB floats in [0, 1]: a batch (B, C, H, W), or any iterable of (C, H, W) of any sizes."""

_OVERSHOOT = 0.25
"""How far outside [0, 1] a photo may go. Bicubic resizing and gradient steps overshoot a little."""


class Model(Part):
    """Scores whole photos against each other. `vvtorch.pretrained()` gives the one that ships.

    Args:
        finder: Finds faces and their landmarks.
        prior: How faces turn, for `views`.
        recognizer: Describes and compares faces.
        threshold: Says what score a match needs.
    """

    def __init__(self, finder: FaceFinder, prior: Prior, recognizer: Recognizer, threshold: ThresholdRule) -> None:
        super().__init__()
        self.finder = finder
        self.prior = prior
        self.recognizer = recognizer
        self.threshold = threshold

    @property
    def device(self) -> torch.device:
        """Where the model is."""
        return self.prior.turning.device

    @property
    def dtype(self) -> torch.dtype:
        """What it computes in."""
        return self.prior.turning.dtype

    def forward(self, probes: Photos, enrolled: Photos, *, faceless: Literal["raise", "skip"] = "raise") -> Tensor:
        """Score the largest face in each probe against that in each enrolled photo, differentiably in both.

        Args:
            probes: P photos.
            enrolled: E photos.
            faceless: What a photo with no face does. It raises a `FaceError`, or with "skip" scores −inf.

        Returns:
            (P, E). Higher is more alike.
        """
        first, has_probe = self.embed(probes, "probes", faceless=faceless)
        second, has_enrolled = self.embed(enrolled, "enrolled", enrolled=True, faceless=faceless)
        scores = self.prior.turning.new_full((len(has_probe), len(has_enrolled)), -torch.inf)
        if not len(first) or not len(second):
            return scores
        found = self.recognizer.score(first, second)
        if found.shape == scores.shape:
            return found
        return scores.masked_scatter(has_probe[:, None] & has_enrolled, found.to(scores))

    def embed(
        self,
        photos: Photos,
        name: str = "photos",
        *,
        enrolled: bool = False,
        faceless: Literal["raise", "skip"] = "raise",
    ) -> tuple[Embeddings, Tensor]:
        """Describe the largest face in each photo.

        Args:
            photos: B photos.
            name: What errors call them.
            enrolled: Whether to describe the faces for storing, and not as probes.
            faceless: What a photo with no face does. It raises a `FaceError`, or with "skip" is left out.

        Returns:
            The embeddings (N,) of the faces, and which photos (B,) have one.
        """
        embeddings = []
        has_face = [self.prior.turning.new_zeros(0, dtype=torch.bool)]
        for faces, found in self._faces(photos, name, self.recognizer.crop, self.recognizer.colour, faceless):
            has_face.append(found)
            if len(faces):
                embeddings.append(self.recognizer.embed(faces, enrolled))
        if not embeddings:
            nothing = self.prior.turning.new_zeros(0, 0)
            embeddings.append(Embeddings(nothing, nothing, nothing, nothing.new_zeros(0, 2)))
        return Embeddings.cat(embeddings), torch.cat(has_face)

    def describe(self, photos: Photos, name: str = "photos", *, enrolled: bool = False) -> Tensor:
        """The vectors (B, D) of `embed`, which `recognizer.compare` takes."""
        return self.embed(photos, name, enrolled=enrolled)[0].vector

    def faces(self, photos: Photos, pixels: int = 384, span: float = PriorDeformation.SPAN) -> Faces:
        """The largest face (B,) in each photo, upright and in its own colours, in a crop `span` face units wide."""
        return Faces.cat([faces for faces, _ in self._faces(photos, "photos", (pixels, span), True, "raise")])

    def views(self, photos: Photos, poses: Tensor | None = None, pixels: int = 256) -> Faces:
        """Virtual views (B, V) of the largest face in each photo, at `poses` (V, 2) or else on the paper's 5×3 grid."""
        turn = PriorDeformation(self.prior, pixels)
        return turn(self.faces(photos, *turn.crop), poses)

    def frontalize(self, photos: Photos, pixels: int = 256) -> tuple[Faces, Tensor]:
        """Turn the largest face in each photo to the front, and fill its hidden side from the mirror.

        Returns:
            The views (B,), and (B, 1, pixels, pixels): from 0 to 1, how much of each pixel was filled in.
        """
        turn = PriorDeformation(self.prior, pixels)
        return turn.frontal(self.faces(photos, *turn.crop))

    def run(
        self,
        photos: Iterable[Photo],
        *,
        enrolled: bool = False,
        colour: bool = False,
        subject: pipeline.Subject = "all",
        crop: tuple[int, float] | None = None,
        pages: bool = True,
    ) -> Iterator[pipeline.Result]:
        """Stream files or images through `vvtorch.pipeline.run`, with this model's parts."""
        return pipeline.run(
            self.finder,
            self.recognizer,
            photos,
            enrolled=enrolled,
            colour=colour,
            subject=subject,
            crop=crop,
            pages=pages,
            widest_pose=self.threshold.widest_pose,
        )

    def needed(
        self,
        probes: Embeddings,
        enrolled: Embeddings,
        scores: Tensor | None = None,
        people: int | None = None,
        rate: float | None = None,
        *,
        distinct: bool = True,
    ) -> Tensor:
        """The score that each probe's best match needs, in a gallery of one photo a person.

        Args:
            probes: (P,).
            enrolled: (E,), the gallery.
            scores: (P, E), if they are at hand. −inf marks a pair that does not count.
            people: The gallery's size, if `enrolled` is only a sample of it.
            rate: The share of strangers that may be named, 0.02 unless given.
            distinct: Whether the enrolled are known to be different people.

        Returns:
            (P,). Infinite where no name can be given.
        """
        scores = self.recognizer.score(probes, enrolled) if scores is None else scores
        conditions = self._conditions(probes), self._conditions(enrolled)
        cohort = enrolled[:: max(1, math.ceil(len(enrolled) / COHORT))]
        judge = self.threshold.among(self.recognizer, cohort) if distinct else self.threshold
        needed = judge.needed(scores, *conditions, people or len(enrolled), _rate(rate))
        return needed.where(self._judged(probes), torch.inf)

    def needed_pairwise(
        self, probes: Embeddings, enrolled: Embeddings, people: int = 1, rate: float | None = None
    ) -> Tensor:
        """(P, E): the score that each pair would need in a gallery of that many `people`; see `needed`."""
        needed = self.threshold.pairwise(self._conditions(probes), self._conditions(enrolled), people, _rate(rate))
        return needed.where(self._judged(probes)[:, None] & self._judged(enrolled), torch.inf)

    def too_poor(self, embeddings: Embeddings) -> Tensor:
        """(N,): whether each face is so blurred or covered that enrolling it would seldom get its owner named."""
        return self.threshold.too_poor(self._conditions(embeddings))

    def using(self, recognizer: Recognizer, threshold: float | ThresholdRule | None = None) -> "Model":
        """A model that shares this one's finder and prior.

        Args:
            recognizer: The new model's.
            threshold: A rule, or a fixed score that a match needs. With none, a gallery of enough people sets it
                from their scores, and a smaller one gives no names. `vvtorch.calibrate` fits a better one.
        """
        if threshold is None:
            threshold = CohortThreshold()
        elif not isinstance(threshold, ThresholdRule):
            threshold = FixedThreshold(float(threshold))
        return Model(self.finder, self.prior, recognizer.to(self.device), threshold.to(self.device)).eval()

    def fingerprint(self) -> str:
        """Changes whenever the embeddings would. A gallery keeps it beside each, to know when they are stale."""
        parts = self.finder.fingerprint(), self.recognizer.fingerprint()
        return digest({}, repr((*parts, self.recognizer.crop, self.recognizer.colour, quality.VERSION)))[:32]

    def save(self, path: str | os.PathLike[str], *, half: bool = False) -> None:
        """Write a safetensors file that `vvtorch.pretrained` reads, whole or not at all.

        Args:
            path: The file.
            half: Round large tensors to half precision, which halves the file.
        """
        write_model(Path(path), self, half=half)

    def _conditions(self, embeddings: Embeddings) -> Tensor:
        return self.threshold.conditions(self.recognizer, embeddings)

    def _judged(self, embeddings: Embeddings) -> Tensor:
        """(N,): whether each face is within the poses that the threshold judges."""
        yaw, pitch = embeddings.pose.abs().unbind(1)
        widest_yaw, widest_pitch = self.threshold.widest_pose
        return (yaw <= widest_yaw) & (pitch <= widest_pitch)

    def _faces(
        self, photos: Photos, name: str, crop: tuple[int, float], colour: bool, faceless: str
    ) -> Iterator[tuple[Faces, Tensor]]:
        """For each batch of photos, its largest faces and which photos have one."""
        expect_choice("faceless", faceless, ("raise", "skip"))
        done = 0
        for batch in _batches(photos, name, self.device):
            images = [stack.to(self.device, self.dtype) for stack in batch]
            grey = pipeline.Pyramids([image for stack in images for image in to_grey(stack)], self.device)
            source = pipeline.Pyramids(_in_one_mode(images), self.device) if colour else None
            found, faces = pipeline.find_faces(self.finder, grey, source, subject="largest", crop=crop)
            has_face = found.photo.new_zeros(len(grey.sizes), dtype=torch.bool).index_fill_(0, found.photo, True)
            if faceless == "raise" and len(found) < len(has_face):
                raise FaceError(f"{name}[{done + has_face.tolist().index(False)}]: no face found")
            yield faces, has_face
            done += len(has_face)


def pretrained(path: str | os.PathLike[str] | None = None, *, parts: Provided = ()) -> Model:
    """Load a model, on the CPU.

    Args:
        path: A file that `Model.save`, `vvtorch train` or `vvtorch calibrate` wrote. By default, the one that ships.
        parts: What the file holds from outside vvtorch: the classes of your own parts, and a new instance of each
            plain network, to load its weights into. A file never chooses code to run.

    Raises:
        ModelError: The file is missing, damaged or foreign, or needs something that is not in `parts`.
    """
    path = Path(path or SHIPPED)
    model = read_model(path, parts)
    if not isinstance(model, Model):
        raise ModelError(f"{path}: it holds a {type(model).__name__}; expected a whole model")
    return model.eval()


def _rate(rate: float | None) -> float:
    rate = RATE if rate is None else rate
    expect_rate(rate)
    return rate


def _batches(photos: Photos, name: str, device: torch.device) -> Iterator[list[Tensor]]:
    """Checked photos, a batch at a time. A batch is a list of stacks (B, C, H, W)."""
    budget = batch_pixels(device)
    if isinstance(photos, Tensor):
        expect(name, photos, "..., C, H, W")
        if photos.numel():
            size = max(1, budget // counted_pixels(*photos.shape[-2:]))
            for stack in photos.reshape(-1, *photos.shape[-3:]).split(size):
                yield _checked([stack], name)
        return
    batch: list[Tensor] = []
    pixels = 0
    for index, photo in enumerate(photos):
        expect(f"{name}[{index}]", photo, "C, H, W")
        # An iterator may write its next photo over this one.
        batch.append((photo if isinstance(photos, list | tuple) else photo.clone())[None])
        pixels += counted_pixels(*photo.shape[-2:])
        if pixels >= budget:
            yield _checked(batch, name)
            batch, pixels = [], 0
    if batch:
        yield _checked(batch, name)


def _checked(stacks: list[Tensor], name: str) -> list[Tensor]:
    """Raise unless the stacks are grey or RGB, in [0, 1]."""
    for stack in stacks:
        if stack.shape[1] not in (1, 3) or not stack.numel():
            raise ValueError(f"{name} has shape {tuple(stack.shape)}; expected (B, C, H, W) with 1 or 3 channels")
    ends = torch.stack([end.to(stacks[0]) for stack in stacks for end in stack.detach().aminmax()])
    low, high = torch.stack(ends.aminmax()).tolist()
    if not -_OVERSHOOT <= low <= high <= 1 + _OVERSHOOT:
        raise ValueError(f"{name} runs from {low:g} to {high:g}; expected the range [0, 1]")
    return stacks


def _in_one_mode(stacks: list[Tensor]) -> list[Tensor]:
    """The images (C, H, W) of the stacks, all RGB if any is."""
    channels = max(stack.shape[1] for stack in stacks)
    return [image for stack in stacks for image in stack.expand(-1, channels, -1, -1)]
