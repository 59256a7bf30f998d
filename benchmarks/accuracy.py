"""Accuracy from files and with default settings, beside dlib and the ONNX peer. Figures are percentages."""

import statistics
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from benchmarks.contestants import Answers, Contestant, Ours, Rival, Task
from benchmarks.options import Options
from benchmarks.peers import Dlib
from benchmarks.spoilt import KINDS, spoilt_files
from vvtorch.data.protocols import read_draws, read_protocol
from vvtorch.experiments.metrics import Verification

Row = dict[str, Any]

OURS = "vvtorch"
PROTOCOLS = (
    *("lfw-100", "cfp-frontal", "cfp-strangers", "cfp-profile", "cfp-strangers-profile"),
    *("london", "london-turned", "london-profile", "london-strangers"),
    *("pointing-grid", "pointing-wide", "pointing-far", "orl", "orl-strangers"),
)
PAIRS = ("lfw-pairs", "cfp-pairs-ff", "cfp-pairs-fp")
SMALL_GALLERIES = (("london", 1), ("london", 5), ("orl", 1), ("cfp-frontal", 1))
BY_SKIN = ("lfw-100", "cfp-frontal", "london")


@torch.inference_mode()
def run(options: Options) -> Iterator[Row]:
    """Four tables: identification, pairs, a spoilt photo enrolled, and the darkest and lightest faces."""
    ours = Ours(options.load_model())
    contestants: dict[str, Contestant] = {OURS: ours}
    contestants |= {peer.name: Rival(peer, options.cache) for peer in options.peers()}
    yield from _identification(options, contestants)
    yield from _pairs(options, contestants)
    yield from _lookalikes(options, contestants)
    yield from _by_skin(options, contestants, ours)


def _task(faces: Path, name: str) -> Task:
    """A protocol whose draws share their probes."""
    draws = read_draws(faces, name)
    enrolled = list(dict.fromkeys(record for draw in draws for record in draw.enrolled))
    place = {record: index for index, record in enumerate(enrolled)}
    return Task(
        probes=[faces / record.file for record in draws[0].probes],
        probe_people=[record.person for record in draws[0].probes],
        enrolled=[faces / record.file for record in enrolled],
        enrolled_people=[record.person for record in enrolled],
        galleries=[[place[record] for record in draw.enrolled] for draw in draws],
        central=draws[0].subject == "central",
    )


def _tasks(options: Options) -> Iterator[tuple[str, Task]]:
    """Each row of the first table that was asked for."""
    for name in PROTOCOLS:
        if options.only in name:
            yield f"`{name}`", _task(options.faces, name)
    for name, size in SMALL_GALLERIES:
        if options.only in (label := f"`{name}`, galleries of {size}"):
            task = _task(options.faces, name)
            groups = [list(range(start, start + size)) for start in range(0, len(task.enrolled) - size + 1, size)]
            yield label, replace(task, galleries=groups)
    for kind in KINDS:
        if options.only in (label := f"`london`, probes {kind}"):
            probes = spoilt_files(options.faces, read_protocol(options.faces, "london").probes, kind, options.cache)
            yield label, replace(_task(options.faces, "london"), probes=probes)


def _answers(contestants: dict[str, Contestant], task: Task) -> tuple[dict[str, Answers], dict[str, float]]:
    """Each contestant's answers, and the threshold at which it names as many of the task's strangers as we do."""
    answers = {name: contestant.answers(task) for name, contestant in contestants.items()}
    our_rate = answers[OURS].strangers_named()
    return answers, {name: own.threshold_for(our_rate) for name, own in answers.items()} | {OURS: 0.0}


