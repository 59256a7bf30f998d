"""Training the default recognizer."""

import itertools

import torch
from torch import Tensor
from tqdm import tqdm

from vvtorch.data.prototypes import Prototypes
from vvtorch.nn.finder import Finder
from vvtorch.recognition.patches import COHORT, PatchRecognizer
from vvtorch.training.descent import descend
from vvtorch.training.pairs import Halves, Pairs
from vvtorch.training.scenes import Scenes
from vvtorch.training.sittings import as_taken, degraded

_TEMPERATURE = 0.2


@torch.no_grad()
def collect(prototypes: Prototypes, scenes: Scenes, finder: Finder, recognizer: PatchRecognizer, count: int) -> Halves:
    """Every prototype photo as it was taken, in order, and then about `count` degraded ones."""
    batches = []
    sittings = itertools.chain(as_taken(prototypes, finder), degraded(scenes, finder, count))
    for photo, faces in tqdm(sittings, "sittings", unit="batch", disable=None):
        halves, seen = recognizer.halves(faces)
        batches.append(Halves(photo, halves.half(), seen.half(), faces.pose[:, 0]).to("cpu"))
    return Halves.cat(batches)


def train_recognizer(recognizer: PatchRecognizer, prototypes: Prototypes, bank: Halves, steps: int, batch: int) -> None:
    """Teach each patch, on its own, to pick its person out of a batch. Then choose the cohort."""
    pairs, device = Pairs(prototypes, bank), recognizer.cohort.device

    def losses() -> dict[str, Tensor]:
        halves, seen, peers = (value.to(device) for value in pairs.draw(batch))
        vectors, weights = recognizer.patches(halves, seen)
        # People of another set are no test: telling them apart would teach it the camera.
        logits = torch.einsum("akf,bkf->kab", *vectors) / _TEMPERATURE - 30 * ~peers
        right = (logits.log_softmax(1) + logits.log_softmax(2)).diagonal(dim1=1, dim2=2).T
        weight = weights.prod(0)
        return {"patches": -(right * weight).sum() / (2 * weight.sum())}

    descend(recognizer.descriptor, losses, steps, "recognizer")
    with torch.no_grad():
        usual = (prototypes.pose[bank.photo].abs() <= torch.tensor([45, 30])).all(1)
        odds = usual / pairs.person[usual].bincount(minlength=int(pairs.person.max()) + 1)[pairs.person].clamp_min(1)
        cohort = bank[torch.multinomial(odds, COHORT, replacement=len(bank) < 4 * COHORT)]
        _order_features(recognizer, pooled_rows(recognizer, cohort))
        recognizer.cohort[:, :-2] = pooled_rows(recognizer, cohort)


@torch.no_grad()
def pooled_rows(recognizer: PatchRecognizer, bank: Halves) -> Tensor:
    """A row for each sitting, without cohort statistics."""
    parts = (bank[index].to(recognizer.cohort.device) for index in torch.arange(len(bank)).split(32))
    return torch.cat([recognizer.pooled(*recognizer.patches(p.halves.float(), p.seen.float())) for p in parts])


def _order_features(recognizer: PatchRecognizer, rows: Tensor) -> None:
    """Rotate the features onto their principal axes. No cosine changes, and a sketch can keep the first few."""
    head = recognizer.descriptor.head
    vectors = rows[:, : -len(recognizer.kept)].unflatten(1, (-1, head.out_features))
    axes = torch.linalg.svd((vectors - vectors.mean(0)).flatten(0, 1), full_matrices=False).Vh
    head.weight.copy_(axes @ head.weight)
    head.bias.copy_(axes @ head.bias)
