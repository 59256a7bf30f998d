"""Training the landmarker, with the detector's mistakes as its examples of what is not a face."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.nn.detector import Detector
from vvtorch.nn.landmarker import Landmarker
from vvtorch.training import workers
from vvtorch.training.camera import photograph
from vvtorch.training.chance import coin, normal, uniform
from vvtorch.training.clutter import TILE, Clutter
from vvtorch.training.descent import descend
from vvtorch.training.scenes import Scenes

_PIXELS = Landmarker.PIXELS
_CROP = torch.tensor([(_PIXELS - 1) / 2, (_PIXELS - 1) / 2, _PIXELS / Landmarker.SPAN, 0])


def _faces(scenes: Scenes, n: int) -> tuple[Tensor, Tensor]:
    """Crops and their landmarks: some framed as loosely as by the detector, most as by an earlier pass."""
    loose = 0.4 + coin(n, 0.4) * uniform(n, 0, 1.3)
    error = torch.cat([normal(n, 0.06), normal(n, 0.06), normal(n, 0.09), normal(n, 0.14)], 1) * loose
    x, y, scale, roll = error.view(n, 4).unbind(1)
    where = _CROP + torch.stack([x * _CROP[2], y * _CROP[2], scale.expm1() * _CROP[2], roll], 1)
    crops, landmarks = scenes.draw(scenes.pick(n), where, _PIXELS)
    return crops, frames.place(landmarks, frames.invert(_CROP))


@torch.no_grad()
def _false_faces(detector: Detector, clutter: Clutter, pictures: int, device: torch.device) -> Tensor:
    """Crops (3 × pictures, 1, PIXELS, PIXELS) of what the detector likes best in faceless pictures."""
    tiles = clutter(pictures, TILE // 2)
    logits, found = (out.cpu() for out in detector(tiles.to(device)))
    peaks = logits.where(logits == F.max_pool2d(logits, 3, 1, 1), -torch.inf).flatten(1).topk(3).indices
    where = found.flatten(1, 2).take_along_dim(peaks[..., None], 1)
    grid = frames.place_grid(frames.unit_grid(_PIXELS, Landmarker.SPAN, where), where)
    crops = ops.sample(tiles[:, None], grid).flatten(0, 1)
    return crops[logits.flatten(1).gather(1, peaks).flatten().argsort(descending=True)]


def train_landmarker(scenes: Scenes, detector: Detector, steps: int, batch: int, device: torch.device) -> Landmarker:
    """Fit a landmarker on `batch` faces a step, and a quarter as many crops with none."""
    net, batch = Landmarker(), workers.portion(batch)
    shapes = torch.cat([_faces(scenes, 64)[1] for _ in range(min(steps, 100) + 2)])
    _, spread, axes = torch.linalg.svd((shapes - shapes.mean(0)).flatten(1), full_matrices=False)
    count = len(net.basis)
    # Part-way to whitened: the small components are easy to reach, and their noise stays small.
    scale = (spread[:count] * spread[0]).sqrt() / len(shapes) ** 0.5
    net.mean, net.basis, net.twin = shapes.mean(0), axes[:count] * scale[:, None] / 2, scenes.twin
    torch.nn.init.zeros_(net.head.weight)
    net, detector = net.to(device), detector.to(device)
    # Eyes, nose and mouth carry the identity. The outline is less certain, and depth least of all.
    weight = (1.5 - net.mean[:, :2].norm(dim=-1, keepdim=True) * 1.5) * net.mean.new_tensor([1, 1, 0.4])
    negatives = batch // 4
    pool = _false_faces(detector, scenes.clutter, 8 * negatives, device)
    hardness = torch.ones(len(pool))

    def losses() -> dict[str, Tensor]:
        # Fresh false faces replace the easiest of the pool, and the hard ones come up most.
        fresh = _false_faces(detector, scenes.clutter, negatives, device)[: negatives // 2]
        easiest = hardness.topk(len(fresh), largest=False).indices
        pool[easiest], hardness[easiest] = fresh, 1
        picked = torch.multinomial(hardness + 1e-4, negatives)
        crops, truth = _faces(scenes, batch)
        logits, found = net(photograph(torch.cat([crops, pool[picked]])).to(device))
        hardness[picked] = logits[batch:].detach().sigmoid().cpu()
        error = ((found[:batch] - truth.to(device)) * weight).square().sum(-1).add(1e-6).sqrt()
        return {
            "landmarks": 30 * error.mean(),
            "face": 0.25 * F.softplus(-logits[:batch]).mean(),
            "background": 0.25 * F.softplus(logits[batch:]).mean(),
        }

    descend(net, losses, steps, "landmarker")
    return net.cpu()
