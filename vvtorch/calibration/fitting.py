"""From examples to a threshold. What must hold for new people is measured on people who were left out."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from vvtorch import ops
from vvtorch.calibration.examples import Examples
from vvtorch.calibration.predicting import learn_strangers
from vvtorch.errors import DataError
from vvtorch.recognition.base import Recognizer
from vvtorch.recognition.thresholds.base import RATE
from vvtorch.recognition.thresholds.calibrated import TAIL_STEP, TAIL_STEPS, CalibratedThreshold, face_inputs, terms

FEWEST_PEOPLE = 20
"""Fewer people make too few pairs to say anything of the rarest hundredth of them."""

_FOLDS = 3
_ENOUGH_PAIRS = 10
"""A quantile is read from the data as long as this many pairs of people lie beyond it, and extrapolated past that."""
_SLOPE_SPAN = 6
"""How many steps of the table give the slope to extrapolate with."""
_LEAST_SLOPE = 0.4
"""In spreads for each factor of e in chance. A Gaussian's is 0.3 at a chance of 0.001, and faces' tails are heavier."""

_SEEN_BY, _YAW_MARGIN, _LEAST_YAW = 8, 20.0, 55.0
"""Faces are judged out to a margin beyond the yaw that this many people were seen at, and always to the least yaw."""
_FORM_RIDGE = 50.0
_WORTH_GALLERY = 100
"""A photo's worth is how often it would get its owner named among this many people."""


@dataclass(frozen=True)
class Fold:
    """Some of the people, their scores (N, N), and a threshold whose `strangers` never saw them."""

    examples: Examples
    scores: Tensor
    threshold: CalibratedThreshold


def fit_threshold(recognizer: Recognizer, examples: Examples, *, seed: int = 0) -> CalibratedThreshold:
    """Fit a threshold to a recognizer.

    Args:
        recognizer: Only its `score` is used.
        examples: Faces of people whom the recognizer did not learn from.
        seed: The same seed gives the same threshold.

    Raises:
        DataError: There are fewer than `FEWEST_PEOPLE` people, or the recognizer scores all of them alike.
    """
    return fit_with_folds(recognizer, examples, seed)[0]


@torch.no_grad()
def fit_with_folds(recognizer: Recognizer, examples: Examples, seed: int) -> tuple[CalibratedThreshold, list[Fold]]:
    """`fit_threshold`, and the folds that set its tail."""
    if examples.people < FEWEST_PEOPLE:
        raise DataError(f"there are faces of {examples.people} people; expected at least {FEWEST_PEOPLE} to calibrate")
    embeddings = examples.embeddings
    scores = embeddings.in_chunks(lambda part: [recognizer.score(part, embeddings).float()], 512)[0]
    finite = scores[scores.isfinite()]
    if not len(finite) or finite.amin() == finite.amax():
        raise DataError("the recognizer gives every pair of faces the same score, so no threshold can part them")

    yaw = _widest_yaw(examples)
    with torch.random.fork_rng(devices=[] if scores.is_cpu else [scores.device]):
        torch.default_generator.manual_seed(seed)
        folds = []
        for left_out in _split(examples):
            kept = ~left_out
            partial = learn_strangers(recognizer, examples[kept], scores[kept][:, kept], yaw)
            folds.append(Fold(examples[left_out], scores[left_out][:, left_out], partial))
        threshold = learn_strangers(recognizer, examples, scores, yaw)

    tails = _tails(recognizer, folds)
    for each in (threshold, *(fold.threshold for fold in folds)):
        each.tails.copy_(tails)
        each.forms[:, 1] = _form(_terms(recognizer, each, examples), (examples.kind > 0).float())
    _fit_worth(recognizer, threshold, examples, scores)
    return threshold, folds


def _split(examples: Examples) -> Iterator[Tensor]:
    """Which examples (N,) are in each fold. Each set's people are dealt out evenly."""
    people, person = examples.person.unique(return_inverse=True)
    source = torch.zeros_like(people).scatter_(0, person, examples.source)
    order = (source + torch.rand(len(people)).to(source.device)).argsort()
    fold = order.argsort() % _FOLDS
    return (fold[person] == number for number in range(_FOLDS))


