"""Training the default recognizer."""

import torch
from torch import Tensor

from vvtorch.data.prototypes import Prototypes
from vvtorch.recognition.descriptor import LEARNT
from vvtorch.recognition.lighting import Lighting
from vvtorch.recognition.patches import NUISANCES, Halves, PatchRecognizer
from vvtorch.training import workers
from vvtorch.training.descent import descend
from vvtorch.training.lamps import Lamps
from vvtorch.training.pairs import Pairs
from vvtorch.training.sittings import Sittings
from vvtorch.training.whitening import fit_lighting, fit_nuisance, fit_whitening

_TEMPERATURE = 0.2
_SAMPLE, _RELIT = 16_000, 0.6
"""How many sittings the statistics are fitted on, half of them degraded, and what share is relit."""


def train_recognizer(
    recognizer: PatchRecognizer, prototypes: Prototypes, bank: Sittings, lamps: Lamps, steps: int, batch: int
) -> None:
    """Fit every part of `recognizer` to the sittings."""
    _train_descriptor(recognizer, Pairs(prototypes, bank, lamps), bank.stored_halves(recognizer), steps, batch)
    fit_statistics(recognizer, prototypes, bank, lamps)


def _train_descriptor(recognizer: PatchRecognizer, pairs: Pairs, stored: Halves, steps: int, batch: int) -> None:
    """Teach each patch, on its own, to pick its person out of a batch."""

    def losses() -> dict[str, Tensor]:
        halves, peers = pairs.draw(workers.portion(batch), stored.__getitem__, both_sides=False)
        halves, peers = halves.to(recognizer.nuisance.device), peers.to(recognizer.nuisance.device)
        vectors = recognizer.descriptor(halves.texture[:, 0], halves.seen[:, 0])[:, recognizer.kept]
        weight = torch.mul(*recognizer.weights(halves.seen[:, 0]).chunk(2))
        # People of another set are no test: telling them apart would teach it the camera.
        logits = torch.einsum("akf,bkf->kab", *vectors.chunk(2)) / _TEMPERATURE - 30 * ~peers
        right = (logits.log_softmax(1) + logits.log_softmax(2)).diagonal(dim1=1, dim2=2).T
        return {"patches": -(right * weight).sum() / (2 * weight.sum())}

    descend(recognizer.descriptor, losses, steps, "recognizer")


@torch.no_grad()
def fit_statistics(recognizer: PatchRecognizer, prototypes: Prototypes, bank: Sittings, lamps: Lamps) -> None:
    """Fit all that has a closed form: the whitening of patches and of whole vectors, and the lighting."""
    device, sample = recognizer.nuisance.device, _balanced(prototypes, bank)
    person, studio = prototypes.person[sample.photo], prototypes.studio[sample.photo]
    halves = sample.stored_halves(recognizer)
    for texture in halves.texture[: round(_RELIT * len(halves))].split(256):
        texture.copy_(lamps(texture.float()))
    # The two halves of a face are two identities, or its asymmetry would be whitened away.
    who, seen = (person[:, None] * 2 + torch.arange(2)).flatten(), halves.seen.flatten(0, 1)
    weights = torch.cat([recognizer.weights(part.to(recognizer.nuisance)).cpu() for part in seen.split(256)])
    for part, axes in ((recognizer.gabor, 128), (recognizer.gradients, 64)):
        fit_whitening(part, halves.texture.flatten(0, 1), halves.pose.flatten(0, 1), who, weights, axes)

    # Rotating the learnt features onto their principal axes changes no cosine, and lets a sketch keep the first few.
    learnt, head = recognizer.patches(halves[-256:])[0][..., :LEARNT].flatten(0, 1), recognizer.descriptor.head
    rotation = torch.linalg.svd((learnt - learnt.mean(0)).flatten(0, 1), full_matrices=False).Vh
    head.weight.copy_(rotation @ head.weight)
    head.bias.copy_(rotation @ head.bias)

    person, studio = person.to(device), studio.to(device)
    recognizer.nuisance.copy_(fit_nuisance(pooled(recognizer, halves)[0], person, studio, NUISANCES))
    (shading,) = halves.in_chunks(lambda part: [recognizer.lighting.inputs(part.texture.float(), part.pose[:, 0])], 256)
    recognizer.lighting.weight.copy_(fit_lighting(shading.to(device), person, studio, Lighting.FEATURES))


def _balanced(prototypes: Prototypes, bank: Sittings) -> Sittings:
    """A sample at the poses that are judged, in which a person with many photos has less than their share."""
    usual = (prototypes.pose[bank.photo].abs() <= torch.tensor([60, 30])).all(1)
    group = prototypes.person[bank.photo] * 2 + bank.clean
    odds = usual * group[usual].bincount(minlength=int(group.max()) + 1).clamp_min(1)[group] ** -0.75
    odds /= torch.where(bank.clean, odds[bank.clean].sum(), odds[~bank.clean].sum())
    return bank[torch.multinomial(odds, min(_SAMPLE, len(bank)), replacement=True)]


@torch.no_grad()
def pooled(recognizer: PatchRecognizer, halves: Halves) -> list[Tensor]:
    """`recognizer.pooled` of every sitting, a few at a time."""
    return halves.in_chunks(recognizer.pooled, 32)
