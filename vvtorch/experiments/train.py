"""`vvtorch train`: fit a model to the prototypes."""

import copy
import json
import logging
from pathlib import Path

import torch
from omegaconf import DictConfig, OmegaConf

from vvtorch.data.own import read_own
from vvtorch.data.prototypes import Prototypes, read_prototypes
from vvtorch.experiments.plots import plot_tuning
from vvtorch.model import Model, pretrained
from vvtorch.nn import Finder
from vvtorch.recognition import PatchRecognizer
from vvtorch.training import workers
from vvtorch.training.chance import seed_all
from vvtorch.training.checkpoints import Checkpoints
from vvtorch.training.clutter import Clutter
from vvtorch.training.detector import train_detector
from vvtorch.training.lamps import Lamps
from vvtorch.training.landmarker import train_landmarker
from vvtorch.training.prior import fit_prior
from vvtorch.training.recognizer import train_recognizer
from vvtorch.training.scenes import Scenes
from vvtorch.training.sittings import Sittings, collect
from vvtorch.training.threshold import fit_threshold
from vvtorch.training.tuning import Tuning
from vvtorch.training.validation import Validation, held_out

log = logging.getLogger(__name__)


def run(config: DictConfig, out: Path, device: torch.device) -> None:
    """Write `model.safetensors`, `validation.json` and `tuning.png`. Run again in the same folder, it resumes."""
    checkpoints, finder = Checkpoints(out / "checkpoints", OmegaConf.to_yaml(config)), pretrained(config.model).finder
    root, sets = Path(config.faces), tuple(config.sets)
    prototypes = read_own(root, finder.to(device)) if sets == ("own",) else read_prototypes(root, sets)
    log.info("%d photos of %d prototypes", len(prototypes), len(prototypes.person.unique()))
    prior = fit_prior(prototypes)
    lamps = Lamps(prior.reference, config.lamps)
    clutter = Clutter(prototypes, [Path(folder) for folder in config.backgrounds], config.drawn_backgrounds)
    if config.finder.train:
        if saved := checkpoints.load("finder"):
            finder.load_state_dict(saved)
        else:
            finder = _train_finder(config.finder, prototypes, clutter, device)
            checkpoints.save("finder", finder.state_dict())
    # Each stage starts from the seed, so that it does not matter which were read from checkpoints.
    seed_all(config.seed)
    bank = collect(prototypes, Scenes(prototypes, clutter, 110), finder.to(device), config.sittings)

    def fitted(name: str, bank: Sittings, steps: int) -> PatchRecognizer:
        seed_all(config.seed)
        recognizer = PatchRecognizer(prior.reference).to(device)
        if saved := checkpoints.load(name):
            recognizer.load_state_dict(saved)
        else:
            train_recognizer(recognizer, prototypes, bank, lamps, steps, config.descriptor.batch)
            checkpoints.save(name, recognizer.state_dict())
        return recognizer

    # A trial on some of the people shows whether tuning helps, and what strangers score.
    strangers = held_out(prototypes, **config.held_out)[bank.photo]
    known, unknown = bank[~strangers], bank[strangers]
    start = fitted("trial", known, config.descriptor.trial_steps)
    trial, tuning = copy.deepcopy(start), Tuning(prototypes, known, lamps, checkpoints, config.seed)
    curve = tuning.run(trial, "trial_tuned", Validation(prototypes, unknown), **config.tuning)
    threshold, before = fit_threshold(start, prototypes, unknown)
    tuned_threshold, after = fit_threshold(trial, prototypes, unknown)
    del unknown  # A copy of much of the bank.
    log.info("validation error %.2f%% before tuning, and %.2f%% after", *(100 * curve[[0, -1], 2]))
    for name in before:
        shares = (100 * report[name][key] for key in ("rank1", "named_right") for report in (before, after))
        log.info("%s, from clean fronts: rank-1 %.1f%% and %.1f%%, named %.1f%% and %.1f%%", name, *shares)
    # Tuning can sharpen the ranking and yet spread strangers' scores, so that fewer people are named.
    named = [sum(shares["named_right"] for shares in report.values()) for report in (before, after)]
    helps = config.always_tune or (bool(curve[-1, 2] < curve[0, 2]) and named[1] >= named[0])
    recognizer, threshold = (trial, tuned_threshold) if helps else (start, threshold)

    if config.descriptor.steps:
        recognizer = fitted("whole", bank, config.descriptor.steps)
        if helps:
            tuning = Tuning(prototypes, bank, lamps, checkpoints, config.seed)
            tuning.run(recognizer, "whole_tuned", None, **config.tuning)
    if workers.rank() == 0:
        report = {"error": dict(curve[:, ::2].tolist()), "before": before, "after": after, "tuned": helps}
        report["threshold"] = {name: value.item() for name, value in threshold.named_buffers()}
        (out / "validation.json").write_text(json.dumps(report, indent=1))
        plot_tuning(curve, out / "tuning.png")
        Model(finder, prior, recognizer, threshold).save(out / "model.safetensors")
        log.info("wrote %s", out / "model.safetensors")


def _train_finder(config: DictConfig, prototypes: Prototypes, clutter: Clutter, device: torch.device) -> Finder:
    # Each stage keeps the heads at a little more than the resolution that it draws them at.
    detector = train_detector(Scenes(prototypes, clutter, 40), **config.detector, device=device)
    landmarker = train_landmarker(Scenes(prototypes, clutter, 52), detector, **config.landmarker, device=device)
    return Finder(detector, landmarker)
