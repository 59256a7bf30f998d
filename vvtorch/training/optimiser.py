"""Muon for the hidden convolutions, and AdamW for everything else."""

import torch
from torch import Tensor, nn

_MUON_RATE = 0.02
_ADAM_RATE = 2e-3
_MOMENTUM = 0.9
_FEWEST_CHANNELS = 16
"""A convolution with fewer inputs or outputs is a net's first or last layer, which Muon does not suit."""


class Optimisers:
    """Both optimisers of one network.

    Muon (Jordan et al., 2024) steps along the momentum with all of its singular values set to 1. torch's own takes
    no convolutions.
    """

    def __init__(self, net: nn.Module, weight_decay: float) -> None:
        self.weight_decay = weight_decay
        self.hidden = [layer.weight for layer in net.modules() if isinstance(layer, nn.Conv2d) and _is_hidden(layer)]
        self.momenta = [torch.zeros_like(weight) for weight in self.hidden]
        taken = set(self.hidden)
        others = [parameter for parameter in net.parameters() if parameter.requires_grad and parameter not in taken]
        self.adam = torch.optim.AdamW(others)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Take one step, at `rate` times each optimiser's usual learning rate."""
        self.adam.param_groups[0]["lr"] = _ADAM_RATE * rate
        self.adam.step()
        for weight, momentum in zip(self.hidden, self.momenta, strict=True):
            assert weight.grad is not None
            momentum.lerp_(weight.grad, 1 - _MOMENTUM)
            ahead = momentum.lerp(weight.grad, 1 - _MOMENTUM)  # Nesterov's momentum.
            weight.mul_(1 - _MUON_RATE * rate * self.weight_decay)
            weight.sub_(_orthogonal(ahead), alpha=_MUON_RATE * rate)

    def tensors(self) -> dict[str, Tensor]:
        """Their state, for a checkpoint."""
        state = {f"muon.{index}": momentum for index, momentum in enumerate(self.momenta)}
        for index, fields in self.adam.state_dict()["state"].items():
            state |= {f"adam.{index}.{field}": value for field, value in fields.items()}
        return state

    def load(self, saved: dict[str, Tensor]) -> None:
        """Take back the state that `tensors` gave. Other keys are ignored."""
        for index, momentum in enumerate(self.momenta):
            momentum.copy_(saved[f"muon.{index}"])
        state = self.adam.state_dict()
        for key, value in saved.items():
            if key.startswith("adam."):
                _, number, field = key.split(".")
                state["state"].setdefault(int(number), {})[field] = value.clone()
        self.adam.load_state_dict(state)


def _is_hidden(layer: nn.Conv2d) -> bool:
    return layer.weight.requires_grad and min(layer.weight.shape[:2]) >= _FEWEST_CHANNELS


def _orthogonal(update: Tensor) -> Tensor:
    """(U Uᵀ)^(−1/2) U, for the update U with a row for each output. Directions near zero stay small."""
    rows = update.flatten(1)
    values, vectors = torch.linalg.eigh(rows @ rows.T)
    floor = 1e-4 * values[-1] + 1e-20
    whiten = (vectors * (values.clamp_min(0) + floor).rsqrt()) @ vectors.T
    return (whiten @ rows).view(update.shape)
