"""Choosing where to compute."""

import torch

from vvtorch.errors import UsageError


def pick_device(name: str | None) -> torch.device:
    """The device of that name, or with none, CUDA if there is one."""
    count = torch.cuda.device_count() if name != "cpu" and torch.cuda.is_available() else 0
    if name is None and count and not _runs_on_cuda():
        return torch.device("cpu")
    known = ["cuda", *(f"cuda:{index}" for index in range(count)), "cpu"] if count else ["cpu"]
    if name is not None and name not in known:
        raise UsageError(f"there is no device {name!r} here; expected {' or '.join(known)}")
    return torch.device(name or known[0])


def _runs_on_cuda() -> bool:
    """torch calls CUDA available even on a GPU that its wheel has no kernels for."""
    try:
        return bool(torch.ones(1, device="cuda").relu().item())
    except RuntimeError:
        return False
