"""Gradient training through the whole recognizer: from an identity loss back to the warp."""

import logging
import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from tqdm import trange

from vvtorch.data.prototypes import Prototypes
from vvtorch.recognition.patches import Halves, PatchRecognizer
from vvtorch.training import workers
from vvtorch.training.checkpoints import Checkpoints
from vvtorch.training.lamps import Lamps
from vvtorch.training.pairs import Pairs
from vvtorch.training.sittings import Sittings

log = logging.getLogger(__name__)

_TEMPERATURE = 0.03
"""Low enough that only near misses count. Otherwise it learns to lean on what fits the prototypes best."""


def stages(recognizer: PatchRecognizer) -> dict[str, tuple[list[nn.Parameter], float]]:
    """Each trainable stage's parameters and learning rate. The patches' whitening overfits, and stays as fitted."""
    return {
        "deformation": ([recognizer.deformation], 2e-5),
        "gabor": (list(recognizer.gabor.responses.parameters()), 1e-3),
        "descriptor": (list(recognizer.descriptor.parameters()), 3e-4),
        "patch weights": ([recognizer.emphasis], 2e-3),
        "nuisance": ([recognizer.nuisance], 2e-4),
    }


def identity_loss(recognizer: PatchRecognizer, halves: Halves, peers: Tensor) -> Tensor:
    """The cross-entropy of matching N people to their second sittings (2N), among those that `peers` (N, N) allows."""
    first, second = recognizer.steadied(recognizer.pooled(halves)[0]).chunk(2)
    logits = recognizer.compare(first, second) / _TEMPERATURE - 30 * ~peers.to(first.device)
    return -(logits.log_softmax(0) + logits.log_softmax(1)).diagonal().mean() / 2


class Tuning:
    """Batches take turns: of the prototypes in `bank` as they are, and of people made up from them."""

    def __init__(
        self, prototypes: Prototypes, bank: Sittings, lamps: Lamps, checkpoints: Checkpoints, seed: int
    ) -> None:
        self.bank, self.pairs, self.checkpoints, self.seed = bank, Pairs(prototypes, bank, lamps), checkpoints, seed
        person, self.studio = prototypes.person[bank.photo], prototypes.studio[bank.photo]
        self.sittings_of = ((person.unique()[:, None] == person) & prototypes.usual[bank.photo]).float()

    def run(
        self,
        recognizer: PatchRecognizer,
        name: str,
        validate: Callable[[PatchRecognizer], float] | None,
        *,
        steps: int,
        batch: int,
        every: int,
    ) -> Tensor:
        """Train in place, from the checkpoint `name` if there is one. Returns rows of step, loss and validation error.

        A row is made at the start. After `every` so many steps there is another, and a checkpoint.
        """
        optimiser = torch.optim.Adam([{"params": p, "lr": lr, "peak": lr} for p, lr in stages(recognizer).values()])
        trained = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        curve = self._restore(name, recognizer, optimiser)
        if curve is None:
            curve = torch.tensor([[0, math.nan, validate(recognizer) if validate else math.nan]], dtype=torch.float64)
        losses = []
        for step in trange(int(curve[-1, 0]), steps, desc="tuning", disable=workers.rank() > 0 or None):
            # Each step has its own seed, so that a resumed run draws what an unbroken one would.
            with workers.own_chance(self.seed * steps + step):
                draw = self._real if step % 2 else self._made_up
                loss = identity_loss(recognizer, *draw(recognizer, workers.portion(batch)))
            recognizer.zero_grad()
            loss.backward(inputs=trained)
            workers.average(parameter.grad for parameter in trained)
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * min((step + 1) / 20, 1, 2 * (1 - step / steps))
            optimiser.step()
            losses.append(loss.item())
            if (step + 1) % every == 0 or step + 1 == steps:
                row = [step + 1, sum(losses) / len(losses), validate(recognizer) if validate else math.nan]
                curve, losses = torch.cat([curve, curve.new_tensor([row])]), []
                self._keep(name, recognizer, optimiser, curve)
                log.info("%s: step %d, loss %.3f, validation error %.4f", name, *row)
        return curve

    def _real(self, recognizer: PatchRecognizer, batch: int) -> tuple[Halves, Tensor]:
        index = torch.multinomial(self.sittings_of[torch.randperm(len(self.sittings_of))[:batch]], 2).T
        return self.bank[index.flatten()].halves(recognizer), self.studio[index[0], None] == self.studio[index[0]]

    def _made_up(self, recognizer: PatchRecognizer, batch: int) -> tuple[Halves, Tensor]:
        return self.pairs.draw(batch, lambda index: self.bank[index].halves(recognizer), both_sides=True)

    def _keep(self, name: str, recognizer: nn.Module, optimiser: torch.optim.Adam, curve: Tensor) -> None:
        adam = {f"adam.{i}.{k}": v for i, state in optimiser.state_dict()["state"].items() for k, v in state.items()}
        self.checkpoints.save(name, recognizer.state_dict() | adam | {"curve": curve})

    def _restore(self, name: str, recognizer: nn.Module, optimiser: torch.optim.Adam) -> Tensor | None:
        if not (saved := self.checkpoints.load(name)):
            return None
        state = optimiser.state_dict()
        for key in [key for key in saved if key.startswith("adam.")]:
            _, index, field = key.split(".")
            state["state"].setdefault(int(index), {})[field] = saved.pop(key)
        optimiser.load_state_dict(state)
        curve = saved.pop("curve")
        recognizer.load_state_dict(saved)
        return curve
