"""Training through the ops: an identity loss that flows back through the features and the warp."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from vvtorch.faces import Faces
from vvtorch.recognition import PatchRecognizer
from vvtorch.training.loop import Run, Schedule, train
from vvtorch.training.recognizer.descriptor import matching_loss
from vvtorch.training.recognizer.examples import Examples

_TEMPERATURE = 0.1


def tune(
    recognizer: PatchRecognizer,
    examples: Examples,
    schedule: Schedule,
    run: Run,
    validate: Callable[[], dict[str, float]],
) -> None:
    """Train every parameter in place: the pose's deformation, the Gabor filters, the net and the projections."""
    own = examples.person.unique()[:, None] == examples.person
    own = own[own.sum(1) > 1]

    def draw(n: int) -> list[Tensor]:
        pairs = torch.multinomial(own[torch.randperm(len(own))[:n]].float(), 2)
        return examples[pairs.T.flatten()].faces().tensors()

    train("tuning", _Loss(recognizer), draw, schedule, run, validate)


class _Loss(nn.Module):
    def __init__(self, recognizer: PatchRecognizer) -> None:
        super().__init__()
        self.recognizer = recognizer

    def forward(self, *fields: Tensor) -> dict[str, Tensor]:
        first, second = self.recognizer.describe(Faces(*fields)).chunk(2)
        return {"identity": matching_loss(first, second, temperature=_TEMPERATURE).mean()}
