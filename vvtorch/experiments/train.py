"""`vvtorch train`: fit a model to the prototypes."""

import json
import logging
from pathlib import Path

from omegaconf import DictConfig

from vvtorch.data.prototypes import read_prototypes
from vvtorch.devices import pick_device
from vvtorch.model import Model, pretrained
from vvtorch.nn import Finder
from vvtorch.recognition import PatchRecognizer
from vvtorch.training.clutter import Clutter
from vvtorch.training.detector import train_detector
from vvtorch.training.lamps import Lamps
from vvtorch.training.landmarker import train_landmarker
from vvtorch.training.prior import fit_prior
from vvtorch.training.recognizer import train_recognizer
from vvtorch.training.scenes import Scenes
from vvtorch.training.sittings import collect
from vvtorch.training.threshold import fit_threshold, held_out

log = logging.getLogger(__name__)


def run(config: DictConfig, out: Path, device: torch.device) -> None:
    """Write `model.safetensors`, and in `validation.json` what its threshold was set on."""
    device, finder = pick_device(config.device), None if config.finder.train else pretrained(config.model).finder
    prototypes = read_prototypes(Path(config.faces), tuple(config.sets))
    log.info("%d photos of %d prototypes", len(prototypes), len(prototypes.person.unique()))
    prior = fit_prior(prototypes)
    clutter = Clutter(prototypes, [Path(folder) for folder in config.backgrounds], config.drawn_backgrounds)

    # Each stage keeps the heads at a little more than the resolution that it draws them at.
    if finder is None:
        detector = train_detector(Scenes(prototypes, clutter, 40), **config.finder.detector, device=device)
        landmarker = train_landmarker(
            Scenes(prototypes, clutter, 52), detector, **config.finder.landmarker, device=device
        )
        finder = Finder(detector, landmarker)
    recognizer, trial = (PatchRecognizer(prior.reference).to(device) for _ in range(2))
    bank = collect(
        prototypes, Scenes(prototypes, clutter, 110), finder.to(device), recognizer, config.recognizer.sittings
    )

    strangers, lamps = held_out(prototypes)[bank.photo], Lamps(prior.reference.cpu())
    train_recognizer(trial, prototypes, bank[~strangers], lamps, config.threshold.steps, config.recognizer.batch)
    threshold, accuracy = fit_threshold(trial, prototypes, bank[strangers])
    log.info("rank-1 on held-out prototypes, mostly degraded: %s", accuracy)
    report = {"rank1": accuracy, **{name: value.item() for name, value in threshold.named_buffers()}}
    (out / "validation.json").write_text(json.dumps(report, indent=1))

    train_recognizer(recognizer, prototypes, bank, lamps, config.recognizer.steps, config.recognizer.batch)
    Model(finder, prior, recognizer, threshold).save(out / "model.safetensors")
    log.info("wrote %s", out / "model.safetensors")
