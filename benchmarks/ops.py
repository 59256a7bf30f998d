"""Each op beside its fastest peers, at three sizes, on one item and on a batch, forward and backward."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import oflibpytorch
import torch
import torch.nn.functional as F
from matplotlib import cbook
from torch import Tensor

from benchmarks.harness import gemm_rate, race
from benchmarks.options import Options
from vvtorch import frames, ops
from vvtorch.data.images import read_grey
from vvtorch.data.sets import read_set

BATCHES = {64: 1000, 256: 64, 1024: 4}


@dataclass
class Contest:
    """One job. Our op is differentiable in `inputs`; `error` scores anybody's result against the truth."""

    ours: Callable[..., Any]
    inputs: tuple[Tensor, ...]
    error: Callable[[Any], float]
    peers: dict[str, Callable[[], Any]] = field(default_factory=dict)
    torch_peers: dict[str, Callable[..., Any]] = field(default_factory=dict)
    variants: dict[str, Callable[..., Any]] = field(default_factory=dict)
    flops: float = 0


@functools.cache
def _photos(faces: Path | None) -> list[Tensor]:
    """The middles of the London test people's photos, or without them, matplotlib's portrait."""
    if faces is None:
        return [read_grey(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))[:, 20:380, 80:440]]
    records = [record for record in read_set(faces, "london") if not record.prototype and abs(record.yaw or 0) < 90]
    return [read_grey(faces / record.file)[:, 105:345, 105:345] for record in records]


def _images(count: int, side: int, faces: Path | None) -> Tensor:
    photos = _photos(faces)
    stacked = torch.stack([photos[index] for index in torch.randint(len(photos), (count,))]) / 255
    return F.interpolate(stacked, (side, side), mode="bilinear", antialias=True)


def _flows(count: int, side: int) -> Tensor:
    """Smooth random flows: a shift and a 4×4 grid of bends, each of about 2% of the side."""
    knots = (torch.randn(count, 2, 4, 4) + torch.randn(count, 2, 1, 1)) * side / 64
    return F.interpolate(knots, (side, side), mode="bicubic", align_corners=True)


def _middle(values: Tensor) -> Tensor:
    """All but an eighth along each edge, where things move out of the picture."""
    edge = values.shape[-1] // 8
    return values[..., edge:-edge, edge:-edge]


def _distance(found: Any, truth: Tensor) -> float:
    """The mean length of the difference from `truth`, for our results and for lists of OpenCV's."""
    if isinstance(found, list):
        found = torch.from_numpy(np.stack([np.atleast_3d(item) for item in found])).permute(0, 3, 1, 2)
    found = found[0] if isinstance(found, tuple) else found
    return torch.linalg.vector_norm(_middle(found.cpu() - truth), dim=1).mean().item()


def _optical_flow(count: int, side: int, faces: Path | None) -> Contest:
    image, flow = _images(count, side, faces), _flows(count, side)
    pair = [(x + 0.005 * torch.randn_like(x)).clamp(0, 1).mul(255).round() for x in (ops.bwarp(image, flow)[0], image)]
    first, second = (x[:, 0].byte().numpy() for x in pair)

    def dis(preset: int) -> Callable[[], list[np.ndarray]]:
        solver = cv2.DISOpticalFlow.create(preset)
        return lambda: [solver.calc(a, b, None) for a, b in zip(first, second, strict=True)]  # type: ignore[call-overload]

    peers = {f"DIS {name}": dis(preset) for preset, name in enumerate(("ultrafast", "fast", "medium"))}
    variants: dict[str, Any] = {
        f"vvtorch {q}": functools.partial(ops.optical_flow, quality=q) for q in ("balanced", "fine")
    }
    return Contest(
        ops.optical_flow, (pair[0] / 255, pair[1] / 255), lambda f: _distance(f, flow), peers, variants=variants
    )


