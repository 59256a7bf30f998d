"""kornia's YuNet in place of the shipped detector."""

from pathlib import Path

import torch
import torch.nn.functional as F
from kornia.contrib import FaceDetector
from torch import Tensor, nn

from vvtorch.errors import ModelError
from vvtorch.nn.finding.cascade import NEEDED, SMALLEST, CascadeFinder
from vvtorch.nn.finding.landmarker import Landmarker
from vvtorch.nn.finding.pyramid_list import PyramidList
from vvtorch.nn.pyramid import Pyramid

_SMALLEST_PICTURE = 64
_LARGEST_FACE = 256
"""YuNet is made for faces of up to this many pixels, so it is also run on every second level of the pyramid."""
_SIZE_PER_HEIGHT, _CENTRE_DROP = 0.75, 0.05
"""A frame's size, and how far its centre lies below that of YuNet's box, over the box's height."""


class YuNet(nn.Module):
    """Proposes frames with YuNet, at least as sure of each as `confidence`, from 0 to 1.

    kornia reads YuNet's weights from `$TORCH_HOME/hub/checkpoints/`, and downloads them there on first use.
    """

    def __init__(self, confidence: float) -> None:
        super().__init__()
        try:
            self.net = FaceDetector(confidence_threshold=confidence).eval()
        except OSError as error:
            folder = Path(torch.hub.get_dir(), "checkpoints")
            advice = f"put kornia's yunet_final.pth in {folder}"
            raise ModelError(f"YuNet's weights cannot be downloaded ({error}); {advice}") from None

    def forward(self, photos: Pyramid) -> tuple[Tensor, Tensor]:
        """Each proposal's photo (N,) and frame (N, 4), for a pyramid of grey photos."""
        owners, places = [], []
        for k in range(0, len(photos), 2):
            level = photos[k]
            height, width = level.shape[-2:]
            if k and min(height, width) < _LARGEST_FACE // 2:
                break
            padded = F.pad(level, (0, max(0, _SMALLEST_PICTURE - width), 0, max(0, _SMALLEST_PICTURE - height)))
            for photo, rows in enumerate(self.net(255 * padded.expand(-1, 3, -1, -1))):
                places.append(_frames(rows * 2**k))
                owners.append(torch.full((len(rows),), photo, device=rows.device))
        return torch.cat(owners), torch.cat(places)


class YuNetFinder(CascadeFinder):
    """YuNet proposes faces in the grey photo, and `landmarker` checks and refines them.

    Args:
        landmarker: A trained one, such as `vvtorch.pretrained().finder.landmarker`.
        confidence: What YuNet needs for a proposal, from 0 to 1.
        smallest: The width in pixels of the smallest face to give.
        quarter_turns: Whether a photo with no upright face is tried at its other three quarter turns.
    """

    def __init__(
        self, landmarker: Landmarker, confidence: float = 0.6, smallest: float = SMALLEST, quarter_turns: bool = True
    ) -> None:
        super().__init__(landmarker, smallest, quarter_turns, NEEDED)
        self.detector = YuNet(confidence)

    def propose(self, photos: PyramidList) -> tuple[Tensor, Tensor]:
        """YuNet's boxes, as frames."""
        owners, places = [], []
        for start, pyramid in photos:
            photo, where = self.detector(pyramid)
            owners.append(start + photo)
            places.append(where)
        return torch.cat(owners), torch.cat(places)


def _frames(rows: Tensor) -> Tensor:
    """Frames (N, 4) from YuNet's rows, which start with a box's corners and then the eyes."""
    left, top, right, bottom, left_x, left_y, right_x, right_y = rows[:, :8].unbind(1)
    height = bottom - top
    x = (left + right) / 2
    y = (top + bottom) / 2 + _CENTRE_DROP * height
    roll = torch.atan2(right_y - left_y, (right_x - left_x).abs())
    return torch.stack([x, y, _SIZE_PER_HEIGHT * height, roll], 1)
