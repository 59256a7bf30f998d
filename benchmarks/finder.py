"""The shipped detector beside kornia's YuNet: faces found, false faces, and time."""

import os
from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import torch

import vvtorch
from benchmarks.galleries import enrolled
from benchmarks.harness import race
from vvtorch.data.folders import find_photos
from vvtorch.data.protocols import read_protocol
from vvtorch.data.sets import read_set
from vvtorch.nn.yunet import YuNetFinder


@torch.inference_mode()
def run(device: torch.device, faces: Path, only: str) -> Iterator[dict[str, Any]]:
    """Shares are in percent. `VVTORCH_FACELESS` may name a folder of pictures with no face in them."""
    shipped = vvtorch.pretrained().finder.to(device)
    yunet = YuNetFinder(shipped.landmarker).to(device)
    sets = {
        name: [
            faces / r.file
            for r in read_set(faces, name)
            if not r.prototype and abs(r.take[0]) <= 45 and abs(r.take[1]) <= 30
        ]
        for name in ("london", "pointing04", "orl")
    }
    if folder := os.environ.get("VVTORCH_FACELESS"):
        sets["faceless"] = [Path(file) for _, file in find_photos([folder])]
    for name, files in sets.items():
        photos = (vvtorch.read_image(file)[None].to(device) for file in files if only in name)
        found = [[len(finder(photo)) > 0 for finder in (shipped, yunet)] for photo in photos]
        for by, hits in zip(("shipped", "yunet"), zip(*found, strict=True), strict=False):
            yield {"pictures": name, "count": len(files), "by": by, "with_a_face": 100.0 * mean(hits)}

    london = read_protocol(faces, "london")
    files = [faces / record.file for record in london.probes[:64]]

    def detect() -> None:
        for start in range(0, len(files), 4):
            yunet.detector(
                255 * torch.stack([vvtorch.read_image(file) for file in files[start : start + 4]]).to(device)
            )

    with enrolled(faces, london, device) as gallery:
        timings = race(
            {"vvtorch, file to name": lambda: list(gallery.identify_many(files)), "YuNet, file to box": detect}, 3
        )
    for by, timing in timings.items():
        yield {"by": by, "ms_a_photo": timing.seconds / len(files) * 1e3, "spread": timing.spread}
