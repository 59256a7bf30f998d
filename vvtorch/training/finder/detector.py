"""What the detector learns from: small pictures of one face, of a crowd, or of none."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch import ops
from vvtorch.nn.finding.detector import BORDER, Detector, cell_centres
from vvtorch.training.augment.camera import photograph
from vvtorch.training.augment.chance import coin, log_uniform, normal, some, uniform
from vvtorch.training.finder.composites import Composites

_PIXELS = 64
_CROWD = 4
"""A crowd is this many pictures of half the side, joined."""

_SIZES = ((18.0, 53.0), (9.0, 20.0))
"""The sizes of face that each anchor is taught to find."""
_ANCHOR_WEIGHTS = (1.0, 0.3)
"""The second anchor only has to notice that a photo has small faces, so the first gets most of the net."""
_SLACK = 1.45
"""A face outside an anchor's sizes by less than this factor is neither right nor wrong for it."""
_ON, _BESIDE = 6.0, 11.0
"""A cell this near to a face's centre, in pixels, should find it. One beside it only learns where it is."""
_HARD_CELLS = 2
"""For each picture and anchor, this many of the batch's worst background cells count."""
_SPOILT, _TIGHT = 0.5, 0.3
"""The shares of the pictures that get a worse camera, and that end close to their face."""
_NO_FACE = (-1000.0, -1000.0, 1.0, 0.0)
_INITIAL_LOG_ODDS = -2.0


def new_detector() -> Detector:
    """An untrained detector, which starts by doubting every cell."""
    net = Detector()
    nn.init.constant_(net.head.bias.view(len(net.anchors), -1)[:, 0], _INITIAL_LOG_ODDS)
    return net


def draw_pictures(composites: Composites, n: int) -> tuple[Tensor, Tensor, Tensor]:
    """Draw a batch for `DetectorLosses`.

    Returns:
        About N pictures (N, 1, PIXELS, PIXELS), where each ends, as `Detector` takes it, and the frames
        (N, CROWD, 4) of their faces.
    """
    sixteenth = max(1, n // 16)
    kinds = [
        _faces(composites, 4 * sixteenth, _PIXELS, 32, 53),
        _faces(composites, 3 * sixteenth, _PIXELS, 18, 32),
        _faces(composites, sixteenth, _PIXELS, 80, 180),  # Parts of a large face are no face.
        _crowds(composites, sixteenth, 18, 28),
        _crowds(composites, sixteenth, 9, 19),
    ]
    lone_faces = torch.cat([where[:, 0] for _, where in kinds[:2]])
    empty = max(1, n - sum(len(pictures) for pictures, _ in kinds))
    kinds.append((composites.backgrounds(empty, _PIXELS), torch.empty(empty, 0, 4)))

    pictures = torch.cat([pictures for pictures, _ in kinds])
    spoilt = some(len(pictures), _SPOILT)
    pictures[spoilt] = photograph(pictures[spoilt], blur=1.0)
    # Every kind is cut alike, so that an edge says nothing of whether there is a face.
    around = lone_faces[torch.arange(len(pictures)) % len(lone_faces)]
    nobody = torch.tensor(_NO_FACE)
    truth = [torch.cat([where, nobody.expand(len(where), _CROWD - where.shape[1], 4)], 1) for _, where in kinds]
    return pictures, _cut_around(around), torch.cat(truth)


class DetectorLosses(nn.Module):
    """The losses of a detector, for batches from `draw_pictures`."""

    def __init__(self, net: Detector) -> None:
        super().__init__()
        self.net = net

    def forward(self, pictures: Tensor, inside: Tensor, truth: Tensor) -> dict[str, Tensor]:
        logits, found = self.net(pictures, inside)
        offsets = cell_centres(logits)[:, :, None] - truth[:, None, None, :, :2]
        distance, nearest = offsets.norm(dim=-1).min(-1, keepdim=True)
        face = truth[:, None, None].take_along_dim(nearest[..., None], 3)  # (N, h, w, 1, 4)

        least, most = truth.new_tensor(_SIZES).T
        size = face[..., 2]
        seen = inside[:, 0, ::2, ::2, None] > 0
        right_size = seen & (size >= least) & (size <= most)
        near_size = (size >= least / _SLACK) & (size <= most * _SLACK)
        on = right_size & (distance < _ON)
        beside = right_size & (distance < torch.clamp(0.4 * size, _ON, _BESIDE))
        background = seen & (~near_size | (distance > (0.4 * size).clamp_min(_BESIDE)))

        units = torch.stack([size, size, size, torch.full_like(size, 2)], -1)  # Two radians count as one size.
        frame_error = ((found - face) / units).abs().sum(-1)
        background_logits = logits.where(background, -torch.inf).flatten(0, 2)
        worst = background_logits.topk(_HARD_CELLS * len(pictures), dim=0).values
        weights = truth.new_tensor(_ANCHOR_WEIGHTS)
        return {
            "face": _mean_by_anchor(F.softplus(-logits), on).mul(weights).sum(),
            "background": 1.5 * F.softplus(worst).mean(0).mul(weights).sum(),
            "frame": 2 * _mean_by_anchor(frame_error, beside).mul(weights).sum(),
        }


def _mean_by_anchor(values: Tensor, chosen: Tensor) -> Tensor:
    """(anchors,): the mean of the chosen among values (N, h, w, anchors)."""
    return values.where(chosen, 0).sum((0, 1, 2)) / chosen.sum((0, 1, 2)).clamp_min(1)


def _faces(composites: Composites, n: int, pixels: int, least: float, most: float) -> tuple[Tensor, Tensor]:
    """Pictures of one face each, of a size from `least` to `most`, and their frames (N, 1, 4)."""
    margin = pixels * 0.3
    x = uniform(n, margin, pixels - margin)
    y = uniform(n, margin, pixels - margin)
    roll = normal(n, 0.12) + coin(n, 0.35) * uniform(n, -0.7, 0.7)
    where = torch.cat([x, y, log_uniform(n, least, most), roll], 1).view(n, 4)
    return composites.draw(where, pixels).picture, where[:, None]


def _crowds(composites: Composites, n: int, least: float, most: float) -> tuple[Tensor, Tensor]:
    """Pictures of two rows of two faces, and their frames (N, CROWD, 4)."""
    half = _PIXELS // 2
    quarters, where = _faces(composites, _CROWD * n, half, least, most)
    pictures = quarters.view(n, 2, 2, half, half).transpose(2, 3).reshape(n, 1, _PIXELS, _PIXELS)
    corners = torch.tensor([[0, 0, 0, 0], [half, 0, 0, 0], [0, half, 0, 0], [half, half, 0, 0]])
    return pictures, where.view(n, _CROWD, 4) + corners


def _cut_around(where: Tensor) -> Tensor:
    """(N, 1, half cells, half cells): 1 throughout, or for some pictures only near their frame (N, 4)."""
    n = len(where)
    side = _PIXELS // BORDER + 1
    offset = (ops.pixel_grid(side, side, where) * BORDER - where[:, :2, None, None]) / where[:, 2, None, None, None]
    before, after = torch.empty(2, n, 2, 1, 1).uniform_(0.35, 0.9)
    near = ((offset > -before) & (offset < after)).all(1, keepdim=True)
    return torch.maximum(near.float(), coin(n, 1 - _TIGHT))
