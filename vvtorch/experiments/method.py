"""The method of one row: its parts, fitted to a draw's prototypes, and the scores that they give its probes."""

from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from omegaconf import OmegaConf
from torch import Tensor, nn

from vvtorch.data.points import read_points
from vvtorch.data.protocols import Protocol
from vvtorch.data.sets import Record
from vvtorch.experiments.conditions import CLEAN
from vvtorch.experiments.photos import Described, Photos
from vvtorch.experiments.rows import Row
from vvtorch.faces import Faces
from vvtorch.model import Model
from vvtorch.nn import TemplateFinder, eye_normalised
from vvtorch.ops.chunking import chunk_size
from vvtorch.recognition import Recognizer
from vvtorch.synthesis import Synthesizer
from vvtorch.training import workers

_SYNTHESIZED_PIXELS = 1 << 17
"""How many pixels of enrolled faces a CPU makes views of at a time."""


@dataclass(frozen=True)
class Scored:
    """P probes against the E enrolled people of one draw."""

    probes: list[Record]
    scores: Tensor
    """(P, E), with −inf where either face was not found."""
    needed: Tensor | None
    """(P,): the score that each probe's best match needs to be named, if the method has a threshold."""


class Method:
    """Call `enrol` with each draw of the row, and then `score` with each condition.

    Args:
        row: What to make the parts from.
        model: The run's model, which finds the faces of the enrolled and the prototypes.
        found: Keeps the faces that were found, for the run's other rows.
    """

    draw: Protocol
    people: list[str]
    """The enrolled people whose face was found."""
    views: Faces | None
    """(people, V): their virtual or real views, if the row stores any."""

    def __init__(self, row: Row, model: Model, found: dict[Hashable, Photos]) -> None:
        self.row = row
        self.model = model
        self.recognizer = row.make("recognizer", Recognizer).to(model.device)
        self.synthesizer = row.make("synthesis", Synthesizer).to(model.device) if row.config.synthesis else None
        self._found = found
        self.photos = self._photos(CLEAN)
        self._described: dict[Hashable, Described] = {}

    def enrol(self, draw: Protocol) -> None:
        """Fit the parts that learn, and describe the draw's enrolled people."""
        self.draw = draw
        if self.recognizer.learns:
            examples, _ = self.photos.grid(draw, self.row.prototypes(draw), draw.takes)
            self.recognizer.fit(examples)
            self._described.clear()

        everybody = [record.person for record in draw.enrolled]
        if self.row.settings.real_views:
            self.views, self.people = self.photos.grid(draw, everybody, self.row.takes(draw))
        elif self.synthesizer:
            self.views, self.people = self._virtual_views(self.synthesizer)
        else:
            stored = self.photos.describe(self.recognizer, draw.enrolled, enrolled=True)
            self._stored = stored.embeddings
            self.views = None
            self.people = [person for person, found in zip(everybody, stored.found.tolist(), strict=True) if found]
            self._columns = stored.found
            return
        self._stored = self.recognizer.embed(self.views.flatten())
        self._columns = torch.tensor([person in self.people for person in everybody], device=self.model.device)

    def score(self, condition: str) -> Scored:
        """Score this process's share of the probes, and gather the other processes' shares."""
        probes = self._probes()
        mine = probes[workers.share(len(probes))]
        photos = self._probe_photos(condition)
        key = photos, *(probe.file for probe in mine)
        if key not in self._described:  # Many draws share their probes.
            self._described[key] = photos.describe(self.recognizer, mine)
        described = self._described[key]

        scores = torch.full((len(mine), len(self._columns)), -torch.inf, device=self.model.device)
        needed = scores.new_full((len(mine),), torch.inf)
        judge = self._judge(probes)
        if described.embeddings is not None and self._stored is not None:
            compared = self.recognizer.score(described.embeddings, self._stored).to(scores)
            if self.views is not None:
                compared = self._best_view(compared, mine, described.found)
            scores.masked_scatter_(described.found[:, None] & self._columns, compared)
            if judge:
                needed.masked_scatter_(described.found, judge.needed(described.embeddings, self._stored, compared))
                needed.masked_fill_(described.flawed, torch.inf)
        scores = workers.gathered(scores, len(probes)).cpu()
        return Scored(probes, scores, workers.gathered(needed, len(probes)).cpu() if judge else None)

    def _virtual_views(self, synthesizer: Synthesizer) -> tuple[Faces, list[str]]:
        draw, settings = self.draw, self.row.settings
        photos = self.photos
        if settings.points:
            photos = self._photos(settings.points, points=read_points(Path(settings.faces, settings.points)))
        examples, prototypes = photos.grid(draw, self.row.prototypes(draw), self.row.takes(draw))
        examples = eye_normalised(examples)
        synthesizer.fit(examples)

        faces, found = photos(draw.enrolled)
        people = [record.person for record, has_face in zip(draw.enrolled, found.tolist(), strict=True) if has_face]
        faces = eye_normalised(faces)
        size = chunk_size(faces.image.shape[1:].numel(), self.model.device, _SYNTHESIZED_PIXELS)
        views = Faces(*faces.in_chunks(lambda part: synthesizer(part).tensors(), size))
        if not set(people) & set(prototypes):
            return views, people
        # An enrolled prototype gets its views from the other prototypes (§5.3).
        place = {person: index for index, person in enumerate(people + prototypes)}
        views = Faces.cat([views, synthesizer.held_out(examples[:, 0])])
        return views[[place[person] for person in people]], people

    def _probes(self) -> list[Record]:
        """The draw's probes. Those that are stored as real views are left out, unless that would leave none."""
        probes = self.draw.probes + (self.draw.enrolled if self.row.settings.with_enrolled else [])
        if not self.row.settings.real_views:
            return probes
        return [probe for probe in probes if self._stored_view(probe) is None] or probes

    def _stored_view(self, probe: Record) -> int | None:
        """Which of its person's real views a probe is, if it is one."""
        takes = self.row.takes(self.draw)
        is_stored = probe.take in takes and self.draw.photos.get((probe.person, probe.take)) == probe
        return takes.index(probe.take) if is_stored else None

    def _best_view(self, scores: Tensor, probes: list[Record], found: Tensor) -> Tensor:
        """(N, people), from the scores (N, people × V) of the probes in which a face was `found`."""
        scores = scores.unflatten(1, (len(self.people), -1))
        if self.row.settings.real_views:
            # A probe that is itself a stored view is compared with nobody's view at its own pose.
            own = [self._stored_view(probe) for probe in probes]
            barred = found.new_tensor([[view == index for view in range(scores.shape[2])] for index in own])
            scores = scores.masked_fill(barred[found][:, None], -torch.inf)
        return scores.amax(2)

    def _judge(self, probes: list[Record]) -> Model | None:
        """The model whose threshold applies. Another recognizer has the uncalibrated one, where there are strangers."""
        if self.views is not None or self.draw.pairs:
            return None
        if self.recognizer is self.model.recognizer:
            return self.model
        has_strangers = {probe.person for probe in probes} - {record.person for record in self.draw.enrolled}
        return self.model.using(self.recognizer) if has_strangers else None

    def _probe_photos(self, condition: str) -> Photos:
        finder = self.row.make("finder", nn.Module).to(self.model.device)
        if finder is self.model.finder:
            return self._photos(condition, condition=condition)
        key: Hashable = condition, OmegaConf.to_yaml(self.row.config.finder)
        if isinstance(finder, TemplateFinder):
            key = key, self.draw.name, self.draw.enrolled[0].series, *self.draw.prototypes
            examples, _ = self.photos.grid(self.draw, self.draw.prototypes, self.draw.takes)
            finder.fit(examples)
        return self._photos(key, finder=finder, condition=condition)

    def _photos(self, key: Hashable, **options: Any) -> Photos:
        """The run's `Photos` of that `key`, in the crops that the recognizer wants."""
        settings = self.row.settings
        shared: dict[str, Any] = {
            "colour": self.recognizer.colour,
            "crop": tuple(self.recognizer.crop),
            "subject": self.row.draws[0].subject,
            "seed": settings.seed,
        }
        key = key, *shared.values()
        if key not in self._found:
            self._found[key] = Photos(Path(settings.faces), self.model, **shared, **options)
        return self._found[key]
