"""Training a whole finder, in rounds. Between them it labels more photos, and its worst mistakes are gathered."""

import functools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from vvtorch.data.sets import EVERYDAY_SETS, Record, held_out
from vvtorch.errors import DataError, UsageError
from vvtorch.nn.finding.finder import Finder
from vvtorch.training.finder import mining
from vvtorch.training.finder.backgrounds import Backgrounds, gather_backgrounds
from vvtorch.training.finder.bystanders import ONE_FACE_SETS, known_alone
from vvtorch.training.finder.composites import Composites
from vvtorch.training.finder.detector import DetectorLosses, draw_pictures, new_detector
from vvtorch.training.finder.heads import Heads, odds_of, read_heads
from vvtorch.training.finder.landmarker import Crops, LandmarkerLosses, new_landmarker
from vvtorch.training.labels.own import label_with
from vvtorch.training.loop import Run, Schedule, train
from vvtorch.training.normalisation import batch_normalised
from vvtorch.training.workers import own_random

log = logging.getLogger(__name__)

_WIDEST_MESH = 60
"""In degrees. MediaPipe still gives a mesh for some studio photos that are turned further, but not a true one."""
_WIDEST_OWN_PITCH = 30
"""The finder labels no photo that nods further, as it has seen few of those."""


@dataclass(frozen=True)
class FinderSettings:
    """How a finder is trained. The defaults are the shipped one's, which also had `backgrounds`."""

    detector_steps: Sequence[int] = (2000, 1500, 2000)
    """For each round."""
    landmarker_steps: Sequence[int] = (2000, 2500, 6000)
    """For each round."""
    batch: int = 128
    backgrounds: Sequence[str] = ()
    """Folders of faceless photos, to go behind heads and to show what is no face."""
    drawn_backgrounds: int = 600
    bystander_photos: int = 1500
    """How many news photos YuNet searches for other faces. Those with none give real backgrounds. 0 needs no YuNet."""
    mining_views: int = 40_000
    """How many views of the backgrounds are scanned for false faces, before each round but the first."""

    def __post_init__(self) -> None:
        if len(self.detector_steps) != len(self.landmarker_steps) or not self.detector_steps:
            steps = f"{list(self.detector_steps)} and {list(self.landmarker_steps)}"
            raise UsageError(f"the finder's steps are {steps}; expected one number in each for every round")


def train_finder(
    root: Path, records: Sequence[Record], landmarks: Mapping[str, Tensor], settings: FinderSettings, run: Run
) -> Finder:
    """Train a finder from nothing, or go on from the run's checkpoints.

    Args:
        root: The folder that the records' files are relative to.
        records: Training photos. Those of `split_records` are learnt from.
        landmarks: Each file's (POINTS, 3), in its pixels, as `vvtorch landmarks` writes them.
        settings: How long to train, and on what backgrounds.
        run: The checkpoints, the device and the seed.

    Returns:
        The finder, on the run's device.
    """
    labelled, unlabelled = split_records(records, landmarks)
    with own_random(f"composites {run.seed}"):
        heads, backgrounds = _gather(root, labelled, landmarks, settings)
    composites = Composites(heads, odds_of(labelled, heads), backgrounds)
    with own_random(f"finder {run.seed}"):
        finder = Finder(new_detector(), new_landmarker(composites))
        false_faces = mining.anywhere_in(backgrounds, settings.mining_views)

    mistakes = []
    with batch_normalised(finder):
        for number, steps in enumerate(zip(settings.detector_steps, settings.landmarker_steps, strict=True), 1):
            if number > 1:
                with own_random(f"round {number} {run.seed}"):
                    mistakes.append(mining.mistakes_of(finder, backgrounds, settings.mining_views))
                    own_labels = label_with(finder, root, unlabelled)
                log.info("the finder labelled %d of %d more photos", len(own_labels), len(unlabelled))
                false_faces = mining.FalseFaces.cat(mistakes)
                added = [record for record in unlabelled if record.file in own_labels]
                more = Heads.cat([heads, read_heads(root, added, own_labels, [True] * len(added))]) if added else heads
                composites = Composites(more, odds_of(labelled + added, more), backgrounds)

            # Each round's learning rate falls to zero, so that the labels which follow it are precise.
            scanning, reading = (Schedule(count, settings.batch) for count in steps)
            pictures = functools.partial(draw_pictures, composites)
            train(f"detector-{number}", DetectorLosses(finder.detector), pictures, scanning, run)
            crops = Crops(composites, false_faces, finder.landmarker.pixels)
            train(f"landmarker-{number}", LandmarkerLosses(finder.landmarker), crops, reading, run)
    return finder


def split_records(records: Sequence[Record], landmarks: Mapping[str, Tensor]) -> tuple[list[Record], list[Record]]:
    """The photos that the finder may learn from: those with labels to trust, and those for it to label itself.

    The everyday sets' `held_out` people are left out, to choose thresholds on, and so are the `kept_portraits`.
    """
    tested = set(kept_portraits(records))
    labelled, unlabelled = [], []
    for record in records:
        if record in tested or (record.set in EVERYDAY_SETS and held_out(record)):
            continue
        yaw, pitch, _ = record.take
        if record.file in landmarks and max(abs(yaw), abs(pitch)) <= _WIDEST_MESH:
            labelled.append(record)
        elif record.set in ONE_FACE_SETS and abs(pitch) <= _WIDEST_OWN_PITCH:
            unlabelled.append(record)
    if not labelled:
        raise DataError("no training photo has landmarks to train the finder on; `vvtorch landmarks` writes them")
    return labelled, unlabelled


def kept_portraits(records: Sequence[Record]) -> list[Record]:
    """Every tenth portrait by name, from the first. That set has no test people, so the finder is tested on these."""
    return sorted((record for record in records if record.set == "portraits"), key=lambda record: record.file)[::10]


def _gather(
    root: Path, records: Sequence[Record], landmarks: Mapping[str, Tensor], settings: FinderSettings
) -> tuple[Heads, Backgrounds]:
    """Read the heads and the backgrounds that both nets' pictures are made of."""
    alone = known_alone(root, records, landmarks, settings.bystander_photos)
    heads = read_heads(root, records, landmarks, alone)
    lone = [record for record, is_alone in zip(records, alone, strict=True) if is_alone]
    lone_faces = [(root / record.file, landmarks[record.file]) for record in lone]
    folders = [Path(folder) for folder in settings.backgrounds]
    backgrounds = gather_backgrounds(settings.drawn_backgrounds, folders, lone_faces)
    log.info("the finder learns from %d faces and %d backgrounds", len(heads), len(backgrounds.tiles))
    return heads, backgrounds
