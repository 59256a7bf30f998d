"""Run benchmark suites, print their rows, and keep them as JSON."""

import argparse
import importlib
import json
import os
from pathlib import Path

import torch

from benchmarks.harness import machine, use_cores

NEED_NO_FACES = ("ops", "matching", "modules")
SUITES = (*NEED_NO_FACES, "naming", "finder", "accuracy", "gallery", "commands")

parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; by default all")
parser.add_argument("--threads", type=int, default=1, help="cores for every contestant alike (default: 1)")
parser.add_argument("--device", type=torch.device, default="cpu", help="where torch code runs (default: cpu)")
parser.add_argument("--faces", type=Path, default=os.environ.get("VVTORCH_FACES"), help="the folder of the face sets")
parser.add_argument("--only", default="", help="only the cases whose name holds this, such as 'fwarp 256'")
parser.add_argument("--json", type=Path, help="also write the report to this file")
args = parser.parse_args()
if unknown := set(args.suites) - set(SUITES):
    parser.error(f"no suite is called {unknown.pop()!r}")

use_cores(args.threads)
report: dict[str, object] = {"machine": machine()}
print(report["machine"])
for suite in args.suites or SUITES:
    if suite not in NEED_NO_FACES and args.faces is None:
        print(f"{suite}: skipped, as it needs the face sets; give --faces, or set VVTORCH_FACES")
        continue
    report[suite] = rows = []
    for row in importlib.import_module(f"benchmarks.{suite}").run(args.device, args.faces, args.only):
        rows.append(row)
        cells = (f"{k}={v:<8.4g}" if isinstance(v, float) else f"{k}={v!s:<8}" for k, v in row.items())
        print(*cells, sep="  ", flush=True)
if args.json:
    args.json.write_text(json.dumps(report, indent=1))
