"""`vvtorch train`: fit a model to labelled faces."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from omegaconf import DictConfig, OmegaConf
from torch import Tensor

from vvtorch.calibration import Calibration, calibrate
from vvtorch.calibration.fitting import FEWEST_PEOPLE
from vvtorch.data.own import read_own
from vvtorch.data.points import read_points
from vvtorch.data.prototypes import prototypes_among
from vvtorch.data.sets import Record, held_out, read_folder, training_records
from vvtorch.errors import DataError
from vvtorch.loading import load_model
from vvtorch.model import Model
from vvtorch.nn.prior import Prior
from vvtorch.training import workers
from vvtorch.training.checkpoints import Checkpoints
from vvtorch.training.finder.train import FinderSettings, train_finder
from vvtorch.training.loop import Run
from vvtorch.training.prior import fit_prior
from vvtorch.training.recognizer.examples import collect, person_of
from vvtorch.training.recognizer.pairs import Augmentations
from vvtorch.training.recognizer.train import RecognizerSettings, train_recognizer

log = logging.getLogger(__name__)

Report = dict[str, Any]


def run(config: DictConfig, out: Path, device: torch.device) -> None:
    """Write `model.safetensors` and `validation.json`. Run again in the same folder, it resumes."""
    start = load_model(config.model).to(device)
    root = Path(config.faces)
    records, landmarks = _read(root, config, start)
    log.info("%d photos of %d people", len(records), len(set(map(person_of, records))))
    if config.adapt:
        model, report = _adapted(start, root, records, landmarks, config)
    else:
        checkpoints = Checkpoints(out / "checkpoints", _identity(config, root, records, landmarks))
        model, report = _from_nothing(
            start, root, records, landmarks, config, Run(checkpoints, device, config.seed, config.loaders)
        )
    if workers.rank() == 0:
        (out / "validation.json").write_text(json.dumps(report, indent=1))
        model.save(out / "model.safetensors", half=True)
        log.info("wrote %s", out / "model.safetensors")


def _read(root: Path, config: DictConfig, start: Model) -> tuple[list[Record], dict[str, Tensor]]:
    """The photos that may be learnt from, and the landmarks of those that have them."""
    sets = list(config.sets)
    if sets == ["folder"]:
        return read_folder(root), {}
    if sets == ["own"]:
        own = read_own(root, start.finder)
        return own.records, {record.file: points for record, points in zip(own.records, own.landmarks, strict=True)}
    return training_records(root, sets), read_points(root / config.landmarks)


def _identity(config: DictConfig, root: Path, records: Sequence[Record], landmarks: dict[str, Tensor]) -> str:
    """What tells one run from another: its settings, and the content of all that it learns from."""
    digest = hashlib.sha256(OmegaConf.to_yaml(config).encode(errors="surrogateescape"))
    digest.update(load_model(config.model).finder.fingerprint().encode() * (not config.finder.train))
    for record in records:
        digest.update(ascii(record).encode())
        digest.update((root / record.file).read_bytes())
        if record.file in landmarks:
            digest.update(landmarks[record.file].round(decimals=1).numpy().tobytes())
    return digest.hexdigest()


def _adapted(
    start: Model, root: Path, records: Sequence[Record], landmarks: dict[str, Tensor], config: DictConfig
) -> tuple[Model, Report]:
    """The starting model, fitted to a collection that is too small to train on."""
    model = Model(start.finder, _prior(start, root, records, landmarks), start.recognizer, start.threshold)
    people = len(set(map(person_of, records)))
    if people < FEWEST_PEOPLE:
        if not landmarks:
            raise DataError(f"{root}: it has {people} people; expected at least {FEWEST_PEOPLE} to train on")
        log.warning("with under %d people, only the prior is fitted", FEWEST_PEOPLE)
        return model, {}
    calibrated = calibrate(model, [(record.person, root / record.file) for record in records], seed=config.seed)
    return calibrated.model, _reported(calibrated)


def _from_nothing(
    start: Model, root: Path, records: Sequence[Record], landmarks: dict[str, Tensor], config: DictConfig, run: Run
) -> tuple[Model, Report]:
    """A new recognizer and, if asked, a new finder."""
    finder_settings = FinderSettings(backgrounds=config.backgrounds, **_without(config.finder, "train"))
    augmentations = Augmentations(**config.augment)
    settings = RecognizerSettings(**_without(config.recognizer, "spoilt"), augmentations=augmentations)
    strangers = _strangers(records, config.held_out.every)

    prior = _prior(start, root, records, landmarks)
    finder = train_finder(root, records, landmarks, finder_settings, run) if config.finder.train else start.finder
    examples = collect(finder, root, records, config.recognizer.spoilt, config.seed)
    unknown = torch.tensor(strangers)[examples.photo]
    recognizer, errors = train_recognizer(prior.reference.cpu(), examples[~unknown], examples[unknown], settings, run)
    del examples

    model = Model(finder, prior, recognizer, start.threshold).to(run.device).eval()
    theirs = [record for record, is_stranger in zip(records, strangers, strict=True) if is_stranger]
    photos = [(person_of(record), root / record.file) for record in theirs]
    calibrated = calibrate(model, photos, sets=[record.set for record in theirs], adapt=False, seed=config.seed)
    return calibrated.model, {"error": errors} | _reported(calibrated)


def _strangers(records: Sequence[Record], every: int | None) -> list[bool]:
    """Which photos are kept from the recognizer, to judge it and to set its threshold."""
    people = sorted(set(map(person_of, records)))
    chosen = {person_of(record) for record in records if held_out(record)}
    if every or len(chosen) < FEWEST_PEOPLE:
        chosen = set(people[:: every or 2])
    if not FEWEST_PEOPLE <= len(chosen) < len(people):
        advice = "use more people, or change held_out.every"
        raise DataError(
            f"{len(chosen)} of {len(people)} people are held out; a threshold needs {FEWEST_PEOPLE}: {advice}"
        )
    return [person_of(record) in chosen for record in records]


def _prior(start: Model, root: Path, records: Sequence[Record], landmarks: dict[str, Tensor]) -> Prior:
    """Fitted to the photos whose pose is known or, with no landmarks, the starting model's."""
    return fit_prior(prototypes_among(root, records, landmarks)).to(start.device) if landmarks else start.prior


def _reported(calibrated: Calibration) -> Report:
    log.info("%s", calibrated)
    return {"notes": calibrated.notes, "named": [asdict(row) for row in calibrated.rows]}


def _without(group: DictConfig, key: str) -> dict[str, Any]:
    settings: Any = OmegaConf.to_container(group, resolve=True)
    return {name: value for name, value in settings.items() if name != key}
