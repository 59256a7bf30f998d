"""Which photos show one face only, so that nobody in the background is taught as background."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from vvtorch import frames
from vvtorch.data.images import read_grey
from vvtorch.data.sets import STUDIO_SETS, Record
from vvtorch.nn.pyramid import Pyramid
from vvtorch.nn.yunet import YuNet

ONE_FACE_SETS = (*STUDIO_SETS, "cfp", "portraits")
_CONFIDENCE = 0.3
"""Low, because to doubt a photo costs little."""
_SUBJECT_REACH = 0.5
"""A proposal within this many face units of the labelled face is that face."""


@torch.no_grad()
def known_alone(root: Path, records: Sequence[Record], landmarks: Mapping[str, Tensor], most: int) -> list[bool]:
    """Whether each photo is known to show no face but the labelled one.

    Studio photos and portraits are. Of the others, YuNet searches up to `most`, and the rest count as not known.
    """
    alone = [record.set in ONE_FACE_SETS for record in records]
    doubtful = [index for index, known in enumerate(alone) if not known]
    searched = random.sample(doubtful, min(most, len(doubtful)))
    if not searched:
        return alone
    yunet = YuNet(_CONFIDENCE)
    for index in tqdm(searched, "bystanders", disable=None):
        file = records[index].file
        subject = frames.frame_of(landmarks[file])
        _, proposed = yunet(Pyramid(read_grey(root / file)[None]))
        distance = (proposed[:, :2] - subject[:2]).norm(dim=1)
        alone[index] = bool((distance < _SUBJECT_REACH * subject[2]).all())
    return alone
