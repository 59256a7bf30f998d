"""The figure that an evaluation leaves for each protocol."""

from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from vvtorch.experiments.metrics import Outcome


def plot(outcomes: list[Outcome], path: Path) -> None:
    """The CMC, ROC and open-set curves of a protocol's rows, and their accuracy by yaw."""
    figure = Figure((16, 4), layout="constrained")
    cmc, roc, open_set, by_yaw = figure.subplots(1, 4)
    for outcome in outcomes:
        scores, same, known, right = outcome.scores, outcome.same, outcome.known, outcome.right
        ranks = torch.arange(1, min(10, scores.shape[1]) + 1)
        cmc.plot(ranks, (outcome.rank[known, None] <= ranks).float().mean(0), ".-", label=outcome.name)
        _trade_off(roc, scores[~same], scores[same])
        # With no real strangers, each probe plays one against the gallery without its own person.
        strangers = scores.where(~same, -torch.inf).amax(1)
        _trade_off(
            open_set, strangers if known.all() else strangers[~known], scores.amax(1).where(right, -torch.inf)[known]
        )
        yaw = torch.tensor([probe.yaw or 0 for probe in outcome.protocol.probes])
        by_yaw.plot(yaw.unique(), [right[known & (yaw == angle)].float().mean() for angle in yaw.unique()], ".-")
    cmc.set(title="CMC", xlabel="rank", ylabel="share within that rank")
    roc.set(title="ROC", xlabel="wrong pairs accepted", ylabel="right pairs accepted", xscale="log")
    open_set.set(title="Open set", xlabel="strangers named", ylabel="enrolled people named rightly", xscale="log")
    by_yaw.set(title="By pose", xlabel="labelled yaw, degrees (0 where unlabelled)", ylabel="rank-1")
    cmc.legend()
    figure.suptitle(outcomes[0].protocol.name)
    figure.savefig(path, dpi=90)


def _trade_off(axes: Axes, wrong: Tensor, right: Tensor) -> None:
    bars = wrong.sort(descending=True).values
    passed = len(right) - torch.searchsorted(right.sort().values, bars, right=True)
    axes.step(torch.arange(1, len(bars) + 1) / len(bars), passed / len(right))
