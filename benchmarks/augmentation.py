"""What `RandomTurn` is worth: a small classifier learns from one frontal photo a person, and is shown turned faces."""

import statistics
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.transforms import v2

from benchmarks.options import Options
from vvtorch import Model, read_image
from vvtorch.data.protocols import read_protocol
from vvtorch.synthesis.transform import RandomTurn

_PIXELS, _SPAN = 40, 1.3
_COPIES, _STEPS, _BATCH, _SEEDS = 24, 500, 64, 3
_JITTER = v2.Compose(
    [v2.RandomHorizontalFlip(), v2.RandomAffine(8, (0.06, 0.06), (0.9, 1.1), 8, v2.InterpolationMode.BILINEAR)]
)


def run(options: Options) -> Iterator[dict[str, Any]]:
    """Errors in percent on `london`'s turned probes. Both nets get as many crops, steps, flips and affine jitter."""
    model = options.load_model().requires_grad_(False).cpu()
    london = read_protocol(options.faces, "london")
    people = [record.person for record in london.enrolled]
    fronts = [read_image(options.faces / record.file) for record in london.enrolled]
    turned = [record for record in london.probes if record.yaw]
    probes = _crops(model, [read_image(options.faces / record.file) for record in turned])
    truth = torch.tensor([people.index(record.person) for record in turned])

    torch.manual_seed(0)
    turn = RandomTurn(model.finder, model.prior, yaw=45)
    changes: dict[str, Callable[[Tensor], Tensor]] = {
        "Flips and affine jitter": nn.Identity(),
        "And `RandomTurn`": turn,
    }
    for name, change in changes.items():
        copies = torch.stack([_crops(model, [change(photo) for photo in fronts]) for _ in range(_COPIES)])
        errors = [float((_trained(copies, seed)(probes).argmax(1) != truth).float().mean()) for seed in range(_SEEDS)]
        yield {"Augmentation": name, "Errors": 100 * statistics.mean(errors)}


def _crops(model: Model, photos: list[Tensor]) -> Tensor:
    return model.faces(photos, _PIXELS, _SPAN).image


def _trained(copies: Tensor, seed: int) -> nn.Module:
    """A classifier of crops (copies, people, 3, H, W)."""
    torch.manual_seed(seed)
    count, people = copies.shape[:2]
    layers: list[nn.Module] = [nn.InstanceNorm2d(3)]
    for before, after in ((3, 24), (24, 48), (48, 96)):
        layers += [nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU()]
    net = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.3), nn.Linear(96 * (_PIXELS // 8) ** 2, people))
    optimiser = torch.optim.AdamW(net.parameters(), 2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _STEPS)
    for _ in range(_STEPS):
        person = torch.randint(people, (_BATCH,))
        crops = copies[torch.randint(count, (_BATCH,)), person]
        optimiser.zero_grad()
        F.cross_entropy(net(torch.cat([_JITTER(part) for part in crops.split(8)])), person).backward()
        optimiser.step()
        schedule.step()
    return net.eval()