def _bwarp(count: int, side: int, faces: Path | None) -> Contest:
    image, flow = _images(count, side, faces), _flows(count, side)
    truth, maps = ops.bwarp(image.double(), flow.double())[0], flow.permute(0, 2, 3, 1).contiguous().numpy()
    how = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
    peers: dict[str, Callable[[], Any]] = {
        "cv2.remap": lambda: [cv2.remap(a, b, None, how) for a, b in zip(image[:, 0].numpy(), maps, strict=True)]
    }  # type: ignore[call-overload]
    theirs = {"oflibpytorch": lambda x, f: oflibpytorch.Flow(-f, "t").apply(x, return_valid_area=True)}
    # A bare `grid_sample` is given its grid, and makes no mask.
    grid = ((ops.pixel_grid(side, side, flow) + flow + 0.5) * (2 / side) - 1).permute(0, 2, 3, 1)
    peers["grid_sample"] = lambda: F.grid_sample(image, grid, padding_mode="border", align_corners=False)
    return Contest(ops.bwarp, (image, flow), lambda x: _distance(x, truth), peers, theirs)


def _similarities(count: int, side: int) -> tuple[Tensor, Tensor]:
    """The flows of turns within ±20° and scalings from 0.85 to 1.2 about the centre, and of their inverses."""
    where = torch.stack(
        [*torch.zeros(2, count), torch.empty(count).uniform_(0.85, 1.2), torch.empty(count).uniform_(-0.35, 0.35)], 1
    )
    grid = frames.unit_grid(side, side, where)
    return frames.place_grid(grid, where) - grid, frames.place_grid(grid, frames.invert(where)) - grid


def _inner(found: Any, truth: Tensor) -> float:
    """`_distance`, on the part that every one of those similarities keeps in the picture."""
    return _distance(_middle(found[0] if isinstance(found, tuple) else found), _middle(truth))


def _fwarp(count: int, side: int, faces: Path | None) -> Contest:
    image, (flow, back) = _images(count, side, faces), _similarities(count, side)
    truth = ops.bwarp(image.double(), back.double())[0]
    theirs = {"oflibpytorch": lambda x, f: oflibpytorch.Flow(f, "s").apply(x, return_valid_area=True)}
    return Contest(ops.fwarp, (image, flow), lambda x: _inner(x, truth), torch_peers=theirs)


def _invert_flow(count: int, side: int, faces: Path | None) -> Contest:
    flow, back = _similarities(count, side)
    theirs = {"oflibpytorch": lambda f: oflibpytorch.Flow(f, "s").invert().vecs}
    return Contest(ops.invert_flow, (flow,), lambda x: _inner(x, back), torch_peers=theirs)


def _concat_flows(count: int, side: int, faces: Path | None) -> Contest:
    flow, back = _similarities(count, side)
    theirs = {"oflibpytorch": lambda a, b: oflibpytorch.Flow(a, "s").combine_with(oflibpytorch.Flow(b, "s"), 3).vecs}
    return Contest(ops.concat_flows, (flow, back), lambda x: _inner(x, 0 * flow), torch_peers=theirs)


def _gabor(count: int, side: int, faces: Path | None) -> Contest:
    """Twelve complex filters: wavelengths of 4, 8 and 16 pixels at four orientations. OpenCV's reach 3σ."""
    image = _images(math.ceil(count / 4), side, faces)
    wavelength, orientation = torch.cartesian_prod(torch.tensor([4.0, 8, 16]), torch.arange(4) * math.pi / 4).T
    planes, kernels = (image - image.mean((2, 3), keepdim=True))[:, 0].numpy(), []
    for length, angle in zip(wavelength.tolist(), orientation.tolist(), strict=True):
        sigma, size = length / 2, 3 * int(length) + 1
        for phase in (0, math.pi / 2):
            kernels.append(
                cv2.getGaborKernel((size, size), sigma, angle, length, 1, phase, cv2.CV_32F) / (2 * math.pi * sigma**2)
            )

    def ours(x: Tensor) -> Tensor:
        return ops.gabor(x, wavelength, orientation, wavelength / 2)

    def error(found: Any) -> float:
        first = (
            torch.from_numpy(np.hypot(found[0][::2], found[0][1::2])) if isinstance(found, list) else found[0, 0].abs()
        )
        return (first.cpu() - truth).abs().mean().item()

    truth = ours(image[:1].double())[0, 0].abs()
    peers = {
        "cv2.filter2D": lambda: [
            [cv2.filter2D(x, -1, k, borderType=cv2.BORDER_CONSTANT) for k in kernels] for x in planes
        ]
    }
    return Contest(ours, (image,), error, peers)


