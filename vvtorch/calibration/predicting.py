"""Learning what strangers score, from every pair of different people among the examples."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.calibration.examples import KINDS, Examples
from vvtorch.faces import Embeddings
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.thresholds.calibrated import CalibratedThreshold, face_inputs
from vvtorch.recognition.thresholds.strangers import StrangerScores

_FEWEST_IN_ANCHOR = 8
"""An anchor averages at least this many people, so that a model file holds nobody's own embedding."""
_MOST_AXES, _PEOPLE_PER_AXIS = 16, 20
"""Anchors lie along this many principal axes. With few people, an axis would describe only those people."""

_STEPS = 300
_GROUPS, _GROUP_SIZE = 16, 48
"""Each step takes all pairs within this many groups of this many faces."""
_LEARNING_RATE = 0.02
_WEIGHT_DECAY = 0.1
_INPUT_NOISE = 0.6
"""In deviations. It keeps the network from learning single photos by heart."""
_UPPER = 0.99
_UPPER_DEVIATIONS = 2.326
"""The spread is fitted so that this quantile lies where a Gaussian's would, as only the upper tail matters."""


def learn_strangers(recognizer: Recognizer, examples: Examples, scores: Tensor, yaw: float) -> CalibratedThreshold:
    """A threshold with its anchors and its `strangers` fitted, but not yet its tail.

    Args:
        recognizer: What gave the scores.
        examples: (N,).
        scores: (N, N), of each example against each.
        yaw: The widest yaw to judge.
    """
    anchors = _anchors(examples)
    inputs = face_inputs(recognizer, examples.embeddings, anchors).float()
    threshold = CalibratedThreshold(inputs.shape[1], yaw).to(inputs.device)
    threshold.anchors.set(anchors)
    _descend(threshold.strangers, inputs, examples, scores)
    return threshold.requires_grad_(False)


def _anchors(examples: Examples) -> Embeddings:
    """Average faces: of each kind, of each set, and at both ends of the principal axes of the vectors."""
    vectors = examples.embeddings.vector.float()
    count = min(_MOST_AXES, examples.people // _PEOPLE_PER_AXIS, vectors.shape[1])
    members = [examples.kind >= 0]
    members += [examples.kind == kind for kind in range(len(KINDS))]
    members += [(examples.source == source) & (examples.kind == 0) for source in range(len(examples.sets))]
    if count:
        coordinates = torch.pca_lowrank(vectors, count)[0].T
        members += list(coordinates > coordinates.quantile(0.75, dim=1, keepdim=True))
    kept = [among for among in members if len(examples.person[among].unique()) >= _FEWEST_IN_ANCHOR]
    weights = F.normalize(torch.stack(kept).float(), p=1, dim=1)
    return examples.embeddings.map(lambda field: weights.to(field) @ field)


def _groups(examples: Examples, count: int) -> Tensor:
    """(count, _GROUP_SIZE): random groups of faces, in which the rare and risky pairs are common.

    A group is mostly of one set, half as taken and half spoilt in one way. A set is drawn by the root of its people.
    """
    sources = examples.source.unique()
    kinds = examples.kind.unique()
    in_source = examples.source == sources[:, None]
    of_kind = examples.kind == kinds[:, None]
    clean_or_kind = F.normalize((in_source[:, None] & of_kind).float(), p=1, dim=2)
    chances = clean_or_kind + clean_or_kind[:, :1] + 0.2 / len(examples)
    people = torch.tensor([float(len(examples.person[among].unique())) for among in in_source])
    cells = people.sqrt().repeat_interleave(len(kinds)).multinomial(count, replacement=True).to(sources.device)
    drawn = chances.flatten(0, 1).multinomial(count * _GROUP_SIZE, replacement=True).view(-1, count, _GROUP_SIZE)
    return drawn[cells, torch.arange(count, device=cells.device)]


@torch.enable_grad()
def _descend(strangers: StrangerScores, inputs: Tensor, examples: Examples, scores: Tensor) -> None:
    """Fit the mean by least squares, and the spread by quantile regression."""
    groups = _groups(examples, _STEPS * _GROUPS).view(_STEPS, _GROUPS, _GROUP_SIZE)
    person = examples.person
    lighting = examples.embeddings.lighting.float()
    wrong = scores[(person[:, None] != person) & scores.isfinite()]
    strangers.level.copy_(wrong.mean())
    strangers.unit.copy_(wrong.std())
    strangers.centre.copy_(inputs.mean(0))
    # An input that never varied says nothing, and an infinite scale silences it.
    strangers.scale.copy_(inputs.std(0).where(inputs.amax(0) > inputs.amin(0), torch.inf))
    inputs = strangers.standardise(inputs)

    optimiser = torch.optim.AdamW(strangers.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, _STEPS)
    for faces in groups:
        noisy = inputs[faces] + _INPUT_NOISE * torch.randn_like(inputs[faces])
        factors = strangers.factors(noisy)
        mean, spread = strangers(factors, factors, (lighting[faces] @ lighting[faces].mT).clamp(0, 1))
        observed = scores[faces[:, :, None], faces[:, None]]
        counts = (person[faces][:, :, None] != person[faces][:, None]) & observed.isfinite()
        error = (observed - mean).where(counts, 0)

        squared = (error / spread.detach()).square() / 2
        excess = (error.detach() - _UPPER_DEVIATIONS * spread) / spread.detach()
        pinball = excess * (_UPPER - (excess < 0).float()) / (1 - _UPPER)
        loss = ((squared + pinball / 4) * counts).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
