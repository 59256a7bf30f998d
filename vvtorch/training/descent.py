"""The optimisation loop that the convolutional nets are trained by."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from tqdm import trange

from vvtorch.training import workers

log = logging.getLogger(__name__)


class _Normed(nn.Module):
    """A convolution with batch normalisation, which is folded into it when training ends."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv, self.norm = conv, nn.BatchNorm2d(conv.out_channels, momentum=0.02, device=conv.weight.device)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))


def _swap(net: nn.Module, kind: type, replacement: Callable) -> None:
    for name, child in net.named_children():
        if isinstance(child, kind):
            setattr(net, name, replacement(child))
        else:
            _swap(child, kind, replacement)


def _orthogonal(update: Tensor) -> Tensor:
    """The update with all singular values set near 1, as in Muon. torch's own takes no convolutions."""
    rows = update.flatten(1)
    values, vectors = torch.linalg.eigh(rows @ rows.T)
    scale = (values.clamp_min(0) + 1e-4 * values[-1] + 1e-20).rsqrt()
    return ((vectors * scale) @ vectors.T @ rows).view(update.shape)


def descend(net: nn.Module, losses: Callable[[], dict[str, Tensor]], steps: int, label: str) -> None:
    """Train `net` in place on the sum of `losses()`, which draws a new batch each time."""
    _swap(net, nn.Conv2d, _Normed)
    net.train().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    named = dict(net.named_parameters())
    hidden = [value for name, value in named.items() if value.ndim > 1 and name.startswith("body")]
    momenta = [torch.zeros_like(value) for value in hidden]
    adam = torch.optim.AdamW([value for value in named.values() if all(value is not h for h in hidden)])
    running: dict[str, float] = {}
    seed = int(torch.randint(2**31, ()))
    for step in trange(steps, desc=label, disable=workers.rank() > 0 or None):
        rate = min((step + 1) / 50, 1, (steps - step) / (0.7 * steps))
        net.zero_grad()
        with workers.own_chance(seed + step):
            parts = losses()
        torch.stack(list(parts.values())).sum().backward()
        workers.average(value.grad for value in named.values())
        adam.param_groups[0]["lr"] = 2e-3 * rate
        adam.step()
        with torch.no_grad():
            for value, momentum in zip(hidden, momenta, strict=True):
                assert value.grad is not None
                momentum.lerp_(value.grad, 0.1)
                value.mul_(1 - 6e-4 * rate).sub_(_orthogonal(momentum.lerp(value.grad, 0.1)), alpha=0.02 * rate)
        running = {name: 0.98 * running.get(name, v.item()) + 0.02 * v.item() for name, v in parts.items()}
        if (step + 1) % 250 == 0:
            log.info("%s %d/%d: %s", label, step + 1, steps, {k: round(v, 4) for k, v in running.items()})
    workers.average(net.buffers())
    net.eval()
    _swap(net, _Normed, lambda normed: fuse_conv_bn_eval(normed.conv, normed.norm))
