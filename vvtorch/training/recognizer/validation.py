"""Judging a recognizer on people whom it does not learn from."""

from collections.abc import Callable

import torch
from torch import Tensor

from vvtorch.recognition import PatchRecognizer
from vvtorch.recognition.gains import error_within
from vvtorch.recognition.patches.halves import Halves
from vvtorch.training.recognizer.examples import Examples

_AT_ONCE = 32


class Validation:
    """The `match_error` among each set's held-out examples, of which a spoilt copy stands in for its original."""

    def __init__(self, examples: Examples) -> None:
        examples = examples[examples.spoilt | ~torch.isin(examples.photo, examples.photo[examples.spoilt])]
        self.examples = examples
        self.sets = [examples.source == source for source in examples.source.unique()]

    @torch.no_grad()
    def __call__(self, recognizer: PatchRecognizer, describe: Callable[[Halves], Tensor] | None = None) -> float:
        """The error of a recognizer, or of another way to `describe` its half faces."""
        vectors = []
        for index in torch.arange(len(self.examples)).split(_AT_ONCE):
            faces = self.examples[index].faces().to(recognizer.kept.device)
            vectors.append(describe(recognizer.halves(faces)) if describe else recognizer.describe(faces))
        return error_within(torch.cat(vectors).cpu(), self.examples.person, self.sets)
