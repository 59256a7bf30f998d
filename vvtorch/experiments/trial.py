"""One row of an evaluation: its parts, made from its config and fitted, on one draw of one protocol."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from torch import Tensor, nn

from vvtorch.data.points import read_points
from vvtorch.data.protocols import Protocol
from vvtorch.data.sets import Record, Take
from vvtorch.errors import DataError, UsageError
from vvtorch.experiments.photos import Photos
from vvtorch.faces import Faces
from vvtorch.model import Model
from vvtorch.nn import eye_normalised
from vvtorch.ops.contract import chunk_size
from vvtorch.recognition import Recognizer, VirtualViews
from vvtorch.synthesis import Synthesizer
from vvtorch.training import workers


@dataclass(frozen=True)
class Scored:
    """Probes against the enrolled, with −inf where a face was not found, and their default thresholds if any."""

    probes: list[Record]
    scores: Tensor
    thresholds: Tensor | None


class Trial:
    """`cache` keeps found faces from one trial to the next."""

    def __init__(self, config: DictConfig, protocol: Protocol, model: Model, cache: dict[Any, Photos]) -> None:
        self.config, self.protocol, self.model, self.cache = config, protocol, model, cache
        self.prototypes = protocol.prototypes[: config.prototypes or protocol.usual_prototypes]
        self.recognizer: Recognizer = self._make("recognizer")
        self.photos = self._photos("plain")
        if self.recognizer.learns:
            self.recognizer.fit(self._examples(self.prototypes))
        self.synthesizer: Synthesizer | None = self._make("synthesis") if config.synthesis else None
        self.takes = self._takes(config.takes)
        if self.synthesizer:
            examples, self.learnt_from = self.enrolment_photos.grid(protocol, self.prototypes, self.takes)
            if isinstance(config.prototype, int) and not -len(examples) <= config.prototype < len(examples):
                raise UsageError(f"prototype is {config.prototype}; {protocol.name} has {len(examples)}, from 0")
            self.synthesizer.fit(eye_normalised(examples))

    @functools.cached_property
    def enrolment_photos(self) -> Photos:
        """With the user's points, if the row has any."""
        if not self.config.points:
            return self.photos
        points = read_points(Path(self.config.faces, self.config.points))
        standard = [self.protocol.photos[person, self.takes[0]] for person in self.prototypes]
        if missing := {record.file for record in self.protocol.enrolled + standard} - points.keys():
            raise DataError(f"{self.config.points}: it has no points for {min(missing)}")
        return self._photos(self.config.points, points=points)

    @property
    def people(self) -> list[str]:
        """The enrolled people whose face was found."""
        found = self.photos(self.protocol.enrolled)[1].tolist()
        return [record.person for record in itertools.compress(self.protocol.enrolled, found)]

    @functools.cached_property
    def views(self) -> Faces | None:
        """(E, V): the virtual views of the enrolled faces that were found."""
        if not self.synthesizer:
            return None
        faces, people = eye_normalised(self.enrolment_photos(self.protocol.enrolled)[0]), self.people
        size, synthesizer = chunk_size(faces.image.shape[1:].numel(), self.model.device, 1 << 17), self.synthesizer
        views = Faces(*faces.in_chunks(lambda part: synthesizer(part).tensors(), size))
        if not set(people) & set(self.learnt_from):
            return views
        # Enrolled prototypes get their views from the others (§5.3).
        standard = eye_normalised(self.enrolment_photos.grid(self.protocol, self.learnt_from, self.takes[:1])[0][:, 0])
        order = [len(people) + self.learnt_from.index(p) if p in self.learnt_from else i for i, p in enumerate(people)]
        return Faces.cat([views, self.synthesizer.held_out(standard)])[order]

    def score(self, condition: str) -> Scored:
        """Score this process's share of the probes, and gather the others' shares."""
        recognizer, enrolled, columns, probes = self._enrolled
        mine = probes[workers.share(len(probes))]
        faces, rows = self._probe_photos(condition)(mine)
        described = recognizer.describe(faces)

        def table(compare: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
            values = described.new_full((len(mine), len(columns)), -torch.inf)
            values.masked_scatter_(rows[:, None] & columns, compare(described, enrolled))
            return workers.gathered(values, len(probes))

        scores = table(recognizer.compare)
        if recognizer is not self.model.recognizer:
            return Scored(probes, scores.cpu(), None)
        thresholds = self.model.threshold(scores, table(recognizer.likeness), len(columns))
        return Scored(probes, scores.cpu(), thresholds.cpu())

    @functools.cached_property
    def _enrolled(self) -> tuple[Recognizer, Tensor, Tensor, list[Record]]:
        """The recognizer to ask, its enrolled rows, which enrolled people have one, and the probes."""
        protocol, (faces, found) = self.protocol, self.photos(self.protocol.enrolled)
        probes = protocol.probes + protocol.enrolled * self.config.with_enrolled
        viewed = VirtualViews(self.synthesizer or Synthesizer(), self.recognizer)
        if self.config.real_views:
            takes, people = self._takes("neutral"), [record.person for record in protocol.enrolled]
            views, whole = self.photos.grid(protocol, people, takes)
            stored = {protocol.photos[person, take] for person in whole for take in takes}
            found = found.new_tensor([person in whole for person in people])
            return viewed, viewed.describe_views(views), found, [probe for probe in probes if probe not in stored]
        if self.views is not None:
            return viewed, viewed.describe_views(self.views), found, probes
        return self.recognizer, self.recognizer.describe_enrolled(faces), found, probes

    def _examples(self, prototypes: list[str]) -> Faces:
        return self.photos.grid(self.protocol, prototypes, self.protocol.takes)[0]

    def _takes(self, kind: str) -> list[Take]:
        standard, neutral = self.protocol.takes[0], [take for take in self.protocol.takes if take[2] == "neutral"]
        kinds = {
            "neutral": neutral,
            "turned": [take for take in neutral if take[0] * standard[0] >= 0],
            "smiling": [take for take in self.protocol.takes if take[:2] == standard[:2]],
        }
        if kind not in kinds:
            raise UsageError(f"takes is {kind!r}; expected one of {', '.join(kinds)}")
        return kinds[kind]

    def _probe_photos(self, condition: str) -> Photos:
        finder = self._make("finder")
        if condition == "clean" and finder is self.model.finder:
            return self.photos

        learns = hasattr(finder, "fit")
        key = OmegaConf.to_yaml(self.config.finder), learns and self.protocol.name, condition
        if learns and (key, self.recognizer.colour) not in self.cache:
            finder.fit(self._examples(self.protocol.prototypes))
        return self._photos(key, finder=finder, condition=condition, seed=self.config.seed)

    def _photos(self, key: object, **options: Any) -> Photos:
        if (key := (key, self.recognizer.colour)) not in self.cache:
            self.cache[key] = Photos(Path(self.config.faces), self.model, colour=self.recognizer.colour, **options)
        return self.cache[key]

    def _make(self, group: str) -> Any:
        part: nn.Module = instantiate(self.config[group], _convert_="all")
        return part.to(self.model.device).eval()
