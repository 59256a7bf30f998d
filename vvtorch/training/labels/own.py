"""Labels that a part-trained finder gives to the photos on which MediaPipe fails.

CFP's profiles are all cropped close to the nose. Studio profiles, labelled here, show the finder whole heads.
"""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from vvtorch import frames, pipeline
from vvtorch.data.images import read_grey
from vvtorch.data.sets import Record
from vvtorch.nn.finding.base import FaceFinder
from vvtorch.nn.pyramid import Pyramid

_READINGS = 6
_JITTER = (0.05, 0.05, 0.05, 0.1)
"""Each face is read from that many frames, off by these deviations in sizes and radians, and the mean is its label."""
_MOST_YAW_ERROR = 30
"""In degrees. A label that is further from the yaw that its set gives is dropped."""


@torch.no_grad()
def label_with(finder: FaceFinder, root: Path, records: Sequence[Record]) -> dict[str, Tensor]:
    """Label the largest face in each photo.

    Returns:
        The landmarks (POINTS, 3) of each file in which a face is found at about the yaw that it is said to have.
    """
    device, dtype = pipeline.placement(finder)
    labels = {}
    for record in records:
        photo = Pyramid(read_grey(root / record.file)[None].to(device), dtype)
        found = finder(photo)[:1]
        if not len(found):
            continue
        where = found.frame
        jitter = (torch.randn(_READINGS, 4) * torch.tensor(_JITTER)).to(where)
        jitter[:, :3] *= where[0, 2]
        landmarks = finder.refine(photo, found.photo.expand(_READINGS), where + jitter).landmarks.mean(0)
        if record.yaw is None or abs(frames.pose_of(landmarks)[0] - record.yaw) < _MOST_YAW_ERROR:
            labels[record.file] = landmarks.cpu()
    return labels
