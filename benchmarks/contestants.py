"""vvtorch and its peers behind one interface, and the figures that compare them on a gallery."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from benchmarks.peers import Peer
from vvtorch import Model, ops
from vvtorch.faces import Embeddings, Faces
from vvtorch.nn.light import to_grey

_SKIN = (50, 280, 117, 346, 9, 195)
"""Landmarks on the cheeks, between the brows and on the nose, which hair and beards seldom cover."""


@dataclass(frozen=True)
class Task:
    """Probe files, and galleries drawn from enrolled files, to search them in."""

    probes: list[Path]
    probe_people: list[str]
    enrolled: list[Path]
    enrolled_people: list[str]
    galleries: list[list[int]]
    """Each is some of the enrolled files, by index."""
    central: bool = False
    """Whether the face that counts is the one nearest the middle, and not the largest."""


@dataclass(frozen=True)
class Answers:
    """The best matches of many searches, one for each probe in each gallery."""

    person: np.ndarray
    """Whose photo each probe is."""
    member: np.ndarray
    """Whether that person is in the gallery."""
    right: np.ndarray
    """Whether the best match is that person."""
    margin: np.ndarray
    """The best score, less the score that it needs if the contestant has a threshold of its own."""

    def of(self, people: Sequence[str]) -> "Answers":
        """Those for some people's probes."""
        kept = np.isin(self.person, people)
        return Answers(self.person[kept], self.member[kept], self.right[kept], self.margin[kept])

    def rank1(self) -> float:
        """The percentage of members' probes whose best match is right."""
        return float(100 * self.right[self.member].mean())

    def named(self, threshold: float = 0.0) -> float:
        """The percentage of members' probes that get the right name."""
        return float(100 * (self.right & (self.margin > threshold))[self.member].mean())

    def strangers_named(self, threshold: float = 0.0) -> float:
        """The percentage of strangers' probes that get a name."""
        return float(100 * (self.margin[~self.member] > threshold).mean())

    def threshold_for(self, percent: float) -> float:
        """The lowest threshold that names no more than that percentage of these strangers."""
        margins = np.sort(self.margin[~self.member])[::-1]
        allowed = round(percent / 100 * len(margins))
        return float(margins[allowed]) if allowed < len(margins) else -np.inf


class Contestant:
    """Anything that scores files against each other."""

    def scores(self, task: Task) -> Tensor:
        """(P, E): every probe against every enrolled file, with −inf where either has no face."""
        raise NotImplementedError

    def needed(self, task: Task, scores: Tensor, gallery: list[int], people: int) -> Tensor:
        """(P,): what each probe's best score needs, given its `scores` (P, G) in a gallery of that many `people`."""
        return scores.new_zeros(len(scores))

    def answers(self, task: Task) -> Answers:
        """Search each gallery. Where a task has no strangers, each probe also plays one, without its own person."""
        table = self.scores(task)
        probes = np.array(task.probe_people)
        searches = []
        for gallery in task.galleries:
            own = torch.from_numpy(probes[:, None] == np.array(task.enrolled_people)[gallery])
            scores = table[:, gallery]
            searches.append(self._search(task, scores, own, gallery, len(gallery)))
            if own.any(1).all():
                without_own = scores.masked_fill(own, -torch.inf)
                searches.append(self._search(task, without_own, torch.zeros_like(own), gallery, len(gallery) - 1))
        member, right, margin = (torch.cat(field).numpy() for field in zip(*searches, strict=True))
        return Answers(np.tile(probes, len(searches)), member, right, margin)

    def _search(self, task: Task, scores: Tensor, own: Tensor, gallery: list[int], people: int) -> list[Tensor]:
        best = scores.max(1)
        right = own.gather(1, best.indices[:, None])[:, 0] & best.values.isfinite()
        return [own.any(1), right, best.values - self.needed(task, scores, gallery, people)]


class Rival(Contestant):
    """A peer, whose embeddings are kept in the folder `cache`."""

    def __init__(self, peer: Peer, cache: Path) -> None:
        self.peer = peer
        self.cache = cache

    def scores(self, task: Task) -> Tensor:
        described = self.peer.describe_cached(task.probes + task.enrolled, task.central, self.cache)
        return torch.from_numpy(self.peer.scores(*np.split(described, [len(task.probes)]))).float()


class Ours(Contestant):
    """A model at its default threshold. Each file goes through the pipeline once."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.skin: dict[Path, float] = {}
        """The grey level of the skin in each file in which a face was found."""
        self._embeddings: dict[tuple[Path, bool], Embeddings | None] = {}
        self._flawed: set[Path] = set()

    def scores(self, task: Task) -> Tensor:
        self._probes, self._has_probe = self._describe(task.probes, task.central, enrolled=False)
        self._enrolled, self._has_enrolled = self._describe(task.enrolled, task.central, enrolled=True)
        scores = self.model.recognizer.score(self._probes, self._enrolled).float().cpu()
        return scores.where(self._has_probe[:, None] & self._has_enrolled, -torch.inf)

    def needed(self, task: Task, scores: Tensor, gallery: list[int], people: int) -> Tensor:
        missing = int((~self._has_enrolled[gallery]).sum())
        scores = scores.to(self.model.device)
        needed = self.model.needed(self._probes, self._enrolled[gallery], scores, max(1, people - missing)).cpu()
        judged = torch.tensor([path not in self._flawed for path in task.probes]) & self._has_probe
        return needed.where(judged, torch.inf)

    def _describe(self, paths: list[Path], central: bool, *, enrolled: bool) -> tuple[Embeddings, Tensor]:
        """An embedding for every file, and which files have a face. The others get a stand-in."""
        new = [path for path in dict.fromkeys(paths) if (path, enrolled) not in self._embeddings]
        for result in self.model.run(new, enrolled=enrolled, subject="central" if central else "largest"):
            skin = _skin(result.faces)
            for page in result.pages:
                path = new[page.index]
                self._embeddings[path, enrolled] = None
                for face in page.faces:
                    assert result.embeddings is not None
                    self._embeddings[path, enrolled] = result.embeddings[face.index]
                    self.skin[path] = skin[face.index]
                    if face.flaw:
                        self._flawed.add(path)
        embeddings = [self._embeddings[path, enrolled] for path in paths]
        stand_in = next(embedding for embedding in embeddings if embedding)
        has_face = torch.tensor([embedding is not None for embedding in embeddings])
        return Embeddings.cat([embedding or stand_in for embedding in embeddings]), has_face


def _skin(faces: Faces) -> list[float]:
    """Each face's median grey level at the `_SKIN` landmarks."""
    if not len(faces):
        return []
    points = faces.landmarks[:, _SKIN, :2].mT[..., None]
    return ops.sample(ops.blur(to_grey(faces.image), 1.5), points).flatten(1).median(1).values.tolist()
