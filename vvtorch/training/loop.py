"""The one loop that every network is trained by: resumable, in one process or many, on any device."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from vvtorch.training import workers
from vvtorch.training.checkpoints import Checkpoints
from vvtorch.training.optimiser import Optimisers

log = logging.getLogger(__name__)

Draw = Callable[[int], Sequence[Tensor]]
"""Makes a random batch of the given size on the CPU, from torch's and Python's global generators."""

_WARM_UP = 50
"""The learning rate rises over this many steps."""
_DECAY = 0.7
"""It falls to zero over this last share of the steps, which does the job of averaging the weights."""


@dataclass(frozen=True)
class Schedule:
    """How long and how fast a network learns."""

    steps: int
    batch: int
    """Examples a step, shared among the processes."""
    every: int = 250
    """Steps between checkpoints, which are also the points of the curves."""
    rate: float = 1.0
    """A factor on every learning rate. Use less than 1 to fine-tune."""
    weight_decay: float = 0.03

    def rate_at(self, step: int) -> float:
        """The factor on the learning rates at a step."""
        return self.rate * min((step + 1) / _WARM_UP, 1, (self.steps - step) / (_DECAY * self.steps))


@dataclass(frozen=True)
class Run:
    """What all the stages of one training run share."""

    checkpoints: Checkpoints
    device: torch.device
    seed: int = 0
    loaders: int = 0
    """Processes that draw batches. With none, the training process does, which suits a CPU."""


class _Batches(Dataset[Sequence[Tensor]]):
    """Item n is step n's batch. It has a seed of its own, so a resumed run sees what an unbroken one would."""

    def __init__(self, draw: Draw, size: int, name: str) -> None:
        self.draw = draw
        self.size = size
        self.name = name

    def __getitem__(self, step: int) -> Sequence[Tensor]:
        with workers.own_random(f"{self.name} {step}"), torch.no_grad():
            return self.draw(self.size)


def train(
    name: str,
    objective: nn.Module,
    draw: Draw,
    schedule: Schedule,
    run: Run,
    validate: Callable[[], dict[str, float]] | None = None,
) -> None:
    """Train in place, going on from the checkpoint `name` if there is one.

    Args:
        name: Names the checkpoint, the curves and the progress bar.
        objective: Holds the network. `objective(*batch)` gives named losses, whose sum is minimised. It must use
            every parameter that requires a gradient. Its buffers are checkpointed too. It is left in `eval` mode.
        draw: Makes each batch. It may run in another process, so it must keep no state between calls.
        schedule: The number of steps, and their size.
        run: The checkpoints, the device and the seed.
        validate: Gives figures on held-out data, for the curves. It is called at each checkpoint, in `eval` mode.
    """
    objective.to(run.device).train()
    optimisers = Optimisers(objective, schedule.weight_decay)
    done = _resume(name, objective, optimisers, run.checkpoints)
    shared = DistributedDataParallel(objective) if workers.count() > 1 else objective
    batches = DataLoader(
        _Batches(draw, workers.portion(schedule.batch), f"{name} {run.seed}"),
        batch_size=None,
        sampler=range(done, schedule.steps),
        num_workers=run.loaders,
        pin_memory=run.device.type == "cuda",
        generator=torch.Generator(),  # Otherwise the loader draws from the global one, and a resumed run differs.
    )
    progress = tqdm(batches, name, total=schedule.steps, initial=done, disable=workers.rank() > 0 or None)
    recent: dict[str, list[Tensor]] = defaultdict(list)
    for step, batch in enumerate(progress, done):
        with torch.autocast(run.device.type, torch.bfloat16, enabled=_gains_from_bfloat16(run.device)):
            losses = shared(*(tensor.to(run.device, non_blocking=True) for tensor in batch))
        objective.zero_grad()
        torch.stack([loss.float() for loss in losses.values()]).sum().backward()
        optimisers.step(schedule.rate_at(step))
        for key, loss in losses.items():
            recent[key].append(loss.detach())

        if (step + 1) % schedule.every == 0 or step + 1 == schedule.steps:
            figures = {key: fmean(torch.stack(values).tolist()) for key, values in recent.items()}
            recent.clear()
            if validate:
                objective.eval()
                figures |= validate()
                objective.train()
            _report(name, step + 1, figures, run.checkpoints)
            _checkpoint(name, step + 1, objective, optimisers, run.checkpoints)
    workers.average(objective.buffers())
    objective.eval()


def _gains_from_bfloat16(device: torch.device) -> bool:
    """Whether the hardware multiplies in bfloat16. Where it is emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _report(name: str, step: int, figures: dict[str, float], checkpoints: Checkpoints) -> None:
    if workers.rank() > 0:
        return
    log.info("%s, step %d: %s", name, step, ", ".join(f"{key} {value:.4g}" for key, value in figures.items()))
    with SummaryWriter(checkpoints.folder.with_name("curves")) as curves:
        for key, value in figures.items():
            curves.add_scalar(f"{name}/{key}", value, step)


def _checkpoint(name: str, step: int, objective: nn.Module, optimisers: Optimisers, checkpoints: Checkpoints) -> None:
    state = objective.state_dict(prefix="objective.") | optimisers.tensors()
    checkpoints.save(name, state | {"step": torch.tensor(step)})


def _resume(name: str, objective: nn.Module, optimisers: Optimisers, checkpoints: Checkpoints) -> int:
    """Restore what `_checkpoint` kept, and give the number of steps that are done."""
    saved = checkpoints.load(name)
    if not saved:
        return 0
    objective.load_state_dict({key: saved[f"objective.{key}"] for key in objective.state_dict()})
    optimisers.load(saved)
    return int(saved["step"])
