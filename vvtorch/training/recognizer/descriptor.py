"""What the descriptor learns: to pick each person's other photo out of a batch, by each patch and by all together."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vvtorch.ops.precision import no_autocast
from vvtorch.recognition import PatchRecognizer
from vvtorch.recognition.patches.halves import PATCHES, Halves
from vvtorch.training.loop import Run, Schedule, train
from vvtorch.training.normalisation import batch_normalised
from vvtorch.training.recognizer.pairs import Pairs
from vvtorch.training.recognizer.validation import Validation

_PATCH_TEMPERATURE = 0.2
_FACE_TEMPERATURE = 0.06


def train_descriptor(
    recognizer: PatchRecognizer, pairs: Pairs, schedule: Schedule, run: Run, validation: Validation
) -> None:
    """Train the recognizer's descriptor from nothing, in place."""
    descriptor = recognizer.descriptor
    objective = DescriptorLosses(recognizer)

    def validate() -> dict[str, float]:
        return {"held_out_error": validation(recognizer, objective.describe)}

    with batch_normalised(descriptor):
        train("descriptor", objective, pairs, schedule, run, validate)
    objective.fold()


class DescriptorLosses(nn.Module):
    """Contrastive losses (InfoNCE). The patches' own keep the net from learning a few thousand whole faces by heart."""

    def __init__(self, recognizer: PatchRecognizer) -> None:
        super().__init__()
        self.descriptor = recognizer.descriptor
        self.register_buffer("kept", recognizer.kept, persistent=False)
        self.weights = recognizer.weights
        self.energy = torch.no_grad()(no_autocast(recognizer.gabor.responses.forward))
        self.norm = nn.BatchNorm1d(PATCHES * self.descriptor.features, momentum=0.02, affine=False)

    def forward(self, halves: Tensor, seen: Tensor) -> dict[str, Tensor]:
        vectors, weights, trust = self._patches(halves, seen)
        faces = F.normalize((vectors * (weights * trust)[..., None]).flatten(1), dim=1)
        both_seen = torch.mul(*weights.chunk(2)).T
        by_patch = matching_loss(*vectors.transpose(0, 1).chunk(2, 1), temperature=_PATCH_TEMPERATURE)
        return {
            "patches": (by_patch * both_seen).sum() / both_seen.sum(),
            "faces": matching_loss(*faces.chunk(2), temperature=_FACE_TEMPERATURE).mean(),
        }

    def describe(self, halves: Halves) -> Tensor:
        """Unit vectors (N, D), from the learnt descriptor alone and with no whitening."""
        vectors, weights, trust = self._patches(*halves.flatten().tensors()[:2])
        return F.normalize((vectors * (weights * trust)[..., None]).reshape(len(halves), 2, -1).mean(1), dim=1)

    def _patches(self, halves: Tensor, seen: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        vectors, trust = self.descriptor(halves, self.energy(halves), seen, self.kept)
        return F.normalize(self.norm(vectors.flatten(1)).view(vectors.shape), dim=-1), self.weights(seen), trust

    @torch.no_grad()
    def fold(self) -> None:
        """Move the normalisation into the descriptor's heads."""
        net = self.descriptor
        assert self.norm.running_mean is not None and self.norm.running_var is not None
        gain = (self.norm.running_var + self.norm.eps).rsqrt().view_as(net.offsets)
        net.offsets.sub_(self.norm.running_mean.view_as(gain)).mul_(gain)
        net.own_heads.add_(net.shared_head).mul_(gain)
        net.shared_head.zero_()


@no_autocast
def matching_loss(first: Tensor, second: Tensor, *, temperature: float) -> Tensor:
    """(..., N): the cross-entropy of matching unit vectors (..., N, D) to their own among the others, both ways."""
    logits = (first / temperature) @ second.mT
    odds = logits.exp()  # Cosines are bounded, so this cannot overflow, and one exponential serves both ways.
    return (odds.sum(-1).log() + odds.sum(-2).log()) / 2 - logits.diagonal(dim1=-2, dim2=-1)
