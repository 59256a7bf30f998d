"""Calibration from start to end: labelled photos in, a model with its threshold out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from vvtorch.calibration.adapting import Adaptation, framed
from vvtorch.calibration.examples import LabelledPhotos, as_pairs, describe, sample
from vvtorch.calibration.fitting import fit_with_folds
from vvtorch.calibration.report import Row, measure_all, table
from vvtorch.model import Model, pretrained
from vvtorch.recognition import Fused, Network
from vvtorch.recognition.patches.recognizer import FEATURES
from vvtorch.recognition.thresholds.base import RATE


@dataclass(frozen=True)
class Calibration:
    """A calibrated model, and what was measured on the way. Print it for a report."""

    model: Model
    rows: list[Row]
    """How it did on each third of the people, when it had learnt from the other two."""
    notes: list[str]
    """What was used and what was decided, a sentence each."""

    def __str__(self) -> str:
        heading = f"On people left out in turn, where at most {RATE:.0%} of strangers should be named:"
        return "\n".join([*self.notes, heading, table(self.rows)])


def calibrate(
    model: Model, photos: LabelledPhotos, *, sets: Sequence[str] | None = None, adapt: bool = True, seed: int = 0
) -> Calibration:
    """Fit a threshold that keeps strangers unnamed, to any recognizer.

    Args:
        model: Its threshold is replaced in the result, and it is not changed itself.
        photos: A folder with a folder for each person, or (person, photo) pairs, of at least 20 people whom the
            recognizer did not learn from. One photo each is enough for the threshold. More let it report how many
            people it names, and say when a photo is too poor to enrol.
        sets: For each photo, the name of the collection that it is from. A small collection then counts for more.
        adapt: Also try whitening, turning by pose and, for a `Network`, fitting its crop and fusion with the shipped
            recognizer. Whitening, turning and fusion are kept only where held-out people gain.
        seed: The same seed gives the same result.

    Returns:
        The calibrated model, and its report. The model holds averages of many faces, and nobody's own embedding.

    Raises:
        DataError: The folder is missing, or too few people have a face in it.
    """
    pairs = as_pairs(photos)
    recognizer, partner = model.recognizer, None
    if adapt and isinstance(recognizer, Network):
        chosen = sample([person for person, _ in pairs], np.random.default_rng(seed))
        recognizer = framed(recognizer, model.finder, [pairs[place] for place in chosen])
        partner = pretrained().recognizer.to(model.device)

    # One pass describes the faces for both. Half of each is in the vector, which is then taken apart.
    both = Fused(recognizer, partner, 0.5) if partner else recognizer
    examples = describe(model.using(both), pairs, sets=sets, seed=seed)
    originals = int((examples.kind == 0).sum())
    notes = [f"Used {originals} photos of {examples.people} people, and {len(examples) - originals} spoilt copies."]
    if partner:
        own, partners = (examples.embeddings.vector * 2**0.5).tensor_split([-FEATURES], 1)
        examples = replace(examples, embeddings=replace(examples.embeddings, vector=own))

    if adapt and recognizer.linear:
        adaptation = Adaptation(recognizer, examples, notes)
        with torch.random.fork_rng(devices=[] if examples.person.is_cpu else [model.device]):
            torch.default_generator.manual_seed(seed)
            adaptation.try_whitening()
        adaptation.try_turning()
        if partner:
            adaptation.try_fusion(partner, partners)
        recognizer = adaptation.recognizer
        examples = adaptation.examples

    threshold, folds = fit_with_folds(recognizer, examples, seed)
    if threshold.yaw < 90:
        notes.append(f"Few faces were in profile, so faces turned by more than {threshold.yaw:.0f}° get no name.")
    rows = measure_all((model.using(recognizer, fold.threshold), fold.examples) for fold in folds)
    return Calibration(model.using(recognizer, threshold), rows, notes)
