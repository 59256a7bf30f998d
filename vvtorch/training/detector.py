"""Training the detector."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vvtorch import frames
from vvtorch.nn.detector import Detector
from vvtorch.training import workers
from vvtorch.training.camera import photograph
from vvtorch.training.chance import coin, log_uniform, normal, uniform
from vvtorch.training.descent import descend
from vvtorch.training.scenes import Scenes

_PIXELS = 72


def train_detector(scenes: Scenes, steps: int, batch: int, device: torch.device) -> Detector:
    """Fit a detector on pictures with one face each, and half as many with none."""
    net, batch = Detector().to(device), workers.portion(batch)
    torch.nn.init.constant_(net.head.bias[:1], -4)
    low, high = Detector.SIZES

    def losses() -> dict[str, Tensor]:
        centre = [uniform(batch, 14, _PIXELS - 14) for _ in range(2)]
        roll = normal(batch, 0.12) + coin(batch, 0.5) * uniform(batch, -0.6, 0.6)
        where = torch.cat([*centre, log_uniform(batch, 0.9 * low, 1.1 * high), roll], 1).view(batch, 4)
        faces, landmarks = scenes.draw(scenes.pick(batch), where, _PIXELS)
        pictures = photograph(torch.cat([faces, scenes.clutter(batch // 2, _PIXELS)]), blur=1.2)
        logits, found = net(pictures.to(device))
        truth = frames.frame_of(landmarks).to(device)[:, None, None]
        distance = (net.cells(found) - truth[..., :2]).norm(dim=-1)
        near, close = distance < 6.5, distance < 11
        # Cells beside a face are neither right nor wrong, but still learn where it is.
        background = torch.cat([logits[:batch][distance > 12], logits[batch:].flatten()])
        units = F.pad(truth[..., 2:3].expand(-1, 1, 1, 3), (0, 1), value=2)  # The face's size, and two radians.
        error = (found[:batch] - truth) / units
        return {
            "face": F.softplus(-logits[:batch][near]).mean(),
            "background": F.softplus(background).topk(6 * batch).values.sum() / (2 * batch),
            "frame": 3 * error[close].abs().sum(-1).mean(),
        }

    descend(net, losses, steps, "detector")
    return net.cpu()
