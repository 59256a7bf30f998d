"""What the landmarker learns from: crops of faces and of what the detector mistakes for them."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch import frames
from vvtorch.nn.finding.landmarker import Landmarker
from vvtorch.training.augment.camera import photograph
from vvtorch.training.augment.chance import coin, log_uniform, normal, some, uniform
from vvtorch.training.augment.prints import engraved, enlarged
from vvtorch.training.finder.composites import Composites
from vvtorch.training.finder.mining import FalseFaces

_FALSE, _SIDEWAYS, _MISPLACED = 0.19, 0.04, 0.015
"""The shares of a batch that are no face, a face that is not upright, and a face framed too badly to read."""
_FRAMING = (0.06, 0.06, 0.09, 0.14)
"""The deviations of the detector's errors: x and y in face units, the logarithm of the size, and roll."""
_SPOILT, _ENGRAVED, _ENLARGED = 0.45, 0.02, 0.15
_MOST_ENLARGEMENT = 3.2
"""It makes the crop of a face of 16 pixels."""
_SHAPES_FOR_BASIS = 6400
_DEPTH_WEIGHT = 0.3
_INITIAL_LOG_ODDS_HIDDEN = -3.0
_REALLY_COVERED = 0.02
"""The share of the photos in which something covers a part of the face."""
_FIVE_POINT_WEIGHT = 15
"""Irises, nose tip and mouth corners align a face for most networks, and are five points among hundreds."""


class Crops:
    """Draws the landmarker's batches.

    Args:
        composites: The faces.
        false_faces: What is no face. A place that is listed twice is drawn twice as often.
        pixels: The side of a crop.
    """

    def __init__(self, composites: Composites, false_faces: FalseFaces, pixels: int) -> None:
        self.composites = composites
        self.false_faces = false_faces
        self.pixels = pixels
        middle = (pixels - 1) / 2
        self.frame = torch.tensor([middle, middle, pixels / Landmarker.SPAN, 0])

    def __call__(self, n: int) -> tuple[Tensor, Tensor, Tensor]:
        """N crops, of which the first F are faces; their shapes (F, POINTS, 3); and what is hidden (F, POINTS)."""
        false, sideways, misplaced = (max(1, round(share * n)) for share in (_FALSE, _SIDEWAYS, _MISPLACED))
        faces = max(1, n - false - sideways - misplaced)
        errors = torch.cat([_framing_errors(faces), _sideways(sideways), _misplaced(misplaced)])
        drawn = self.composites.draw(_moved(self.frame, errors), self.pixels)
        crops = torch.cat([drawn.picture, self._false(false)])

        chosen = some(len(crops), _ENGRAVED)
        crops[chosen] = engraved(crops[chosen])
        chosen = some(len(crops), _SPOILT)
        crops[chosen] = photograph(crops[chosen], strength=0.9)
        chosen = some(len(crops), _ENLARGED)
        crops[chosen] = enlarged(crops[chosen], _MOST_ENLARGEMENT)
        return crops, frames.place(drawn.landmarks[:faces], frames.invert(self.frame)), drawn.hidden[:faces]

    def _false(self, n: int) -> Tensor:
        chosen = self.false_faces[torch.randint(len(self.false_faces), (n,))]
        where = _moved(chosen.frame, 0.5 * _framing_errors(n))
        crops = self.composites.backgrounds.crop(chosen.tile, where, self.pixels, Landmarker.SPAN)
        return torch.where(coin(n, 0.5) > 0, crops.flip(-1), crops)


class LandmarkerLosses(nn.Module):
    """The losses of a landmarker, for batches from `Crops`."""

    weight: Tensor

    def __init__(self, net: Landmarker) -> None:
        super().__init__()
        self.net = net
        self.register_buffer("weight", _importance(net.mean))

    def forward(self, crops: Tensor, shape: Tensor, hidden: Tensor) -> dict[str, Tensor]:
        faces = len(shape)
        reading = self.net(crops)
        miss = (reading.shape[:faces] - shape) * shape.new_tensor([1, 1, _DEPTH_WEIGHT])
        distance = (miss.square().sum(-1) + 1e-6).sqrt()
        error = (distance * self.weight).sum(-1)
        return {
            "landmarks": 40 * error.mean(),
            "face": F.softplus(-reading.logits[:faces]).mean(),
            "background": F.softplus(reading.logits[faces:]).mean(),
            "hidden": 4 * _hidden_loss(reading.hidden[:faces], hidden),
            "uncertainty": 0.1 * (reading.uncertainty[:faces] / error.detach()).log().abs().mean(),
        }


