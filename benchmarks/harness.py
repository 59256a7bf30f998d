"""How every benchmark is timed and reported."""

import ctypes
import gc
import os
import platform
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import cv2
import torch


@dataclass(frozen=True)
class Timing:
    """The median seconds of a call, the interquartile range as a share of that, and its extra peak memory."""

    seconds: float
    spread: float
    megabytes: float


def use_cores(count: int) -> None:
    """Give every library the same threads, and pin the process so that none can take more."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-count:])
    torch.set_num_threads(count)
    cv2.setNumThreads(count)


def machine() -> dict[str, str | int]:
    """The hardware and versions that a report was made with."""
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    wanted = ("torch", "numpy", "pillow", "oflibpytorch", "onnxruntime", "opencv-contrib-python-headless")
    return {
        "processor": processor[1] if processor else platform.machine(),
        "gpu": torch.cuda.get_device_name() if torch.cuda.is_available() else "none",
        "threads": torch.get_num_threads(),
        "python": platform.python_version(),
        **{d.name: d.version for d in metadata.distributions() if d.name.lower() in wanted},
    }


def race(calls: dict[str, Callable[[], object]], seconds: float = 1.0, rest: float = 0.0) -> dict[str, Timing]:
    """Warm each call up, then time them in turn: at least three rounds, and for about `seconds`.

    Each call waits `rest` seconds first, for threads that the last one left spinning to fall asleep.
    """
    for call in calls.values():
        call()
    memory = {name: peak(call) for name, call in calls.items()}
    times: dict[str, list[float]] = {name: [] for name in calls}
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < 3 or time.perf_counter() < deadline:
        rounds += 1
        for name, call in calls.items():
            time.sleep(rest)
            times[name].append(timed(call))
    quartiles = {name: statistics.quantiles(taken, method="inclusive") for name, taken in times.items()}
    return {
        name: Timing(middle, (high - low) / middle, memory[name]) for name, (low, middle, high) in quartiles.items()
    }


def gemm_rate(device: torch.device) -> float:
    """The floating-point operations a second of one large float32 matrix product."""
    square = torch.rand(2048, 2048, device=device)
    return 2 * 2048**3 / race({"": lambda: square @ square})[""].seconds


def timed(call: Callable[[], object]) -> float:
    """The seconds that one call takes, including the work that it queues on a GPU."""
    start = time.perf_counter()
    call()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def resident() -> float:
    """This process's resident megabytes, once it has given back what it does not use."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return _status("VmRSS")


def peak(call: Callable[[], object]) -> float:
    """Megabytes that a call adds to the resident set at its highest, plus those that it takes on a GPU."""
    on_gpu = torch.cuda.is_initialized()
    before = resident() + on_gpu * torch.cuda.memory_allocated() / 1e6
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    call()
    return _status("VmHWM") + on_gpu * torch.cuda.max_memory_allocated() / 1e6 - before


def _status(field: str) -> float:
    """One of the kernel's counts of this process's memory, in megabytes."""
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1000