def _widest_yaw(examples: Examples) -> float:
    clean = examples[examples.kind == 0]
    people, person = clean.person.unique(return_inverse=True)
    yaw = clean.embeddings.pose[:, 0].abs()
    widest = yaw.new_zeros(len(people)).scatter_reduce_(0, person, yaw, "amax")
    seen = widest.topk(min(_SEEN_BY, len(people))).values[-1].item()
    return 180.0 if seen + _YAW_MARGIN >= 90 else max(_LEAST_YAW, seen + _YAW_MARGIN)


def _tails(recognizer: Recognizer, folds: list[Fold]) -> Tensor:
    """(2, TAIL_STEPS): how many spreads above their predicted mean strangers score, at each chance of the table.

    Pairs of photos as taken and pairs of spoilt photos each give a tail. The second is at least the first.
    """
    residuals: dict[bool, list[Tensor]] = {False: [], True: []}
    person_pairs = dict.fromkeys(residuals, 0)
    for fold in folds:
        examples = fold.examples
        conditions = fold.threshold.conditions(recognizer, examples.embeddings)
        mean, spread, _ = fold.threshold.predict(conditions, conditions)
        residual = (fold.scores - mean) / spread
        alike = (examples.source[:, None] == examples.source) & (examples.kind[:, None] == examples.kind)
        wrong = alike & (examples.person[:, None] != examples.person) & residual.isfinite()
        for spoilt in residuals:
            pairs = wrong & ((examples.kind > 0) == spoilt)
            first, second = examples.person[pairs.nonzero()].unbind(1)
            residuals[spoilt].append(residual[pairs])
            person_pairs[spoilt] += len((first * (examples.person.max() + 1) + second).unique()) // 2
    tails = [_quantiles(torch.cat(residuals[spoilt]), count) for spoilt, count in person_pairs.items() if count]
    return torch.stack([tails[0], tails[0].maximum(tails[-1])])


def _quantiles(residuals: Tensor, person_pairs: int) -> Tensor:
    """The table of one sample's tail. Past what the sample can show, it falls off exponentially."""
    steps = torch.arange(1, TAIL_STEPS + 1, device=residuals.device)
    ranks = (torch.exp(-TAIL_STEP * steps) * len(residuals)).long()
    table = residuals.sort(descending=True).values[ranks]
    last = max(_SLOPE_SPAN, int(math.log(person_pairs / _ENOUGH_PAIRS) / TAIL_STEP) - 1)
    slope = ((table[last] - table[last - _SLOPE_SPAN]) / _SLOPE_SPAN).clamp_min(_LEAST_SLOPE * TAIL_STEP)
    return table.where(steps <= last, table[last] + slope * (steps - 1 - last))


def _fit_worth(recognizer: Recognizer, threshold: CalibratedThreshold, examples: Examples, scores: Tensor) -> None:
    """Learn how often a photo, once enrolled, gets its owner's other photos named."""
    conditions = threshold.conditions(recognizer, examples.embeddings)
    clean = examples.kind == 0
    # A gallery of that size confirms the prediction. `pairwise` allows for having none, and would name too few to fit.
    mean, spread, _ = threshold.predict(conditions[clean], conditions)
    named = scores[clean] >= mean + spread * threshold.deviations(conditions[clean], conditions, _WORTH_GALLERY, RATE)
    right = (examples.person[clean, None] == examples.person) & (examples.photo[clean, None] != examples.photo)
    known = right.any(0)
    share = (named & right).sum(0) / right.sum(0).clamp_min(1)
    if (known & clean).sum() < FEWEST_PEOPLE or not share[clean].any():
        return
    worth = share[known] / share[known & clean].mean()
    threshold.forms[:, 0] = _form(_terms(recognizer, threshold, examples)[known], worth)


def _terms(recognizer: Recognizer, threshold: CalibratedThreshold, examples: Examples) -> Tensor:
    inputs = face_inputs(recognizer, examples.embeddings, threshold.anchors.get())
    return terms(threshold.strangers.standardise(inputs.float()))


def _form(terms: Tensor, values: Tensor) -> Tensor:
    """The weights (T,) by which terms (N, T), of which the first is 1, best give values (N,)."""
    form = ops.coefficients(values - values.mean(), terms.T, ridge=_FORM_RIDGE)
    form[0] += values.mean()
    return form
