"""From files to names, warm, beside dlib."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from benchmarks.galleries import enrolled
from benchmarks.harness import race
from benchmarks.peers import Dlib
from vvtorch.data.protocols import read_protocol

PEER_PHOTOS = 20
"""dlib works on one photo at a time, so an even sample of a batch gives its rate."""


def run(device: torch.device, faces: Path, only: str) -> Iterator[dict[str, Any]]:
    """A row for each case and contestant. `speedup` is its time over ours."""
    peer, london, orl = Dlib(), read_protocol(faces, "london"), read_protocol(faces, "orl")
    known = peer.enroll(faces / record.file for record in london.enrolled)
    probes, small = ([faces / record.file for record in protocol.probes] for protocol in (london, orl))
    with enrolled(faces, london, device) as gallery:
        large = gallery.store.path.with_name("large.jpg")
        Image.open(probes[0]).resize((4000, 3000), box=(0, 56, 450, 394)).save(large, quality=92)
        cases = {"london, batched": probes, "orl, batched": small, "one 450×450": probes[:1]}
        for case, files in (cases | {"one 92×112": small[:1], "one 4000×3000": [large]}).items():
            if only not in case:
                continue
            sample = files[:: max(1, len(files) // PEER_PHOTOS)]
            timings = race(
                {
                    "vvtorch": lambda files=files: list(gallery.identify_many(files)),  # type: ignore[misc]
                    "dlib": lambda sample=sample: [peer.identify(file, known) for file in sample],  # type: ignore[misc]
                },
                seconds=5,
            )
            ours = timings["vvtorch"].seconds / len(files)
            for by, timing in timings.items():
                each = timing.seconds / len(files if by == "vvtorch" else sample)
                yield {
                    "case": case,
                    "by": by,
                    "ms_a_photo": each * 1e3,
                    "spread": timing.spread,
                    "speedup": each / ours,
                }