def _identification(options: Options, contestants: dict[str, Contestant]) -> Iterator[Row]:
    for label, task in _tasks(options):
        answers, thresholds = _answers(contestants, task)
        row: Row = {"Protocol": label}
        row |= {f"Rank-1: {name}": own.rank1() for name, own in answers.items()}
        row["Strangers named"] = answers[OURS].strangers_named()
        row |= {f"Named: {name}": own.named(thresholds[name]) for name, own in answers.items()}
        row["dlib's default: named"] = answers[Dlib.name].named(Dlib.DEFAULT_THRESHOLD)
        row["and strangers named"] = answers[Dlib.name].strangers_named(Dlib.DEFAULT_THRESHOLD)
        yield row


def _pairs(options: Options, contestants: dict[str, Contestant]) -> Iterator[Row]:
    for name in PAIRS:
        if options.only not in name:
            continue
        protocol = read_protocol(options.faces, name)
        task = _task(options.faces, name)
        figures = {by: Verification.of(by, protocol, own.scores(task)).figures() for by, own in contestants.items()}
        row: Row = {"Pairs": f"`{name}`"}
        row |= {f"Accuracy: {by}": 100 * own["accuracy"] for by, own in figures.items()}
        row |= {f"Accepted at 1% false: {by}": 100 * own["accepted_at_1_percent"] for by, own in figures.items()}
        yield row


def _lookalikes(options: Options, contestants: dict[str, Contestant]) -> Iterator[Row]:
    """`london-strangers`, with each person's photo spoilt in turn, and strangers who are spoilt alike.

    The peers keep the thresholds that matched our rate of strangers on the clean photos.
    """
    if options.only not in "lookalikes":
        return
    clean = _task(options.faces, "london-strangers")
    _, thresholds = _answers(contestants, clean)
    london = read_protocol(options.faces, "london")
    members = [record for record in london.enrolled if record.person in clean.enrolled_people]
    strangers = {"fronts": london.enrolled, "other poses": london.probes}
    count = len(members)
    galleries = [[count + i if i == spoilt else i for i in range(count)] for spoilt in range(count)]
    for kind in KINDS:
        for poses, everybody in strangers.items():
            records = [record for record in everybody if record.person not in clean.enrolled_people]
            task = Task(
                probes=spoilt_files(options.faces, records, kind, options.cache),
                probe_people=[record.person for record in records],
                enrolled=clean.enrolled + spoilt_files(options.faces, members, kind, options.cache),
                enrolled_people=2 * clean.enrolled_people,
                galleries=galleries,
            )
            answers = {name: contestant.answers(task) for name, contestant in contestants.items()}
            row: Row = {"One enrolled photo, and the strangers": f"{kind}, {poses}"}
            row |= {f"Strangers named: {name}": own.strangers_named(thresholds[name]) for name, own in answers.items()}
            yield row | {"dlib's default": answers[Dlib.name].strangers_named(Dlib.DEFAULT_THRESHOLD)}


def _by_skin(options: Options, contestants: dict[str, Contestant], ours: Ours) -> Iterator[Row]:
    """The darkest and lightest fifth of people, by the median brightness of their skin over their probes."""
    for name in BY_SKIN:
        if options.only not in f"{name} by skin":
            continue
        task = _task(options.faces, name)
        answers, thresholds = _answers(contestants, task)
        levels = defaultdict(list)
        for path, person in zip(task.probes, task.probe_people, strict=True):
            if path in ours.skin:
                levels[person].append(ours.skin[path])
        people = sorted(levels, key=lambda person: statistics.median(levels[person]))
        fifth = len(people) // 5
        for part, group in (
            ("darkest", people[:fifth]),
            ("middle", people[fifth:-fifth]),
            ("lightest", people[-fifth:]),
        ):
            row: Row = {"By skin brightness": f"`{name}`, {part}", "People": len(group)}
            theirs = {by: own.of(group) for by, own in answers.items()}
            row |= {f"Rank-1: {by}": own.rank1() for by, own in theirs.items()}
            yield row | {f"Strangers named: {by}": own.strangers_named(thresholds[by]) for by, own in theirs.items()}
