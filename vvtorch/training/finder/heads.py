"""The labelled faces that the finder learns from, each kept with its surroundings at one scale."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from tqdm import tqdm

from vvtorch import frames
from vvtorch.data.images import decode
from vvtorch.data.sets import Record
from vvtorch.faces import Batch

PIXELS = 160
SIZE = 64
"""A head is kept `PIXELS` square, with a face of this size: a little more than the landmarker sees."""

_TURNED, _MOST_BOOST = (35, 25), 2.5
"""Turned faces are few, and hard. One at this yaw or pitch is drawn twice as often as a frontal one."""


@dataclass(frozen=True)
class Heads(Batch):
    """N heads. They are scaled but not rotated, so that they are interpolated once less."""

    image: Tensor
    """(N, 1, PIXELS, PIXELS) uint8. Past the photo's edges, its border is repeated."""
    frame: Tensor
    """(N, 4): the face's frame in `image`."""
    shape: Tensor
    """(N, POINTS, 3): its landmarks, in face units."""
    alone: Tensor
    """(N,): whether the photo is known to show no other face."""


def read_heads(root: Path, records: Sequence[Record], landmarks: Mapping[str, Tensor], alone: Sequence[bool]) -> Heads:
    """Cut the labelled face out of each photo. `landmarks` are by file, in the photo's pixels."""
    points = torch.stack([landmarks[record.file] for record in records])
    where = frames.frame_of(points)
    images = torch.empty(len(records), 1, PIXELS, PIXELS, dtype=torch.uint8)
    for index, record in enumerate(tqdm(records, "heads", disable=None)):
        x, y, size, _ = where[index].tolist()
        images[index] = _cut(decode(root / record.file).image, x, y, size)
    middle = (PIXELS - 1) / 2
    kept_frames = torch.cat([torch.tensor([middle, middle, SIZE]).expand(len(where), 3), where[:, 3:]], 1)
    return Heads(images, kept_frames, frames.upright(points, where), torch.tensor(alone))


def odds_of(records: Sequence[Record], heads: Heads) -> Tensor:
    """(N,): how often to draw each photo. A large set counts for more than a small one, but far from in proportion."""
    groups = [(record.set, record.profile) for record in records]
    photos = Counter(groups)
    people = Counter(group for group, _ in set(zip(groups, (record.person for record in records), strict=True)))
    shares = {group: (photos[group] * people[group]) ** 0.25 for group in photos}
    boost = 1 + (frames.pose_of(heads.shape) / torch.tensor(_TURNED)).square().sum(1)
    return torch.tensor([shares[group] / photos[group] for group in groups]) * boost.clamp_max(_MOST_BOOST)


def _cut(photo: Image.Image, x: float, y: float, size: float) -> Tensor:
    half = size * PIXELS / SIZE / 2
    left, top = x + 0.5 - half, y + 0.5 - half  # Pillow counts from a pixel's corner.
    overhang = max(0, math.ceil(max(-left, -top, left + 2 * half - photo.width, top + 2 * half - photo.height)))
    padded = Image.fromarray(np.pad(np.asarray(photo), overhang + 1, mode="edge"))
    left, top = left + overhang + 1, top + overhang + 1
    head = padded.resize((PIXELS, PIXELS), Image.Resampling.BICUBIC, (left, top, left + 2 * half, top + 2 * half))
    return torch.from_numpy(np.array(head))
