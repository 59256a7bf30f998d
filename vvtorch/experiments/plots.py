"""The figures that a run leaves."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from vvtorch.data.sets import Take
from vvtorch.experiments.metrics import Outcome
from vvtorch.experiments.photos import Photos
from vvtorch.faces import Faces
from vvtorch.pictures import sheet


def plot_protocol(outcomes: list[Outcome], path: Path) -> None:
    """The rows' accuracy, their CMC, ROC and open-set curves, and accuracy by yaw, expression and prototypes."""
    figure = Figure((18, 9), layout="constrained")
    axes = figure.subplot_mosaic("abcd;aefg")
    summaries = [outcome.summary() for outcome in outcomes]
    rank1, bounds = (torch.tensor([row[key] for row in summaries]) for key in ("rank1", "rank1_interval"))
    colours = [colormaps["tab20"](index % 20) for index in range(len(outcomes))]
    axes["a"].barh([o.name for o in outcomes], rank1.tolist(), xerr=(bounds.T - rank1).abs().tolist(), color=colours)
    axes["a"].set(title="Rank-1, with 95% intervals over people", xlim=(0, 1), ylim=(len(outcomes), -1))
    series: dict[str, list[tuple[int, float]]] = {}
    for outcome, colour, share in zip(outcomes, colours, rank1.tolist(), strict=True):
        if "prototypes" in outcome.notes:
            series.setdefault(outcome.name.rpartition("_")[0], []).append((outcome.notes["prototypes"], share))
        elif not outcome.ways:
            _curves(outcome, axes, colour)
    for name, points in series.items():
        axes["g"].plot(*zip(*sorted(points), strict=True), ".-", label=name)
        axes["g"].legend()
    axes["b"].set(title="CMC", xlabel="rank", ylabel="share within that rank")
    axes["c"].set(title="ROC", xlabel="wrong pairs accepted", ylabel="right pairs accepted", xscale="log")
    axes["d"].set(title="Open set", xlabel="strangers named", ylabel="enrolled people named rightly", xscale="log")
    axes["e"].set(title="By pose", xlabel="labelled yaw, degrees", ylabel="rank-1")
    axes["f"].set(title="By expression", ylabel="rank-1")
    axes["g"].set(title="By the number of prototypes", ylabel="rank-1", visible=bool(series))
    figure.suptitle(outcomes[0].protocol)
    figure.savefig(path, dpi=80)


def _curves(outcome: Outcome, axes: dict[str, Axes], colour: tuple[float, ...]) -> None:
    scores, same, known = outcome.scores, outcome.same, outcome.known
    ranks = torch.arange(1, min(10, scores.shape[1]) + 1)
    axes["b"].plot(ranks, (outcome.rank[known, None] <= ranks).float().mean(0), ".-", color=colour)
    _trade_off(axes["c"], scores[~same], scores[same], colour)
    # With no real strangers, each probe plays one against the gallery without its own person.
    strangers, named = scores.where(~same, -torch.inf).amax(1), scores.amax(1).where(outcome.right > 0, -torch.inf)
    _trade_off(axes["d"], strangers if known.all() else strangers[~known], named[known], colour)
    keys: dict[str, Callable[[Take], int | str]] = {"e": lambda take: take[0], "f": lambda take: take[2]}
    shares = outcome.by_take()
    for panel, key in keys.items():
        groups = {value: [s for take, s in shares.items() if key(take) == value] for value in map(key, shares)}
        axes[panel].plot(list(groups), [sum(group) / len(group) for group in groups.values()], ".-", color=colour)


def _trade_off(axes: Axes, wrong: Tensor, right: Tensor, colour: tuple[float, ...]) -> None:
    bars = wrong.sort(descending=True).values
    passed = len(right) - torch.searchsorted(right.sort().values, bars, right=True)
    axes.step(torch.arange(1, len(bars) + 1) / len(bars), passed / len(right), color=colour)


def plot_poses(outcome: Outcome, path: Path) -> None:
    """A map of rank-1 over yaw and pitch, if the probes vary in both."""
    shares = {take[:2]: share for take, share in outcome.by_take().items()}
    yaws, pitches = (sorted(set(values), reverse=True) for values in zip(*shares, strict=True))
    if len(pitches) < 2:
        return
    figure = Figure((2 + 0.6 * len(yaws), 1.5 + 0.6 * len(pitches)), layout="constrained")
    axes = figure.subplots()
    axes.imshow([[shares.get((yaw, pitch), math.nan) for yaw in yaws] for pitch in pitches], "Blues", vmin=0, vmax=1.6)
    for (yaw, pitch), share in shares.items():
        axes.text(yaws.index(yaw), pitches.index(pitch), f"{100 * share:.0f}", ha="center", va="center")
    axes.set(xticks=range(len(yaws)), xticklabels=yaws, yticks=range(len(pitches)), yticklabels=pitches)
    axes.set(title=f"{outcome.name}: rank-1, percent", xlabel="yaw, degrees", ylabel="pitch, degrees")
    figure.savefig(path, dpi=80)


def plot_mistakes(outcome: Outcome, photos: Photos, path: Path) -> None:
    """The six probes that lost by most, each beside the person it was taken for and its own."""
    lost_by = (outcome.scores.amax(1) - outcome.genuine).nan_to_num(0, 0, 0)
    tiles, captions = [], []
    for index in lost_by.topk(min(6, int((lost_by > 0).sum()))).indices.tolist():
        rivals = outcome.enrolled[index]
        taken, own = rivals[outcome.scores[index].argmax()], rivals[outcome.same[index].nonzero()[0, 0]]
        faces, found = photos([outcome.probes[index], taken, own])
        if found.all():
            tiles.append(faces)
            captions += ["probe", f"taken for {taken.person}", f"is {own.person}"]
    if tiles:
        sheet(Faces.cat(tiles).image, 6, captions, f"{outcome.name}: the worst mistakes").save(path)


def plot_tuning(curve: Tensor, path: Path) -> None:
    """The loss and the validation error of gradient training, from rows of step, loss and error."""
    figure = Figure((10, 4), layout="constrained")
    titles = "Identity loss", "Validation error"
    for axes, values, title in zip(figure.subplots(1, 2), curve.T[1:], titles, strict=True):
        axes.plot(curve[:, 0], values, ".-")
        axes.set(title=title, xlabel="step", ylim=(0, None))
    figure.savefig(path, dpi=80)