def new_landmarker(composites: Composites) -> Landmarker:
    """An untrained landmarker whose basis is the principal components of the shapes that it will be shown."""
    net = Landmarker()
    count = len(net.basis)
    unit_frame = torch.tensor([0.0, 0, 1, 0])
    where = _moved(unit_frame, _framing_errors(_SHAPES_FOR_BASIS))
    shapes = torch.cat(
        [composites.draw(part, pixels=2).landmarks for part in where.split(256)]
    )  # No picture is wanted.
    importance = _importance(shapes.mean(0))
    stress = ((importance / importance.mean()).sqrt()[:, None] * torch.tensor([1, 1, _DEPTH_WEIGHT])).flatten()
    variance, axes = torch.linalg.eigh((shapes.flatten(1) * stress).T.cov())
    spread = variance.flip(0)[:count].clamp_min(0).sqrt()
    # Part-way to whitened: the small components are easy to reach, and their noise stays small.
    scale = (spread * spread[0]).sqrt() / 4
    net.mean = shapes.mean(0)
    net.basis = ((axes.flip(1)[:, :count] * scale).T / stress).contiguous()
    net.twin = composites.twin
    nn.init.zeros_(net.head.weight)
    nn.init.zeros_(net.head.bias)
    assert net.doubt is not None
    nn.init.zeros_(net.doubt.weight)
    nn.init.constant_(net.doubt.bias[1:], _INITIAL_LOG_ODDS_HIDDEN)
    return net


def _importance(mean: Tensor) -> Tensor:
    """(POINTS,), summing to 1. Eyes, nose and mouth carry the identity, and the outline is less certain."""
    weight = 1 - mean[:, :2].norm(dim=-1)
    weight[list(frames.FIVE_POINTS)] = _FIVE_POINT_WEIGHT
    return weight / weight.sum()


def _hidden_loss(logits: Tensor, hidden: Tensor) -> Tensor:
    """Cross-entropy of log odds (N, POINTS), but for the faces that seem most covered with nothing drawn on them.

    Photos have real sunglasses and hands, which no label marks. Counting those would teach that only drawn ones hide.
    """
    loss = F.binary_cross_entropy_with_logits(logits, hidden, reduction="none").mean(1)
    as_photographed = hidden.amax(1) == 0
    doubted = loss.detach().where(as_photographed, 0).topk(round(_REALLY_COVERED * len(loss))).indices
    return loss.index_fill(0, doubted, 0).mean()


def _framing_errors(n: int) -> Tensor:
    """(N, 4): most as small as after a first look, and some as large as the detector's."""
    looseness = 0.35 + coin(n, 0.35) * uniform(n, 0, 1.5)
    return torch.randn(n, 4) * torch.tensor(_FRAMING) * looseness.view(n, 1)


def _sideways(n: int) -> Tensor:
    """Turned by 75° or more. Such a face must be refused, so that the photo is tried at its other quarter turns."""
    errors = _framing_errors(n)
    errors[:, 3] = torch.randint(1, 4, (n,)) * (math.pi / 2) + normal(n, 0.15).view(n).clamp(-0.25, 0.25)
    return errors


def _misplaced(n: int) -> Tensor:
    """Far too large for the crop, and anywhere, so that a part of a face is not taken for a whole one."""
    errors = _framing_errors(n)
    errors[:, :2] = torch.randn(n, 2) * 0.8
    errors[:, 2] = log_uniform(n, 2.2, 4).view(n).log()
    return errors


def _moved(frame: Tensor, errors: Tensor) -> Tensor:
    """(N, 4): frames (..., 4) that are off by errors (N, 4) in the units of `_FRAMING`."""
    x, y, size, roll = frame.unbind(-1)
    right, down, growth, turn = errors.unbind(-1)
    return torch.stack([x + right * size, y + down * size, size * growth.exp(), roll + turn], -1)
