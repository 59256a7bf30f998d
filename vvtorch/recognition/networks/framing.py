"""Fitting a network's crop to it.

A network knows the crops that its own detector's five points gave, and every detector places them a little
differently, above all on profiles. A shift of 8 pixels in 112 can cost a profile a third of its matches.
"""

import copy
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch.faces import Faces
from vvtorch.recognition.networks.crops import FRAMING
from vvtorch.recognition.networks.network import MIRRORED_YAW, Network

FRONTAL_YAW = 25.0
"""Faces within this count as frontal, and those beyond `MIRRORED_YAW` as turned."""
MOST_PEOPLE = 150
"""The search describes its faces some 20 times over, so it takes no more people than it needs."""
FEWEST_PEOPLE = 20
"""With fewer, it would fit the sample's accidents."""

_STEPS = {"zoom": 0.08, "stretch": 0.1, "down": 0.03, "forward": 0.05, "roll": 0.12}
"""A first step in each of `FRAMING`: about 4 pixels in 112 at the edge of the face."""
_FRONTAL_SEARCH = ("zoom", "down")
_PROFILE_SEARCH = ("forward", "zoom", "down", "roll", "stretch", "forward")
"""The order of the search. The others change where the best `forward` is, so it is tried again."""
_CHUNK = 16


def framing_sample(pose: Tensor, person: Tensor) -> tuple[Tensor, Tensor]:
    """Choose the faces that `fit_framing` looks at, so that a caller need keep no others.

    Args:
        pose: (N, 2), yaw and pitch in degrees.
        person: (N,), whose each face is.

    Returns:
        Two lists of pairs of indices, each (P, 2) with a person in at most one row: two frontal faces, and a frontal
        face with a turned one.
    """
    frontal: dict[int, list[int]] = {}
    turned: dict[int, list[int]] = {}
    for index, (who, yaw) in enumerate(zip(person.tolist(), pose[:, 0].abs().tolist(), strict=True)):
        if yaw <= FRONTAL_YAW:
            frontal.setdefault(who, []).append(index)
        elif yaw >= MIRRORED_YAW:
            turned.setdefault(who, []).append(index)

    def spread(pairs: list[list[int]]) -> Tensor:
        """Evenly through the list, as a folder's people may be in order of their source."""
        kept = torch.linspace(0, len(pairs) - 1, min(len(pairs), MOST_PEOPLE), device=pose.device).round().long()
        return torch.tensor(pairs, dtype=torch.long, device=pose.device).view(-1, 2)[kept]

    alike = [faces[:2] for faces in frontal.values() if len(faces) > 1]
    unlike = [[frontal[who][0], faces[who % len(faces)]] for who, faces in turned.items() if who in frontal]
    return spread(alike), spread(unlike)


@torch.no_grad()
def fit_framing(network: Network, faces: Faces, person: Tensor) -> Network:
    """Find the crop in which a network tells people apart best: first for frontal faces, and then for profiles.

    Args:
        network: It is left as it is.
        faces: (N,), in `network.crop`. Only those that `framing_sample` chooses are used.
        person: (N,), whose each face is.

    Returns:
        A recognizer with the same `net`. A pose that too few people are seen at keeps the frontal framing.
    """

    def describe(indices: Tensor, framing: Tensor) -> Tensor:
        crops = (network.crops(faces[part].to(framing.device), framing) for part in indices.split(_CHUNK))
        return torch.cat([network.describe_crops(part) for part in crops])

    alike, unlike = framing_sample(faces.pose, person)
    frontal, profile = network.framing
    if len(alike) >= FEWEST_PEOPLE:

        def frontal_separation(candidate: Tensor) -> float:
            framing = candidate.expand(2, -1)
            return _separation(describe(alike[:, 0], framing), describe(alike[:, 1], framing))

        found = _search(frontal_separation, frontal, _FRONTAL_SEARCH)
        profile = profile + found - frontal
        frontal = found
    if len(unlike) >= FEWEST_PEOPLE:
        fronts = describe(unlike[:, 0], torch.stack([frontal, profile]))

        def profile_separation(candidate: Tensor) -> float:
            return _separation(fronts, describe(unlike[:, 1], torch.stack([frontal, candidate])))

        profile = _search(profile_separation, profile, _PROFILE_SEARCH)

    fitted = copy.deepcopy(network, memo={id(network.net): network.net})
    fitted.framing = torch.stack([frontal, profile])
    return fitted


def _separation(first: Tensor, second: Tensor) -> float:
    """How many deviations of strangers' scores the score of one person's pair of vectors (P, D) is above theirs."""
    first, second = (F.normalize(side - side.mean(0), dim=1) for side in (first, second))
    scores = first @ second.T
    strangers = scores[~torch.eye(len(scores), dtype=torch.bool, device=scores.device)]
    return float((scores.diagonal().mean() - strangers.mean()) / strangers.std().clamp_min(1e-6))


def _search(merit: Callable[[Tensor], float], start: Tensor, order: tuple[str, ...]) -> Tensor:
    """Climb along one axis at a time: try a step each way, and then the top of the parabola through the three."""
    best, best_merit = start, merit(start)
    for name in order:
        step = torch.zeros_like(start)
        step[FRAMING.index(name)] = _STEPS[name]
        before, after = merit(best - step), merit(best + step)
        curvature = max(2 * best_merit - before - after, 1e-6)
        # A parabola is not trusted far beyond the points that it was drawn through.
        top = max(-2.0, min(2.0, (after - before) / (2 * curvature)))
        tried = {0.0: best_merit, -1.0: before, 1.0: after, top: merit(best + top * step)}
        steps = max(tried, key=tried.__getitem__)
        best, best_merit = best + steps * step, tried[steps]
    return best
