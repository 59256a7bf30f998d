"""`vvtorch eval`: run protocols from the picture alone, and report."""

import csv
import functools
import json
import logging
from collections.abc import Iterator
from pathlib import Path

import torch
from hydra.utils import instantiate
from omegaconf import DictConfig
from torch import Tensor
from tqdm import tqdm

from vvtorch.data.images import decode
from vvtorch.data.protocols import read_protocol
from vvtorch.devices import pick_device
from vvtorch.errors import UsageError
from vvtorch.experiments.conditions import CONDITIONS
from vvtorch.experiments.metrics import Outcome
from vvtorch.experiments.plots import plot
from vvtorch.faces import Faces
from vvtorch.model import Model, pretrained
from vvtorch.nn.pyramid import Pyramid
from vvtorch.recognition import EyeAligned, Recognizer

log = logging.getLogger(__name__)


def default_recognizer(model: Model) -> Recognizer:
    """The model's own."""
    return model.recognizer


def eye_aligned(model: Model) -> Recognizer:
    """The model's features, with no virtual views."""
    return EyeAligned(model.recognizer, model.prior.reference)


@torch.inference_mode()
def run(config: DictConfig, out: Path) -> None:
    """Write `results.json`, `probes.csv` and a plot for each protocol."""
    if unknown := set(config.conditions) - {"clean", *CONDITIONS}:
        raise UsageError(f"no condition is called {unknown.pop()!r}; expected clean, {', '.join(CONDITIONS)}")
    root, model = Path(config.faces), pretrained(config.model).to(pick_device(config.device))
    protocols = [read_protocol(root, name) for name in config.protocols]
    recognizers = {name: instantiate(maker, _partial_=True)(model) for name, maker in config.rows.items()}
    face_in = functools.cache(lambda file, condition: _largest_face(model, root / file, condition))

    outcomes = []
    for protocol in protocols:
        enrolled, rows = [face_in(record.file, "clean") for record in protocol.enrolled], []
        for condition in config.conditions:
            records = tqdm(protocol.probes, f"{protocol.name}, {condition}", disable=None, leave=False)
            probes = [face_in(record.file, condition) for record in records]
            for name, recognizer in recognizers.items():
                scores, bars = _scores(model, recognizer, probes, enrolled)
                rows.append(Outcome(name if condition == "clean" else f"{name}_{condition}", protocol, scores, bars))
                shares = {k: v for k, v in rows[-1].summary().items() if isinstance(v, float)}
                log.info(
                    "%-17s %-25s %s", protocol.name, rows[-1].name, "  ".join(f"{k} {v:.1%}" for k, v in shares.items())
                )
        plot(rows, out / f"{protocol.name}.png")
        outcomes += rows

    with (out / "probes.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("name", "protocol", "file", "person", "predicted", "score"), *_lines(outcomes)])
    # Written last and renamed into place, so that its presence means that the run finished.
    draft = out / "results.json.part"
    draft.write_text(json.dumps({"rows": [outcome.summary() for outcome in outcomes]}, indent=1))
    log.info("wrote %s", draft.replace(out / "results.json"))


def _largest_face(model: Model, path: Path, condition: str) -> Faces:
    """A batch of one face, or of none."""
    picture = decode(path, colour=condition != "clean")
    pyramid = Pyramid(picture.grey()[None].to(model.prior.turning) / 255)
    found = model.finder(pyramid)[:1]
    if condition != "clean" and len(found):
        spoilt = decode(CONDITIONS[condition](picture.image, found.box[0].tolist()))
        pyramid = Pyramid(spoilt.grey()[None].to(model.prior.turning) / 255)
        found = model.finder(pyramid)[:1]
    return pyramid.faces(found)


def _scores(
    model: Model, recognizer: Recognizer, probes: list[Faces], enrolled: list[Faces]
) -> tuple[Tensor, Tensor | None]:
    """Scores, with −inf where a face was not found; and for the model's own recognizer, its default thresholds."""
    described = [recognizer.describe(Faces.cat(side)) for side in (probes, enrolled)]
    rows, columns = (described[0].new_tensor([len(faces) for faces in side]).bool() for side in (probes, enrolled))

    def table(among_found: Tensor) -> Tensor:
        gaps = among_found.new_full((len(probes), len(enrolled)), -torch.inf)
        return gaps.masked_scatter_(rows[:, None] & columns, among_found)

    scores = table(recognizer.compare(*described))
    if recognizer is not model.recognizer:
        return scores.cpu(), None
    return scores.cpu(), model.threshold(scores, table(model.recognizer.likeness(*described)), len(enrolled)).cpu()


def _lines(outcomes: list[Outcome]) -> Iterator[tuple[str, ...]]:
    for outcome in outcomes:
        scores, best = (values.tolist() for values in outcome.scores.max(1))
        for probe, score, index in zip(outcome.protocol.probes, scores, best, strict=True):
            answer = (outcome.protocol.enrolled[index].person, f"{score:.4f}") if score > -torch.inf else ("", "")
            yield outcome.name, outcome.protocol.name, probe.file, probe.person, *answer
