"""Run benchmark suites, and print their rows as Markdown tables."""

import argparse
import importlib
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from benchmarks.harness import machine, use_cores
from benchmarks.options import Options

NEED_NO_FACES = ("ops", "flow", "matching", "modules")
SUITES = (*NEED_NO_FACES, "naming", "finder", "accuracy", "gallery", "archive", "commands", "augmentation")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; by default all")
    add("--threads", type=int, default=1, help="cores for every contestant alike (default: 1)")
    add("--device", type=torch.device, default="cpu", help="where torch code runs (default: cpu)")
    add("--faces", type=Path, default=os.environ.get("VVTORCH_FACES"), help="the folder of the face sets")
    add("--model", type=Path, help="a model file, in place of the shipped one")
    add("--models", type=Path, help="the folder of scrfd.onnx and mobilefacenet.onnx; without it, no ONNX peer")
    add("--scenes", type=Path, help="a folder of Middlebury scenes, each with frame10, frame11 and flow10")
    add("--dlib-python", type=Path, default=sys.executable, help="the Python whose dlib is run (default: this one)")
    add("--cache", type=Path, help="keep the peers' embeddings and the spoilt photos in this folder, for later runs")
    add("--only", default="", help="only the cases whose name holds this, such as 'fwarp 256'")
    add("--json", type=Path, help="also write the report to this file")
    parsed = parser.parse_args()
    if unknown := set(parsed.suites) - set(SUITES):
        parser.error(f"no suite is called {unknown.pop()!r}")
    return parsed


def run_suite(suite: str, options: Options) -> list[dict[str, Any]]:
    """Print a suite's rows as they come. A row with other columns than the last starts a new table."""
    print(f"\n## {suite}")
    rows: list[dict[str, Any]] = []
    start = time.perf_counter()
    for row in importlib.import_module(f"benchmarks.{suite}").run(options):
        if not rows or row.keys() != rows[-1].keys():
            print(f"\n{table_line(row)}\n{'|---' * len(row)}|")
        print(table_line(row.values()), flush=True)
        rows.append(row)
    print(f"\n{suite} took {time.perf_counter() - start:.0f} s")
    return rows


def table_line(cells: Iterable[object]) -> str:
    """One line of a table, with numbers to one decimal place, or to two figures if they are under 1."""
    texts = (format(cell, ".1f" if abs(cell) >= 1 else ".2g") if isinstance(cell, float) else cell for cell in cells)
    return f"| {' | '.join(map(str, texts))} |"


def main() -> None:
    args = arguments()
    use_cores(args.threads)
    report: dict[str, object] = {"machine": machine()}
    print(report["machine"])
    with tempfile.TemporaryDirectory() as scratch:
        flags = {name: getattr(args, name) for name in Options.__dataclass_fields__}
        flags["cache"] = args.cache or Path(scratch)
        options = Options(**flags)
        for suite in args.suites or SUITES:
            if suite not in NEED_NO_FACES and args.faces is None:
                print(f"{suite}: skipped, as it needs the face sets; give --faces, or set VVTORCH_FACES")
                continue
            report[suite] = run_suite(suite, options)
            if args.json:
                args.json.write_text(json.dumps(report, indent=1))


main()
