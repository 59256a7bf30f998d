"""The figures that a run leaves."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from vvtorch.experiments.metrics import Outcome, Verification, trade_off
from vvtorch.experiments.photos import Photos
from vvtorch.faces import Faces
from vvtorch.pictures import sheet

_Colour = tuple[float, ...]

_DPI = 80
_RANKS = 10
_MISTAKES = 6
_CURVE_POINTS = 300
"""A curve over millions of pairs is drawn through this many, evenly spaced on its logarithmic axis."""


def plot_protocol(outcomes: list[Outcome], path: Path) -> None:
    """The rows' rank-1, their CMC, ROC and open-set curves, and rank-1 by yaw, expression and prototypes."""
    figure = Figure((18, 9), layout="constrained")
    axes = figure.subplot_mosaic([["rank1", "cmc", "roc", "open"], ["rank1", "yaw", "expression", "prototypes"]])
    colours = [colormaps["tab20"](index % 20) for index in range(len(outcomes))]
    _bars(axes["rank1"], outcomes, colours)
    _by_prototypes(axes["prototypes"], outcomes)
    for outcome, colour in zip(outcomes, colours, strict=True):
        if "prototypes" not in outcome.notes and not outcome.ways:
            _curves(axes, outcome, colour)
            _by_take(axes["yaw"], outcome, 0, colour)
            _by_take(axes["expression"], outcome, 2, colour)
    axes["cmc"].set(title="CMC", xlabel="rank", ylabel="share within that rank")
    axes["roc"].set(title="ROC", xlabel="wrong pairs accepted", ylabel="right pairs accepted")
    axes["open"].set(title="Open set", xlabel="strangers named", ylabel="enrolled people named rightly")
    axes["yaw"].set(title="By pose", xlabel="labelled yaw, degrees", ylabel="rank-1")
    axes["expression"].set(title="By expression", ylabel="rank-1")
    figure.suptitle(outcomes[0].protocol)
    figure.savefig(path, dpi=_DPI)


def plot_pairs(results: list[Verification], path: Path) -> None:
    """The ROC curve of each row."""
    figure = Figure((7, 5), layout="constrained")
    axes = figure.subplots()
    for result in results:
        _trade_off(axes, result.scores[~result.same], result.scores[result.same], label=result.name)
    axes.set(title=f"{results[0].protocol}: ROC", xlabel="wrong pairs accepted", ylabel="right pairs accepted")
    axes.legend()
    figure.savefig(path, dpi=_DPI)


def plot_poses(outcome: Outcome, path: Path) -> None:
    """A map of rank-1 over yaw and pitch, if the probes vary in both."""
    shares = {take[:2]: share for take, share in outcome.by_take().items()}
    yaws = sorted({yaw for yaw, _ in shares}, reverse=True)
    pitches = sorted({pitch for _, pitch in shares}, reverse=True)
    if len(pitches) < 2:
        return
    figure = Figure((2 + 0.6 * len(yaws), 1.5 + 0.6 * len(pitches)), layout="constrained")
    axes = figure.subplots()
    table = [[shares.get((yaw, pitch), math.nan) for yaw in yaws] for pitch in pitches]
    axes.imshow(table, "Blues", vmin=0, vmax=1.6)  # The darkest blues would hide the numbers.
    for (yaw, pitch), share in shares.items():
        axes.text(yaws.index(yaw), pitches.index(pitch), f"{100 * share:.0f}", ha="center", va="center")
    axes.set(xticks=range(len(yaws)), xticklabels=yaws, yticks=range(len(pitches)), yticklabels=pitches)
    axes.set(title=f"{outcome.name}: rank-1, percent", xlabel="yaw, degrees", ylabel="pitch, degrees")
    figure.savefig(path, dpi=_DPI)


def plot_mistakes(outcome: Outcome, photos: Photos, path: Path) -> None:
    """The probes that lost by most, each beside the person it was taken for and its own."""
    lost_by = (outcome.scores.amax(1) - outcome.genuine).nan_to_num(0, 0, 0)
    tiles, captions = [], []
    for index in lost_by.topk(min(_MISTAKES, int((lost_by > 0).sum()))).indices.tolist():
        rivals = outcome.enrolled[index]
        taken = rivals[outcome.scores[index].argmax()]
        own = rivals[outcome.same[index].nonzero()[0, 0]]
        faces, found = photos([outcome.probes[index], taken, own])
        if found.all():
            tiles.append(faces)
            captions += ["probe", f"taken for {taken.person}", f"is {own.person}"]
    if tiles:
        sheet(Faces.cat(tiles).image, 6, captions, f"{outcome.name}: the worst mistakes").save(path)


def _bars(axes: Axes, outcomes: list[Outcome], colours: Sequence[_Colour]) -> None:
    summaries = [outcome.summary() for outcome in outcomes]
    rank1 = torch.tensor([summary["rank1"] for summary in summaries])
    bounds = torch.tensor([summary["rank1_interval"] for summary in summaries])
    names = [outcome.name for outcome in outcomes]
    axes.barh(names, rank1.tolist(), xerr=(bounds.T - rank1).abs().tolist(), color=colours)
    axes.set(title="Rank-1, with 95% intervals over people", xlim=(0, 1), ylim=(len(outcomes), -1))


def _by_prototypes(axes: Axes, outcomes: list[Outcome]) -> None:
    """Rows such as `linear_classes_5` and `linear_classes_10` make one line."""
    lines: dict[str, list[tuple[int, float]]] = defaultdict(list)
    for outcome in outcomes:
        if "prototypes" in outcome.notes:
            method, _, _ = outcome.name.rpartition("_")
            lines[method or outcome.name].append((outcome.notes["prototypes"], outcome.figures()["rank1"]))
    for method, points in lines.items():
        axes.plot(*zip(*sorted(points), strict=True), ".-", label=method)
        axes.legend()
    axes.set(title="By the number of prototypes", ylabel="rank-1", visible=bool(lines))


def _curves(axes: dict[str, Axes], outcome: Outcome, colour: _Colour) -> None:
    scores = outcome.scores
    same = outcome.same
    known = outcome.known
    ranks = torch.arange(1, min(_RANKS, scores.shape[1]) + 1)
    axes["cmc"].plot(ranks, (outcome.rank[known, None] <= ranks).float().mean(0), ".-", color=colour)
    _trade_off(axes["roc"], scores[~same], scores[same], color=colour)

    # With no real strangers, each probe plays one against the gallery without its own person.
    best_rival = scores.where(~same, -torch.inf).amax(1)
    strangers = best_rival if known.all() else best_rival[~known]
    named_right = scores.amax(1).where(outcome.right > 0, -torch.inf)
    _trade_off(axes["open"], strangers, named_right[known], color=colour)


def _by_take(axes: Axes, outcome: Outcome, field: int, colour: _Colour) -> None:
    """Rank-1 against one field of the probes' takes."""
    groups: dict[int | str, list[float]] = defaultdict(list)
    for take, share in outcome.by_take().items():
        groups[take[field]].append(share)
    axes.plot(list(groups), [statistics.mean(shares) for shares in groups.values()], ".-", color=colour)


def _trade_off(axes: Axes, wrong: Tensor, right: Tensor, **style: Any) -> None:
    if len(wrong) > 1:
        shown = torch.logspace(0, math.log10(len(wrong) - 1), _CURVE_POINTS, dtype=torch.float64).long().unique()
        false_accepts, true_accepts = trade_off(wrong, right)
        axes.step(false_accepts[shown], true_accepts[shown], where="post", **style)
        axes.set(xscale="log")
