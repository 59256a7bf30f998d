"""Where two faces agree, for any recognizer: cover each region in turn, and see what the score loses."""

from collections.abc import Callable
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import frames, ops
from vvtorch.faces import Faces

CELLS = 7
"""The face is covered in a grid of this many cells a side. Each costs one more embedding."""


def agreement_by_occlusion(score: Callable[[Faces], Tensor], probe: Faces, span: float) -> Tensor:
    """Share one probe's score out among its regions.

    Args:
        score: Gives the scores (K,) of K versions of the probe against the enrolled face.
        probe: (1,), the face.
        span: The width of the map, in face units.

    Returns:
        (1, CELLS, CELLS), whose mean is the score. A cell is above that mean by as much as covering it costs the score
        more than covering an average cell does.
    """
    height, width = probe.image.shape[-2:]
    pixels = ops.pixel_grid(height, width, probe.landmarks)
    centres, face_size = _cell_centres(probe.landmarks[0, : frames.POINTS], span)
    radius = 0.6 * face_size * span / CELLS
    distance = (pixels - centres[:, :, None, None]).square().sum(1, keepdim=True)
    cover = (1.5 * torch.exp(-distance / (2 * radius**2))).clamp_max(1)

    # A blur takes a region's features away without drawing an edge that was never there.
    featureless = ops.blur(probe.image, width / 16)
    images = torch.cat([probe.image, probe.image.lerp(featureless, cover)])
    versions = replace(probe.map(lambda field: field.expand(len(images), *field.shape[1:])), image=images)
    scores = score(versions)
    loss = scores[0] - scores[1:]
    return (scores[0] + (loss - loss.mean()) * CELLS**2).view(1, CELLS, CELLS)


def _cell_centres(landmarks: Tensor, span: float) -> tuple[Tensor, Tensor]:
    """Where the cells of the face's frontal view lie in its crop (CELLS², 2), and the face's size there."""
    frame = frames.frame_of(landmarks)
    shape = frames.upright(landmarks, frame)
    frontal = frames.frontal(landmarks)[:, :2]

    cells = frames.unit_grid(CELLS, span, landmarks).flatten(1).T
    nearest = torch.cdist(cells, frontal).argmin(1)
    centres = shape[nearest, :2] + cells - frontal[nearest]
    return frames.place(F.pad(centres, (0, 1)), frame)[:, :2], frame[2]