def _correlate(count: int, side: int, faces: Path | None) -> Contest:
    probes, views = _images(count, side, faces), _images(BATCHES[side], side, faces)
    truth = ops.correlate(probes[:1].double(), views.double())

    def with_numpy() -> Tensor:
        a, b = (x - x.mean(1, keepdims=True) for x in (probes.flatten(1).numpy(), views.flatten(1).numpy()))
        return torch.from_numpy(a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1)))

    flops = 2 * count * views.numel()
    return Contest(
        ops.correlate,
        (probes, views),
        lambda x: (x[:1].cpu() - truth).abs().max().item(),
        {"numpy": with_numpy},
        flops=flops,
    )


def _transfer(count: int, side: int, faces: Path | None) -> Contest:
    """Eq. 8 with the paper's 55 prototypes, factorisation included."""
    novel, standard, virtual = torch.rand(count, side**2), torch.rand(55, side**2), torch.rand(55, side**2)
    truth = ops.transfer(novel[:1].double(), standard.double(), virtual.double())
    peers = {"numpy": lambda: torch.from_numpy(novel.numpy() @ np.linalg.pinv(standard.numpy()) @ virtual.numpy())}
    return Contest(
        ops.transfer,
        (novel, standard, virtual),
        lambda x: (x[:1].cpu() - truth).abs().max().item(),
        peers,
        flops=4 * 55 * novel.numel(),
    )


CONTESTS = [_optical_flow, _bwarp, _fwarp, _invert_flow, _concat_flows, _gabor, _correlate, _transfer]


def _backward(op: Callable[..., Any], inputs: list[Tensor]) -> None:
    inputs = [value.detach().requires_grad_() for value in inputs]
    result = op(*inputs)
    result = result[0] if isinstance(result, tuple) else result
    torch.autograd.grad(result, inputs, result.detach())


def run(options: Options) -> Iterator[dict[str, Any]]:
    """A row for each contestant. `speedup` is its time over ours, so we lose where it is below 1."""
    device, faces, only = options.device, options.faces, options.only
    gemm = gemm_rate(device)
    yield {"op": "float32 GEMM", "gflops": gemm / 1e9}
    for make in CONTESTS:
        for side, count in [(side, count) for side, batch in BATCHES.items() for count in (1, batch)]:
            if only in (name := f"{make.__name__[1:]} {side}"):
                torch.manual_seed(0)
                yield from _rows({"op": name, "items": count}, make(count, side, faces), device, gemm)


def _rows(label: dict[str, Any], contest: Contest, device: torch.device, gemm: float) -> Iterator[dict[str, Any]]:
    inputs, differentiable = [x.to(device) for x in contest.inputs], {"vvtorch": contest.ours, **contest.torch_peers}
    forward = {
        name: functools.partial(op, *inputs) for name, op in (differentiable | contest.variants).items()
    } | contest.peers
    backward: dict[str, Any] = {name: functools.partial(_backward, op, inputs) for name, op in differentiable.items()}
    for direction, calls in (("forward", forward), ("both", backward)):
        timings = race(calls, 0.4)
        for name, timing in timings.items():
            row = {**label, "pass": direction, "by": name, "ms": timing.seconds * 1e3, "spread": timing.spread}
            row |= {"peak_mb": timing.megabytes, "speedup": timing.seconds / timings["vvtorch"].seconds}
            if direction == "forward":
                row |= {"error": contest.error(calls[name]())}
                row |= {"of_gemm": contest.flops / timing.seconds / gemm} if contest.flops else {}
            yield row
