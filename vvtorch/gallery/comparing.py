"""Whether two photos show one person, with no gallery."""

import math
from dataclasses import dataclass

import torch

from vvtorch.data.images import Photo, describe
from vvtorch.devices import pick_device
from vvtorch.errors import UnreadableError
from vvtorch.faces import Embeddings
from vvtorch.gallery.enrolment import choose_face
from vvtorch.gallery.gallery import expect_one_rule
from vvtorch.model import Model, pretrained


@dataclass(frozen=True)
class Comparison:
    """The answer for two photos."""

    score: float
    needed: float
    """Infinite if the pair cannot be judged."""
    same: bool
    reason: str | None
    """Why it cannot be judged."""
    faces: tuple[int, int]
    """How many faces each photo has."""


@torch.inference_mode()
def compare(
    first: Photo,
    second: Photo,
    *,
    model: Model | None = None,
    faces: tuple[int, int] = (1, 1),
    rate: float | None = None,
    threshold: float | None = None,
) -> Comparison:
    """Say whether two photos show one person. Their order does not matter.

    Args:
        first: A photo. Of a file with several pages, the first page is read.
        second: The other.
        model: By default, the one that ships.
        faces: Which face of each to take, from 1, largest first.
        rate: The share of pairs of different people that may be called the same, 0.02 unless given.
        threshold: A fixed score to need, in place of a rate.

    Raises:
        VVTorchError: A photo cannot be read, or has no such face.
    """
    expect_one_rule(rate, threshold)
    model = model or pretrained().to(pick_device(None))
    chosen, counts, reason = [], [], None
    for batch in model.run([first, second], enrolled=True, pages=False):
        for page in batch.pages:
            if isinstance(page.picture, UnreadableError):
                raise page.picture
            face = choose_face(page.photo, page.picture, page.faces, faces[page.index])
            assert batch.embeddings is not None
            chosen.append(batch.embeddings[face.index])
            counts.append(len(page.faces))
            if face.flaw:
                reason = f"{describe(page.photo)}: {face.flaw}"

    pair = Embeddings.cat(chosen)
    score = _both_ways(model.recognizer.score(pair, pair))
    if reason:
        needed = math.inf
    elif threshold is not None:
        needed = threshold
    elif (needed := _both_ways(model.needed_pairwise(pair, pair, rate=rate))) == math.inf:
        reason = model.threshold.advice or "the faces are too blurred, covered or turned to be judged"
    return Comparison(score, needed, score >= needed, reason, (counts[0], counts[1]))


def _both_ways(table: torch.Tensor) -> float:
    """The mean of a table's (2, 2) entries for each photo as the other's probe."""
    return float(table[0, 1] + table[1, 0]) / 2
