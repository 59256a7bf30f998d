"""Whole commands, each in a new process, beside a process that only imports torch."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from benchmarks.galleries import enrolled
from vvtorch.data.protocols import read_protocol

# A child's `ru_maxrss` starts from its parent's size, so the child reports its own peak.
_REPORT = (
    "import atexit; atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))"
)
_COMMAND = "from vvtorch.cli import main; raise SystemExit(main())"


def cost(arguments: list[Any] | None) -> tuple[float, float]:
    """The seconds and peak megabytes of a `vvtorch` command, or with None, of importing torch."""
    code, start = "import torch" if arguments is None else _COMMAND, time.perf_counter()
    line = [sys.executable, "-c", f"{_REPORT}; {code}", *map(str, arguments or [])]
    out = subprocess.run(line, capture_output=True, check=True).stdout
    return time.perf_counter() - start, int(out.split()[-1]) / 1000


def beside_torch(commands: dict[str, list[Any]], rounds: int = 5) -> Iterator[dict[str, Any]]:
    """Median costs over interleaved rounds."""
    everything = {"import torch": None, **commands}
    costs = zip(*([cost(arguments) for arguments in everything.values()] for _ in range(rounds)), strict=True)
    medians = [[statistics.median(values) for values in zip(*runs, strict=True)] for runs in costs]
    for name, (seconds, peak) in zip(everything, medians, strict=True):
        beyond = {"seconds_beyond_torch": seconds - medians[0][0], "mb_beyond_torch": peak - medians[0][1]}
        yield {"command": name, "seconds": seconds, "peak_mb": peak, **beyond}


def run(device: torch.device, faces: Path, only: str) -> Iterator[dict[str, Any]]:
    """A row for each command, on the `london` gallery."""
    london = read_protocol(faces, "london")
    probes, where = [faces / record.file for record in london.probes], ["--device", device]
    with enrolled(faces, london, device) as gallery:
        path = gallery.store.path
        hydra = [f"faces='{faces}'", f"device={device}", f"hydra.run.dir={path.with_name('run')}"]
        commands: dict[str, list[Any]] = {
            "--help": ["--help"],
            "list": ["list", path],
            "enroll 1": ["enroll", path, probes[0], "--name", "new", *where],
            "remove": ["remove", path, "new"],
            "identify 1": ["identify", path, probes[0], *where],
            "identify 310": ["identify", path, *probes, *where],
            "identify 3100": ["identify", path, *probes * 10, *where],
            "views": ["views", probes[0], "-o", path.with_name("sheet.png"), *where],
            "demo": ["demo", "-o", path.with_name("demo.png"), *where],
            "eval": ["eval", *hydra],
        }
        wanted = [only, "enroll 1"] if only and only in "remove" else [only]  # What is removed must be enrolled first.
        yield from beside_torch({name: line for name, line in commands.items() if any(w in name for w in wanted)})
