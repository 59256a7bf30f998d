"""kornia's YuNet in place of the shipped detector."""

import torch
from kornia.contrib import FaceDetector
from torch import Tensor

from vvtorch.nn.finder import Finder
from vvtorch.nn.landmarker import Landmarker
from vvtorch.nn.pyramid import Pyramid

_SMALLEST, _LARGEST = 64, 256
"""YuNet takes no picture under 64 pixels, and is made for faces of up to 256."""


class YuNetFinder(Finder):
    """YuNet proposes faces in the grey photo, and `landmarker` checks and refines them.

    kornia reads YuNet's weights from `$TORCH_HOME/hub/checkpoints/`, and downloads them there on first use.
    """

    def __init__(self, landmarker: Landmarker, confidence: float = 0.6) -> None:
        super().__init__(landmarker=landmarker)
        self.detector = FaceDetector(confidence_threshold=confidence).eval()  # type: ignore[assignment]

    def _propose(self, photos: Pyramid) -> tuple[Tensor, Tensor]:
        owners, places = [], []
        for k in range(0, len(photos), 2):
            level = photos[k]
            if k and min(level.shape[-2:]) < _LARGEST // 2:
                break
            margins = [max(0, _SMALLEST - side) for side in level.shape[-2:]]
            padded = torch.nn.functional.pad(level, (0, margins[1], 0, margins[0]))
            for photo, rows in enumerate(self.detector(255 * padded.expand(-1, 3, -1, -1))):
                centre, height = (rows[:, :2] + rows[:, 2:4]) / 2, rows[:, 3:4] - rows[:, 1:2]
                roll = torch.atan2(rows[:, 7:8] - rows[:, 5:6], (rows[:, 6:7] - rows[:, 4:5]).abs())
                centre = centre + torch.cat([0 * height, 0.05 * height], 1)
                places.append(torch.cat([centre * 2**k, 0.75 * height * 2**k, roll], 1))
                owners.append(torch.full((len(rows),), photo, device=rows.device))
        return torch.cat(owners), torch.cat(places)
