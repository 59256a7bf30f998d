"""`vvtorch eval`: run each row on each protocol, and report."""

import csv
import json
import logging
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from omegaconf import DictConfig
from tqdm import tqdm

from vvtorch.experiments import parts, plots
from vvtorch.experiments.fidelity import judge
from vvtorch.experiments.method import Method, Scored
from vvtorch.experiments.metrics import Outcome, Verification
from vvtorch.experiments.photos import Photos
from vvtorch.experiments.rows import Row, plan
from vvtorch.training import workers

log = logging.getLogger(__name__)

Result = Outcome | Verification


@torch.no_grad()
def run(config: DictConfig, out: Path, device: torch.device) -> None:
    """Write `results.json`, the answer for each probe or pair, and plots, in the folder `out`."""
    parts.load.cache_clear()
    model = parts.load(config.model).to(device)
    rows = plan(config)
    writes = workers.rank() == 0
    pictures = out / "plots" if writes and config.plots else None
    if writes:
        for name in ("results.json", "probes.csv", "pairs.csv"):
            (out / name).unlink(missing_ok=True)  # An earlier run's must not pass for this one's.
    if pictures:
        pictures.mkdir(exist_ok=True)

    found: dict[Hashable, Photos] = {}
    results = []
    for row in tqdm(rows, unit="row", disable=None if writes else True, leave=False):
        for result in _results(Method(row, model, found), pictures):
            figures = "  ".join(f"{name} {share:.1%}" for name, share in result.figures().items())
            with tqdm.external_write_mode():
                log.info("%-21s %-30s %s", result.protocol, result.name, figures)
            results.append(result)
    if pictures:
        _plot(results, pictures)
    if writes:
        _write(results, out)


def _results(method: Method, pictures: Path | None) -> Iterator[Result]:
    """A row's result under each of its conditions, and the variants that it asks for."""
    row = method.row
    notes = _notes(row)
    by_condition: dict[str, list[Scored]] = defaultdict(list)
    for draw in row.draws:
        method.enrol(draw)
        if pictures and draw is row.draws[0]:
            fidelity = judge(method, pictures / f"{row.protocol}-{row.name}-views.png")
            notes |= {"synthesis": fidelity} if fidelity else {}
        for condition in dict.fromkeys(row.settings.conditions):
            by_condition[condition].append(method.score(condition))

    for index, (condition, scored) in enumerate(by_condition.items()):
        name = f"{row.name}_{condition}" if index else row.name
        if row.draws[0].pairs:
            (pairs,) = row.draws
            yield Verification.of(name, pairs, scored[0].scores[: len(pairs.probes)])
            continue
        everything = _joined(name, row, scored, notes)
        enrolled = {record.file for draw in row.draws for record in draw.enrolled}
        outcome = everything.only([probe.file not in enrolled for probe in everything.probes])
        if pictures and not row.settings.prototypes:
            plots.plot_mistakes(outcome, method.photos, pictures / f"{row.protocol}-{name}-mistakes.png")
            plots.plot_poses(outcome, pictures / f"{row.protocol}-{name}-poses.png")
        yield from _with_ways(outcome, row.settings.ways, "")
        if row.settings.with_enrolled:
            yield from _with_ways(everything, row.settings.ways, "_with_enrolled")


def _notes(row: Row) -> dict[str, Any]:
    """What a row's result says of how it was made."""
    settings = row.settings
    given = {
        "enrolled pose": row.config.synthesis or settings.real_views,
        "placed points": settings.points,
        "real views": settings.real_views,
        "landmarks": settings.folds,  # The model's finder has learnt from people who are now probes.
    }
    notes: dict[str, Any] = {"given": [what for what, is_given in given.items() if is_given]}
    if settings.prototypes:
        notes["prototypes"] = len(row.prototypes(row.draws[0]))
    return notes


def _joined(name: str, row: Row, scored: list[Scored], notes: dict[str, Any]) -> Outcome:
    """One outcome from all the draws."""
    most = max(len(draw.enrolled) for draw in row.draws)
    scores = [F.pad(part.scores, (0, most - part.scores.shape[1]), value=-torch.inf) for part in scored]
    needed = [part.needed for part in scored if part.needed is not None]
    return Outcome(
        name,
        row.protocol,
        probes=[probe for part in scored for probe in part.probes],
        enrolled=[draw.enrolled for draw, part in zip(row.draws, scored, strict=True) for _ in part.probes],
        scores=torch.cat(scores),
        needed=torch.cat(needed) if needed else None,
        notes=notes,
    )


def _with_ways(outcome: Outcome, ways: int | None, suffix: str) -> Iterator[Outcome]:
    yield replace(outcome, name=outcome.name + suffix)
    if ways:
        yield replace(outcome, name=f"{outcome.name}_{ways}way{suffix}", ways=ways, needed=None)


def _plot(results: list[Result], folder: Path) -> None:
    for protocol in dict.fromkeys(result.protocol for result in results):
        own = [result for result in results if result.protocol == protocol]
        if outcomes := [result for result in own if isinstance(result, Outcome)]:
            plots.plot_protocol(outcomes, folder / f"{protocol}.png")
        if pairs := [result for result in own if isinstance(result, Verification)]:
            plots.plot_pairs(pairs, folder / f"{protocol}.png")


def _write(results: list[Result], out: Path) -> None:
    outcomes = [result for result in results if isinstance(result, Outcome)]
    pairs = [result for result in results if isinstance(result, Verification)]
    _write_table(out / "probes.csv", ("file", "person", "predicted", "score"), outcomes)
    _write_table(out / "pairs.csv", ("first", "second", "same", "judged_same", "score"), pairs)
    # Written last and renamed into place, so that its presence means that the run finished.
    draft = out / "results.json.part"
    draft.write_text(json.dumps({"rows": [result.summary() for result in results]}, indent=1))
    log.info("wrote %s", draft.replace(out / "results.json"))


def _write_table(path: Path, columns: Sequence[str], results: Sequence[Result]) -> None:
    if not results:
        return
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)
        writer.writerow(("name", "protocol", *columns))
        writer.writerows((result.name, result.protocol, *line) for result in results for line in result.lines())
