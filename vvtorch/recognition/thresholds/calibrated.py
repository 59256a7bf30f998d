"""The threshold that `vvtorch.calibrate` fits, which knows about quality, light and pose."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.faces import Embeddings
from vvtorch.nn.stored import Stored
from vvtorch.ops.precision import no_autocast
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.thresholds.base import RATE, WIDEST_POSE, ThresholdRule, cohort_of
from vvtorch.recognition.thresholds.strangers import FACTORS, StrangerScores

TAIL_STEP, TAIL_STEPS = 0.5, 48
"""The tail is tabulated at the chances exp(−TAIL_STEP × k), for k from 1 to TAIL_STEPS."""

_AIM = 0.4
"""It aims at this share of the promised rate, which leaves room for cameras and people that calibration never saw."""
_OWN_LEVEL = 0.3
"""In spreads: how far one probe's scores against everybody may lie from what was predicted."""
_SHARED_LEVEL = 0.9, 1.7
"""How much further an unfamiliar camera or printing may move them, for two photos lit unlike and just alike."""
_TRUST = 30.0
"""How many people of the cohort count as much as the predicted spread does."""
_DUPLICATE = 6.0
"""Somebody who scores this many spreads above the cohort's median is the same person under a second name."""
_CLEAN, _SPOILT = 0.3, 0.7
"""Between these estimates of how spoilt a pair is, it passes from the one tail to the other."""
_TOO_POOR = 0.25
"""A photo is too poor if it would get its owner named less than this share as often as an ordinary one."""


