"""Training the default recognizer from nothing: the descriptor, then the statistics, and then, if asked, tuning."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from vvtorch.recognition import PatchRecognizer
from vvtorch.recognition.gains import Gain
from vvtorch.recognition.patches.descriptor import Descriptor
from vvtorch.training.augment.lamps import Lamps
from vvtorch.training.loop import Run, Schedule
from vvtorch.training.recognizer.descriptor import train_descriptor
from vvtorch.training.recognizer.examples import Examples
from vvtorch.training.recognizer.pairs import Augmentations, Pairs
from vvtorch.training.recognizer.statistics import fit_statistics
from vvtorch.training.recognizer.tuning import tune
from vvtorch.training.recognizer.validation import Validation
from vvtorch.training.workers import own_random

log = logging.getLogger(__name__)

_TUNING_RATE = 0.05


@dataclass(frozen=True)
class RecognizerSettings:
    """How a recognizer is trained. `conf/train.yaml` explains each."""

    steps: int
    batch: int
    widths: Sequence[int]
    blocks: Sequence[int]
    lamps: int
    tuning_steps: int
    tuning_batch: int
    always_tune: bool
    augmentations: Augmentations


def train_recognizer(
    reference: Tensor, known: Examples, held_out: Examples, settings: RecognizerSettings, run: Run
) -> tuple[PatchRecognizer, dict[str, float]]:
    """Train a recognizer, or go on from the run's checkpoints.

    Args:
        reference: (POINTS, 3), the frontal mean shape.
        known: The faces to learn from.
        held_out: Other people's, to judge it by.
        settings: Its size, and how long to train.
        run: The checkpoints, the device and the seed.

    Returns:
        The recognizer, and its `Validation` error after each stage.
    """
    with own_random(f"recognizer {run.seed}", shared=True):
        recognizer = PatchRecognizer(reference, Descriptor(settings.widths, settings.blocks)).to(run.device)
        lamps = Lamps(reference, settings.lamps)
    halves = known.halves(recognizer)
    pairs = Pairs(known, halves, lamps, settings.augmentations)
    validation = Validation(held_out)
    train_descriptor(recognizer, pairs, Schedule(settings.steps, settings.batch, every=500), run, validation)
    fit_statistics(recognizer, known, halves)
    errors = {"fitted": validation(recognizer)}
    if not settings.tuning_steps:
        return recognizer, errors

    tuned = copy.deepcopy(recognizer)
    schedule = Schedule(settings.tuning_steps, settings.tuning_batch, every=100, rate=_TUNING_RATE, weight_decay=0)
    tune(tuned, known, schedule, run, lambda: {"error": validation(tuned)})
    errors["tuned"] = validation(tuned)
    gain = Gain(errors["fitted"], errors["tuned"])
    log.info("with tuning, held-out %s", gain)
    return tuned if gain.worthwhile or settings.always_tune else recognizer, errors
