"""From files to names, warm, beside dlib and the ONNX peer."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from benchmarks.galleries import enrolled
from benchmarks.harness import race
from benchmarks.options import Options
from benchmarks.peers import Peer
from vvtorch import Gallery
from vvtorch.data.protocols import read_protocol

BATCH = 310
PEER_PHOTOS = 12
"""The peers work on one photo at a time, so an even sample of a batch gives their rate."""
REST = 0.15
"""Seconds between contestants on several cores. After a call, dlib's BLAS threads spin there for about 0.1."""


def run(options: Options) -> Iterator[dict[str, Any]]:
    """A row for each kind of photo, in a gallery of London's 62 test people."""
    london, lfw, orl = (read_protocol(options.faces, name) for name in ("london", "lfw-100", "orl"))
    studio, news, small = ([options.faces / r.file for r in protocol.probes[:BATCH]] for protocol in (london, lfw, orl))
    files = [options.faces / record.file for record in london.enrolled]
    peers = {peer: peer.describe_cached(files, False, options.cache) for peer in options.peers()}
    with enrolled(options, london) as gallery:
        large = gallery.store.path.with_name("large.jpg")
        Image.open(studio[0]).resize((4000, 3000), box=(0, 56, 450, 394)).save(large, quality=92)
        cases = {
            "`london`, batched": studio,
            "LFW, batched": news,
            "`orl`, batched": small,
            "One of 450×450": studio[:1],
            "One of 4000×3000": [large],
        }
        for case, photos in cases.items():
            if options.only in case:
                yield {"Photos": case} | _race(gallery, peers, photos)


def _race(gallery: Gallery, peers: dict[Peer, np.ndarray], photos: list[Path]) -> dict[str, float]:
    sample = photos[:: max(1, len(photos) // PEER_PHOTOS)]
    calls: dict[str, Callable[[], object]] = {"vvtorch": lambda: list(gallery.identify_many(photos))}
    calls |= {peer.name: functools.partial(_name, peer, sample, known) for peer, known in peers.items()}
    timings = race(calls, seconds=6, rest=REST if torch.get_num_threads() > 1 else 0)
    ours = 1e3 * timings.pop("vvtorch").seconds / len(photos)
    row = {"vvtorch: ms a photo": ours}
    for name, timing in timings.items():
        theirs = 1e3 * timing.seconds / len(sample)
        row |= {f"{name}: ms": theirs, f"Times {name}'s speed": theirs / ours}
    return row


def _name(peer: Peer, photos: list[Path], known: np.ndarray) -> np.ndarray:
    """The index of each photo's best match."""
    return peer.scores(peer.describe(photos), known).argmax(1)