class CalibratedThreshold(ThresholdRule):
    """Asks of each pair a score that two strangers in such photos would seldom reach.

    `StrangerScores` predicts a stranger's mean and spread for the pair, and the cohort corrects both. The score needed
    is mean + z × spread, where strangers passed z with a chance of rate / people in calibration.

    Args:
        inputs: The width of `face_inputs`.
        yaw: The widest yaw that calibration saw enough of, in degrees.
    """

    tails: Tensor
    """(2, TAIL_STEPS): the z of each chance, for photos as taken and for spoilt ones, which are less predictable."""
    forms: Tensor
    """(terms, 2): linear forms in `terms`. The first is how often a photo gets its owner named, over how often an
    ordinary one does. The second is how spoilt it is, from 0 to 1."""

    def __init__(self, inputs: int, yaw: float = WIDEST_POSE[0]) -> None:
        super().__init__()
        self.yaw = yaw
        self.anchors = Stored[Embeddings]()
        self.strangers = StrangerScores(inputs)
        self.register_buffer("tails", torch.zeros(2, TAIL_STEPS))
        self.register_buffer("forms", F.pad(torch.zeros(2 * inputs, 2), (0, 0, 1, 0), value=1.0))

    @property
    def widest_pose(self) -> tuple[float, float]:
        return self.yaw, WIDEST_POSE[1]

    def conditions(self, recognizer: Recognizer, embeddings: Embeddings) -> Tensor:
        """(N, 2 + FACTORS + L): each face's two `forms`, its factors, and its lighting."""
        return self.conditions_from(face_inputs(recognizer, embeddings, self.anchors.get()), embeddings.lighting)

    @no_autocast
    def conditions_from(self, inputs: Tensor, lighting: Tensor) -> Tensor:
        """`conditions`, given the faces' `face_inputs` (N, I) and lighting (N, L)."""
        inputs = self.strangers.standardise(inputs.to(self.tails))
        return torch.cat([terms(inputs) @ self.forms, self.strangers.factors(inputs), lighting.to(inputs)], 1)

    def too_poor(self, conditions: Tensor) -> Tensor:
        return conditions[:, 0] < _TOO_POOR

    def predict(self, probes: Tensor, enrolled: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From `conditions` (P, C) and (E, C), strangers' mean and spread, and the lighting similarity: each (P, E)."""
        similarity = (probes[:, 2 + FACTORS :] @ enrolled[:, 2 + FACTORS :].T).clamp(0, 1)
        mean, spread = self.strangers(probes[:, 2 : 2 + FACTORS], enrolled[:, 2 : 2 + FACTORS], similarity)
        return mean, spread, similarity

    @no_autocast
    def pairwise(self, probes: Tensor, enrolled: Tensor, people: int = 1, rate: float = RATE) -> Tensor:
        mean, spread, similarity = self.predict(probes, enrolled)
        deviations = _student(self.deviations(probes, enrolled, people, rate), 0)
        return mean + spread * deviations * (1 + _shared(similarity).square()).sqrt()

    @no_autocast
    def needed(self, scores: Tensor, probes: Tensor, enrolled: Tensor, people: int, rate: float = RATE) -> Tensor:
        mean, spread, similarity = self.predict(probes, enrolled)
        best = scores.argmax(1, keepdim=True)
        cohort = cohort_of(scores)
        shift, scale = _corrections((scores - mean) / spread, cohort, _shared(similarity), best)
        deviations = self.deviations(probes, enrolled, people, rate).gather(1, best)[:, 0]
        deviations = shift + scale * _student(deviations, cohort.sum(1))
        return mean.gather(1, best)[:, 0] + spread.gather(1, best)[:, 0] * deviations

    def deviations(self, probes: Tensor, enrolled: Tensor, people: int, rate: float) -> Tensor:
        """(P, E): the z that the best of that many strangers seldom passes, by linear interpolation in the tables."""
        place = max(0.0, -math.log(_AIM * rate / people) / TAIL_STEP - 1)
        below = min(int(place), TAIL_STEPS - 2)
        as_taken, spoilt = self.tails[:, below].lerp(self.tails[:, below + 1], place - below)
        both = (probes[:, 1:2] + enrolled[:, 1]) / 2
        return as_taken.lerp(spoilt, ((both - _CLEAN) / (_SPOILT - _CLEAN)).clamp(0, 1))


def terms(standardised: Tensor) -> Tensor:
    """(N, 1 + 2 I): 1, the inputs (N, I), and their sizes, as a photo can be poor at either end of a measure."""
    return F.pad(torch.cat([standardised, standardised.abs()], 1), (1, 0), value=1.0)


def face_inputs(recognizer: Recognizer, embeddings: Embeddings, anchors: Embeddings) -> Tensor:
    """What a calibrated threshold knows of each face.

    Args:
        recognizer: It scores the faces against the anchors.
        embeddings: (N,).
        anchors: (A,), average faces. A face's scores against them show how blurred, masked or commonplace it looks
            to this recognizer.

    Returns:
        (N, Q + 4 + A): its quality, terms of its pose, and those scores.
    """
    yaw, pitch = embeddings.pose.deg2rad().unbind(1)
    pose = torch.stack([yaw.sin(), yaw.sin().abs(), yaw.cos(), pitch], 1)
    return torch.cat([embeddings.quality, pose, recognizer.score(embeddings, anchors).to(pose)], 1)


def _student(deviations: Tensor, cohort: Tensor | int) -> Tensor:
    """A spread that few people have confirmed is uncertain, which widens the tail as it does for Student's t."""
    return deviations * (1 + (deviations.square() + 1) / (4 * (cohort + _TRUST)))


def _shared(similarity: Tensor) -> Tensor:
    """How far, in spreads, an unfamiliar camera may move the score of a pair with this lighting similarity."""
    unlike, alike = _SHARED_LEVEL
    return unlike + (alike - unlike) * similarity.square()


def _corrections(residuals: Tensor, in_cohort: Tensor, shared: Tensor, best: Tensor) -> tuple[Tensor, Tensor]:
    """What the cohort says of the prediction for each probe's best match.

    A probe's residuals are taken to be a × _OWN_LEVEL + b × shared + noise, where a and b are standard Gaussians.
    This is Bayesian linear regression for a and b, and with no cohort it changes nothing.

    Args:
        residuals: (P, K), the scores less their predicted means, in predicted spreads.
        in_cohort: (P, K), which of them are other people's.
        shared: (P, K), from `_shared`.
        best: (P, 1), the column of the best match.

    Returns:
        The mean (P,) and deviation (P,) that the best match's residual would have, if it were a stranger's.
    """
    # Two zeros stand for the prediction, so that a cohort of one duplicate is not its own median.
    median = F.pad(residuals.where(in_cohort, torch.nan), (0, 2)).nanmedian(1, keepdim=True).values
    counts = in_cohort & (residuals < median + _DUPLICATE)
    residuals = residuals.where(counts, 0)
    terms = torch.stack([torch.full_like(shared, _OWN_LEVEL), shared], -1)
    design = terms * counts[..., None]
    noise = 1 - _OWN_LEVEL**2

    precision = design.mT @ design / noise + torch.eye(2, dtype=design.dtype, device=design.device)
    covariance = torch.linalg.inv_ex(precision).inverse
    levels = covariance @ design.mT @ residuals[..., None] / noise
    unexplained = (residuals - (design @ levels)[..., 0]).square().sum(1)
    variance = (unexplained + _TRUST * noise) / (counts.sum(1) + _TRUST)

    at_best = terms.take_along_dim(best[..., None], 1)
    doubt = (at_best @ covariance @ at_best.mT)[:, 0, 0]
    return (at_best @ levels)[:, 0, 0], (variance + doubt).sqrt()
