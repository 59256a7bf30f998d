"""`vvtorch eval`: run each row on each protocol, and report."""

import csv
import json
import logging
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import hydra
import torch
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig
from tqdm import tqdm

from vvtorch.data.protocols import Protocol, read_draws
from vvtorch.errors import UsageError
from vvtorch.experiments import parts
from vvtorch.experiments.conditions import CONDITIONS
from vvtorch.experiments.fidelity import judge
from vvtorch.experiments.metrics import Outcome
from vvtorch.experiments.photos import Photos
from vvtorch.experiments.plots import plot_mistakes, plot_poses, plot_protocol
from vvtorch.experiments.trial import Trial
from vvtorch.model import Model
from vvtorch.training import workers

log = logging.getLogger(__name__)


@torch.no_grad()
def run(config: DictConfig, out: Path, device: torch.device) -> None:
    """Write `results.json`, `probes.csv`, and plots for each protocol."""
    parts.load.cache_clear()
    model, writes, outcomes = parts.load(config.model).to(device), workers.rank() == 0, []
    protocols = {name: read_draws(Path(config.faces), name) for name in config.protocols}
    jobs = [(protocol, name, row) for protocol in protocols for name, row in _rows(config, protocol)]
    if not jobs:
        raise UsageError("none of the rows runs on these protocols")
    if writes:
        (out / "results.json").unlink(missing_ok=True)  # An earlier run's must not pass for this one's.
        (out / "plots").mkdir(exist_ok=True)
    cache: dict[Any, Photos] = {}
    for protocol, name, row in tqdm(jobs, unit="row", disable=None if writes else True, leave=False):
        for outcome in _outcomes(name, row, protocols[protocol], model, cache, out / "plots" if writes else None):
            shares = "  ".join(f"{k} {v:.1%}" for k, v in outcome.summary().items() if isinstance(v, float))
            with tqdm.external_write_mode():
                log.info("%-17s %-30s %s", protocol, outcome.name, shares)
            outcomes.append(outcome)
    if writes:
        _write(outcomes, out)


def _rows(config: DictConfig, protocol: str) -> Iterator[tuple[str, DictConfig]]:
    """Each row's name and whole config: the run's overrides, then the protocol's, then its own."""
    run = HydraConfig.get()
    chosen = [run.runtime.choices[group] for group in ("synthesis", "recognizer")]
    rows = config.rows or {"vvtorch" if chosen == ["none", "default"] else "_".join(chosen).removeprefix("none_"): ""}
    if unknown := set(config.only or ()) - set(rows):
        raise UsageError(f"no row is called {unknown.pop()!r}; expected some of {', '.join(rows)}")
    for name in config.only or rows:
        own = shlex.split(f"{config.by_protocol.get(protocol, '')} {rows[name]}")
        row = hydra.compose("eval", [*run.overrides.task, *own]) if own else config
        if unknown := set(row.conditions) - {"clean", *CONDITIONS}:
            raise UsageError(f"no condition is called {unknown.pop()!r}; expected clean, {', '.join(CONDITIONS)}")
        if protocol in row.protocols:
            yield name, row


def _outcomes(
    name: str, row: DictConfig, draws: list[Protocol], model: Model, cache: dict[Any, Photos], plots: Path | None
) -> Iterator[Outcome]:
    """A row's outcome under each of its conditions, and the variants that it asks for."""
    trials, protocol = [Trial(row, draw, model, cache) for draw in draws], draws[0].name
    given = {
        "enrolled pose": row.synthesis or row.real_views,
        "placed points": row.points,
        "real views": row.real_views,
    }
    notes: dict[str, Any] = {"given": [what for what, yes in given.items() if yes]}
    notes |= {"prototypes": len(trials[0].prototypes)} if row.prototypes else {}
    if plots and (fidelity := judge(trials[0], plots / f"{protocol}-{name}-views.png")):
        notes["synthesis"] = fidelity
    for index, condition in enumerate(row.conditions):
        scored, label = [trial.score(condition) for trial in trials], f"{name}_{condition}" if index else name
        bars = [part.thresholds for part in scored if part.thresholds is not None]
        probes = [probe for part in scored for probe in part.probes]
        enrolled = [draw.enrolled for draw, part in zip(draws, scored, strict=True) for _ in part.probes]
        scores = torch.cat([part.scores for part in scored])
        every = Outcome(label, protocol, probes, enrolled, scores, torch.cat(bars) if bars else None, notes=notes)
        outcome = every.only([probe not in rivals for probe, rivals in zip(probes, enrolled, strict=True)])
        if plots and not row.prototypes:
            plot_mistakes(outcome, trials[0].photos, plots / f"{protocol}-{label}-mistakes.png")
            plot_poses(outcome, plots / f"{protocol}-{label}-poses.png")
        for suffix, variant in [("", outcome), ("_with_enrolled", every)][: 1 + row.with_enrolled]:
            yield replace(variant, name=label + suffix)
            if row.ways:
                yield replace(variant, name=f"{label}_{row.ways}way{suffix}", ways=row.ways, thresholds=None)


def _write(outcomes: list[Outcome], out: Path) -> None:
    for protocol in {outcome.protocol for outcome in outcomes}:
        plot_protocol([o for o in outcomes if o.protocol == protocol], out / "plots" / f"{protocol}.png")
    with (out / "probes.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("name", "protocol", "file", "person", "predicted", "score"), *_lines(outcomes)])
    # Written last and renamed into place, so that its presence means that the run finished.
    draft = out / "results.json.part"
    draft.write_text(json.dumps({"rows": [outcome.summary() for outcome in outcomes]}, indent=1))
    log.info("wrote %s", draft.replace(out / "results.json"))


def _lines(outcomes: list[Outcome]) -> Iterator[tuple[str, ...]]:
    for outcome in outcomes:
        scores, best = (values.tolist() for values in outcome.scores.max(1))
        for probe, rivals, score, index in zip(outcome.probes, outcome.enrolled, scores, best, strict=True):
            answer = (rivals[index].person, f"{score:.4f}") if score > -torch.inf else ("", "")
            yield outcome.name, outcome.protocol, probe.file, probe.person, *answer
