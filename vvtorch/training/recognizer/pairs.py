"""Batches of two half faces of each person, many of whom never existed."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import ops
from vvtorch.recognition.patches.halves import HEIGHT, WIDTH, Halves
from vvtorch.training.augment.chance import coin, smooth_noise, some, uniform
from vvtorch.training.augment.lamps import Lamps
from vvtorch.training.recognizer.examples import Examples

_MOST_PHOTOS, _PHOTO_POWER = 25, 0.6
"""A person is drawn by this power of their number of photos, counted up to this many."""
_SIDE_POWER = 3
"""A half is drawn by this power of how much of it was seen, so a profile nearly always gives its near side."""
_BLEND = 0.15, 0.5
"""The second person's share in a blend."""
_BEND, _JITTER = 1.3, 0.6
"""In pixels: the most that a made-up person's features are moved, and how far one photo's landmarks may be off."""
_CONTRAST = 0.15
"""The deviation of the log of a photo's local contrast."""


@dataclass(frozen=True)
class Augmentations:
    """The share of each batch that gets each change."""

    blend: float
    """Linear classes: textures are in correspondence, so a blend of two people is a third."""
    bend: float
    """A smooth warp that both photos share, which also makes a new person."""
    relight: float
    """Virtual lighting."""
    turn: float
    """A virtual turn, which hides what another photo's pose hid."""
    alone: float
    """How often to draw somebody with one photo, whose two halves make the pair. With two photos it is 1.5."""


class Pairs:
    """Draws the descriptor's batches.

    Args:
        examples: Whose faces they are.
        halves: Their half faces.
        lamps: Lights to add.
        augmentations: What to do, and how often.
    """

    def __init__(self, examples: Examples, halves: Halves, lamps: Lamps, augmentations: Augmentations) -> None:
        self.halves = halves
        self.lamps = lamps
        self.shares = augmentations
        self.photo = examples.photo
        self.side_odds = halves.seen.float().mean((2, 3, 4)) ** _SIDE_POWER + 1e-9

        # Each person's examples, as a row of a table.
        person = examples.person.unique(return_inverse=True)[1]
        by_person = person.argsort(stable=True).split(person.bincount().tolist())
        self.table = torch.nn.utils.rnn.pad_sequence(list(by_person), batch_first=True, padding_value=-1)
        photos = torch.tensor([len(self.photo[own].unique()) for own in by_person])
        self.paired_odds = photos.clamp_max(_MOST_PHOTOS) ** _PHOTO_POWER * (photos > 1)
        self.odds = self.paired_odds + augmentations.alone * (photos == 1)

    def __call__(self, n: int) -> tuple[Tensor, Tensor]:
        """Textures (2 N, 1, HEIGHT, WIDTH) and what was seen of them: N people, and then the same people again."""
        # With few people, some come twice, and only their blend and bend tell them apart.
        people = torch.multinomial(self.odds, n, replacement=n > int((self.odds > 0).sum()))
        texture, seen = self._two_halves(people)
        if self.shares.blend:
            texture = self._blended(texture)
        if self.shares.turn:
            turned = some(2 * n, self.shares.turn)
            other = torch.randint(len(self.halves), (len(turned),))
            seen[turned] = seen[turned].minimum(self.halves.seen[other, 0].float())
        if self.shares.relight:
            relit = some(2 * n, self.shares.relight)
            texture[relit] = self.lamps(texture[relit])

        # What makes the person is drawn once, and what makes the photo is drawn for each of the two.
        bend = (_noise(n, 2, 8) + _noise(n, 2, 20) / 2) * uniform(n, 0, _BEND) * coin(n, self.shares.bend)
        points = ops.pixel_grid(HEIGHT, WIDTH, texture) + _twice(bend) + _JITTER * _noise(2 * n, 2, 4)
        return ops.sample(texture * (_CONTRAST * _noise(2 * n, 1, 4)).exp(), points), seen

    def _two_halves(self, people: Tensor) -> tuple[Tensor, Tensor]:
        """A half from each of two photos of each person or, if they have one, its two halves."""
        own = self.table[people]
        first = own.gather(1, torch.multinomial((own >= 0).float(), 1))
        another_photo = self.photo[own] != self.photo[first]
        second = own.gather(1, torch.multinomial((own >= 0) * (another_photo + 1e-9), 1))
        example = torch.cat([first, second])[:, 0]
        side = torch.multinomial(self.side_odds[example], 1)[:, 0]
        first_side, second_side = side.chunk(2)
        one_photo = (self.photo[first] == self.photo[second])[:, 0]
        side = torch.cat([first_side, second_side.where(~one_photo, 1 - first_side)])
        return self.halves.texture[example, side].float(), self.halves.seen[example, side].float()

    def _blended(self, texture: Tensor) -> Tensor:
        """Some of the pairs, each mixed with a pair of somebody else's by a share that varies over the face."""
        n = len(texture) // 2
        chosen = some(n, self.shares.blend)
        count = len(chosen)
        other, seen = self._two_halves(torch.multinomial(self.paired_odds, count, replacement=True))
        share = (uniform(count, *_BLEND) * (1 + 0.6 * _noise(count, 1, 5))).clamp(0, 1)
        share = _twice(share) * F.interpolate((2 * seen).clamp_max(1), scale_factor=2)
        # Two faces agree in part, so their mean has less contrast than either. This restores it.
        gain = (1 - 1.2 * share * (1 - share)).rsqrt()
        both = torch.cat([chosen, chosen + n])
        return texture.index_copy_(0, both, texture[both].lerp(other, share) * gain)


def _noise(n: int, channels: int, cells: int) -> Tensor:
    return smooth_noise(n, channels, cells, HEIGHT, WIDTH)


def _twice(values: Tensor) -> Tensor:
    return torch.cat([values, values])
