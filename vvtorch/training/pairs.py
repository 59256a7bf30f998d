"""Pairs of half-faces of one person, most of whom are made up from two prototypes."""

from collections.abc import Callable

import torch
from torch import Tensor

from vvtorch import ops
from vvtorch.data.prototypes import Prototypes
from vvtorch.nn.prior import SINE_OF_YAW
from vvtorch.recognition.descriptor import HEIGHT, WIDTH
from vvtorch.recognition.patches import Halves
from vvtorch.training.chance import coin, smooth_noise, uniform
from vvtorch.training.lamps import Lamps
from vvtorch.training.sittings import Sittings


def _noise(n: int, channels: int, cells: int) -> Tensor:
    return smooth_noise(n, channels, cells, HEIGHT)[:, None, ..., :WIDTH]


def _blotches(n: int, most: float) -> Tensor:
    return (0.15 * _noise(n, 1, 30) + 0.3 * _noise(n, 1, 11)) * uniform(n, 0, most)[:, None]


class Pairs:
    """Textures are in correspondence, so a blend of two people at one pose is a third person at that pose."""

    def __init__(self, prototypes: Prototypes, bank: Sittings, lamps: Lamps) -> None:
        self.lamps, records = lamps, prototypes.records
        own = [(record.set, record.series or 0, *record.take) for record in records]
        takes = sorted(set(own))
        take = torch.tensor([takes.index(each) for each in own])
        self.person, self.take = prototypes.person[bank.photo], take[bank.photo]
        # The sittings of each person at each take: a pose, an expression and a day.
        key = self.person * len(takes) + self.take
        self.order = key.argsort(stable=True)
        self.count = key.bincount(minlength=(int(self.person.max()) + 1) * len(takes)).view(-1, len(takes))
        self.start = self.count.flatten().cumsum(0).view_as(self.count) - self.count
        self.odds = torch.full((len(takes),), 0.25).index_fill_(0, take[prototypes.usual], 1)
        self.has = (self.count > 0).float()
        self.peers = self.has @ self.has.T > 0  # The people of one set.

    def draw(self, n: int, halves_of: Callable[[Tensor], Halves], *, both_sides: bool) -> tuple[Halves, Tensor]:
        """N people twice over (2N), and which of them share a set (N, N). `halves_of` looks sittings up."""
        present = self.has.any(1).nonzero()[:, 0]
        first = present[torch.randperm(len(present))].repeat(n)[:n]
        second = torch.multinomial(self.peers[first].float(), 1)[:, 0]
        # What makes the person is drawn once, and what makes the photo is drawn for each of the two.
        blend = (coin(n, 0.65) * uniform(n, 0.1, 0.5))[:, None] * (1 + 0.6 * _noise(n, 1, 5))
        bend = (_noise(n, 2, 8) + 0.5 * _noise(n, 2, 20)) * uniform(n, 0, 1.3)[:, None]
        blend, shape = blend.clamp(0, 1), ops.pixel_grid(HEIGHT, WIDTH, blend) + bend
        marks, contrast, usual_side = _blotches(n, 0.4), 0.1 * _noise(n, 1, 7), torch.randint(2, (n,))
        drawn = []
        for _ in range(2):
            take = torch.multinomial(self.has[first] * self.has[second] * self.odds, 1)[:, 0]
            one, other = (halves_of(self._sitting(person, take)).to("cpu") for person in (first, second))
            yaw = one.pose[:, 0, SINE_OF_YAW].asin().rad2deg()
            side = torch.where((yaw.abs() > 15) & (torch.rand(n) < 0.75), (yaw > 0).long(), usual_side)
            pick = slice(None) if both_sides else (torch.arange(n)[:, None], side[:, None])
            one, texture = one[pick], other.texture[pick].float()
            gain = (contrast + 0.2 * _noise(n, 1, 4)).exp() / (1 - 1.2 * blend * (1 - blend)).sqrt()
            texture = self.lamps(one.texture.float().lerp(texture, blend) * gain) + marks + _blotches(n, 0.8)
            drawn.append(Halves(ops.sample(texture, shape + 0.6 * _noise(n, 2, 4)), one.seen.float(), one.pose))
        return Halves.cat(drawn), self.peers[first][:, first]

    def _sitting(self, person: Tensor, take: Tensor) -> Tensor:
        return self.order[self.start[person, take] + (torch.rand(len(person)) * self.count[person, take]).long()]
