"""Whole commands, each in a new process, beside a process that only imports torch."""

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.galleries import enrolled
from benchmarks.options import Options
from vvtorch.data.protocols import read_protocol

# A child's `ru_maxrss` starts from its parent's size, so the child reports its own peak.
_REPORT = (
    "import atexit; atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))"
)
_COMMAND = "from vvtorch.cli import main; raise SystemExit(main())"


def cost(arguments: list[Any] | None) -> tuple[float, float]:
    """The seconds and peak megabytes of a `vvtorch` command, or with None, of importing torch."""
    code = "import torch" if arguments is None else _COMMAND
    line = [sys.executable, "-c", f"{_REPORT}; {code}", *map(str, arguments or [])]
    start = time.perf_counter()
    out = subprocess.run(line, capture_output=True, check=True).stdout
    return time.perf_counter() - start, int(out.split()[-1]) / 1000


def beside_torch(commands: dict[str, list[Any]], rounds: int = 3) -> Iterator[dict[str, Any]]:
    """Median costs over interleaved rounds."""
    everything = {"import torch": None, **commands}
    costs = [{name: cost(arguments) for name, arguments in everything.items()} for _ in range(rounds)]
    for name in everything:
        seconds, megabytes = zip(*(one_round[name] for one_round in costs), strict=True)
        yield {"Command": name, "Seconds": statistics.median(seconds), "Peak MB": round(statistics.median(megabytes))}


def run(options: Options) -> Iterator[dict[str, Any]]:
    """A row for each command, on the `london` gallery."""
    london = read_protocol(options.faces, "london")
    probes = [options.faces / record.file for record in london.probes]
    model = ["--device", options.device, *(["--model", options.model] if options.model else [])]
    with enrolled(options, london) as gallery:
        path = gallery.store.path
        commands: dict[str, list[Any]] = {
            "--help": ["--help"],
            "list": ["list", path],
            "enroll 1": ["enroll", path, probes[0], "--name", "new", *model],
            "remove": ["remove", path, "new"],
            "identify 1": ["identify", path, probes[0], *model],
            "identify 310": ["identify", path, *probes, *model],
            "views": ["views", probes[0], "-o", path.with_name("sheet.png"), *model],
            "demo": ["demo", "-o", path.with_name("demo.png"), *model],
        }
        wanted = {name for name in commands if options.only in name}
        if "remove" in wanted:  # What is removed must be enrolled first.
            wanted.add("enroll 1")
        yield from beside_torch({name: line for name, line in commands.items() if name in wanted})
