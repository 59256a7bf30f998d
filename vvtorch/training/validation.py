"""Who is held out of a trial, and the task that gradient training is judged on among them."""

import torch
from torch import Tensor

from vvtorch.data.prototypes import Prototypes
from vvtorch.recognition import PatchRecognizer
from vvtorch.training.recognizer import pooled
from vvtorch.training.sittings import Sittings

_SITTINGS, _DRAWS = 2500, 60


def held_out(prototypes: Prototypes, every: int, other_sets: bool) -> Tensor:
    """Which photos to hold out: one person in `every`, and with `other_sets`, all sets but the largest.

    The strangers then come both from a camera that training saw, and from cameras that it did not.
    """
    sets, person = [record.set for record in prototypes.records], prototypes.person
    largest = max(sorted(set(sets)), key=lambda name: len({r.person for r in prototypes.records if r.set == name}))
    return torch.tensor([other_sets and name != largest for name in sets]) | (person % every == 0)


class Validation:
    """Rank-1 error among held-out prototypes of one set, with both sides relit, reduced, blurred and compressed.

    Each seeded draw enrols one degraded sitting of every person, and probes with the sittings of their other photos.
    """

    def __init__(self, prototypes: Prototypes, bank: Sittings) -> None:
        self.bank = bank[(prototypes.usual[bank.photo] & ~bank.clean).nonzero()[:_SITTINGS, 0]]
        self.person, self.studio = prototypes.person[self.bank.photo], prototypes.studio[self.bank.photo]

    @torch.no_grad()
    def __call__(self, recognizer: PatchRecognizer) -> float:
        """The error, with every person counting alike."""
        vectors = recognizer.steadied(pooled(recognizer, self.bank.stored_halves(recognizer))[0])
        scores = (vectors @ vectors.T).cpu().masked_fill_(self.studio[:, None] != self.studio, -torch.inf)
        chance, own = torch.Generator().manual_seed(0), (self.person.unique()[:, None] == self.person).float()
        wrong, asked = torch.zeros(2, len(own))
        for _ in range(_DRAWS):
            enrolled = torch.multinomial(own, 1, generator=chance)[:, 0]
            probes = own * ~torch.isin(self.bank.photo, self.bank.photo[enrolled])
            wrong += probes @ (self.person[enrolled][scores[:, enrolled].argmax(1)] != self.person).float()
            asked += probes.sum(1)
        return (wrong / asked).nanmean().item()
